"""The reports of `periop.monitor`, `periop.funnel` and `periop.plan`."""

from periop.reports.monitoring.funnel import funnel_document
from periop.reports.monitoring.plan import plan_document
from periop.reports.monitoring.review import monitoring_document

__all__ = ["funnel_document", "monitoring_document", "plan_document"]
