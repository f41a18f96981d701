"""The live platform, which scores a hospital's records as they arrive."""
