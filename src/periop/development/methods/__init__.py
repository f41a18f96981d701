"""The ways to fit a model, one to a folder."""
