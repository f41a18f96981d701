"""The reports of ``develop`` and ``recalibrate``."""

from periop.development.results import Development, Recalibration
from periop.reports.builders import builder
from periop.reports.development import common, gam, logistic, recalibration, tree
from periop.reports.document import Document, Section, Text


@builder.register
def development_document(result: Development) -> Document:
    method = {"logistic": logistic, "tree": tree, "gam": gam}[result.method]
    return Document(
        result.model.title,
        common.subtitle(result),
        [
            Section("Performance", [*common.performance(result), common.calibration_chart(result)]),
            *method.sections(result),
            Section("Patients and predictors", [*common.flow(result), *common.predictors(result)]),
            Section("Methods", [Text(method.methods(result)), *common.methods(result)]),
        ],
    )


@builder.register
def recalibration_document(result: Recalibration) -> Document:
    return Document(
        f"{result.base_label} {'extended' if result.method == 'extension' else 'recalibrated'}",
        common.subtitle(result),
        [
            *recalibration.sections(result),
            Section("Patients", [*common.flow(result), *common.predictors(result)]),
            Section("Methods", [Text(recalibration.methods(result)), *common.methods(result)]),
        ],
    )
