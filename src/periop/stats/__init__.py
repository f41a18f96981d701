"""Numerics on NumPy arrays."""
