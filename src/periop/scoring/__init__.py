"""Models applied to tables."""
