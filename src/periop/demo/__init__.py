"""A synthetic hospital through every job."""
