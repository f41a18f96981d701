"""Each file format, read into named columns that arrive in batches."""
