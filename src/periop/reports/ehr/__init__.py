"""The reports of ``periop ehr``. Importing a module here registers its report."""

from periop.reports.ehr import extraction, panel

__all__ = ["extraction", "panel"]
