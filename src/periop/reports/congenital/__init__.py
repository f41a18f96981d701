"""The reports of ``periop congenital``. Each is in the module named as its result's is."""
