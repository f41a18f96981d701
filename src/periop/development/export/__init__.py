"""A fit as a model file: its contents, its provenance, its name and where it is written."""
