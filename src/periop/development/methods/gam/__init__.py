"""A generalised additive model."""
