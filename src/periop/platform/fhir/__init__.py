"""FHIR resources as they arrive, and as they are kept."""
