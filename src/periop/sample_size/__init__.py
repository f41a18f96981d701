"""How many patients a study needs, before there are any data."""

from periop.sample_size.job import develop, validate

__all__ = ["develop", "validate"]
