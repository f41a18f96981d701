"""Seeded made-up hospitals with a known truth."""
