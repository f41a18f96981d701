"""The numerics of model development, on NumPy arrays."""
