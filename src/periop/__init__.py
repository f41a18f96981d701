"""Score, validate, recalibrate and monitor surgical risk models."""
