"""Dividing patients into subgroups, and performance within each."""
