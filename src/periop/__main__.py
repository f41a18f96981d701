"""``python -m periop``, for machines on which the ``periop`` script is not on the path."""

from periop.cli.app import main

main()
