"""Predictions from stored resources."""
