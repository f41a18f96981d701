"""The reports of the live platform: its review, and `periop ehr retrain`."""

from periop.reports.store.retraining import retraining_document
from periop.reports.store.review import review_document

__all__ = ["retraining_document", "review_document"]
