"""Sections on several hospitals, which the reports of several jobs share."""
