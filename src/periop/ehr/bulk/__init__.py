"""``periop ehr pull``: a FHIR Bulk Data export, into a folder."""
