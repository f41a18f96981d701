"""Predictions from stored resources, and how they have done."""
