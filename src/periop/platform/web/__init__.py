"""The platform's pages, FHIR routes and CDS Hooks."""
