"""The reports of `periop.congenital.monitor` and `periop.congenital.develop`."""

from periop.reports.congenital.local_model import local_model_document
from periop.reports.congenital.review import review_document

__all__ = ["local_model_document", "review_document"]
