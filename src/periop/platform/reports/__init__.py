"""The reports of the live platform: its review, and `periop ehr retrain`."""

from periop.platform.reports.retraining import retraining_document
from periop.platform.reports.review import review_document

__all__ = ["retraining_document", "review_document"]
