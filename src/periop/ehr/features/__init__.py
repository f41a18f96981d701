"""Predictors and outcomes from the record tables. Nothing here touches a file."""
