"""Published and local scores on the platform: filled in from the records, confirmed, and followed to an outcome."""
