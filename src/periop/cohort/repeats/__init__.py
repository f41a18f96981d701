"""Rows that repeat or amend others."""
