"""One module per command; each defines a Typer ``app``."""
