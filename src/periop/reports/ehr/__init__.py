"""The reports of ``periop ehr``. Each is in the module named as its result's is, and is imported only if wanted."""
