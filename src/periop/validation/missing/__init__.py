"""Validation when some patients lack answers: bounds without imputation, and pooled results with it."""
