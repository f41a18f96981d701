"""FHIR R4: resources as record tables, and the files that they come in."""
