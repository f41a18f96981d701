"""The bootstrap, cross-validation and splits, for every method."""
