"""A classification tree."""
