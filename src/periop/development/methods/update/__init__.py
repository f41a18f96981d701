"""Recalibrating, refitting or extending an existing model."""
