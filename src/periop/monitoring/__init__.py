"""Outcomes over time and between units, and the demand for critical care."""
