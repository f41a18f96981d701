"""Fitting new models and recalibrating published ones, with internal validation."""
