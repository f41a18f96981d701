"""The platform's database and its migrations."""
