"""Fitting a model to patients whose missing answers are imputed."""
