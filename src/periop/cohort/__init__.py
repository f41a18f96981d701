"""The rows that a job uses, and an account of those that it leaves out."""
