"""The live platform's database, and the jobs that work on it."""
