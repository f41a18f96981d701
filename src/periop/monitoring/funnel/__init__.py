"""Counts per unit, each against the range that chance would give it."""
