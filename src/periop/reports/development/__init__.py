"""The reports of ``develop`` and ``recalibrate``."""

from periop.reports.development.documents import development_document, recalibration_document

__all__ = ["development_document", "recalibration_document"]
