"""The pages that clinicians use."""
