"""Readers from each form of hospital records into the record tables."""
