"""The report of `periop.validate`."""

from periop.errors import counted
from periop.reports import formats, imputation
from periop.reports.builders import builder
from periop.reports.document import Document, Section
from periop.reports.validation import (
    calibration,
    cohort,
    discrimination,
    findings,
    methods,
    pooling,
    subgroups,
    usefulness,
)
from periop.reports.validation.words import Words
from periop.validation.result import Validation


@builder.register
def validation_document(result: Validation) -> Document:
    words = Words.of(result)
    labels = [predictor.label for predictor in result.predictors.values()]
    event = " or ".join(result.reversed_events) or result.event
    outcome = result.outcome if event is None else f"{result.outcome} = {event}"
    return Document(
        f"Validation of {formats.joined(labels) if len(labels) <= 4 else counted(len(labels), 'predictor')}",
        f"{result.table}: {counted(result.n, words.case)}, {counted(result.events, words.event)} ({outcome})"
        + imputation.label(result.imputation),
        [
            Section("What was found", findings.blocks(result, words)),
            Section("Patients", cohort.flow_blocks(result, words)),
            Section(imputation.TITLE, imputation.blocks(result.imputation, words.events)),
            Section("Discrimination", discrimination.blocks(result, words)),
            Section("Calibration", calibration.blocks(result, words)),
            Section("Usefulness", usefulness.blocks(result, words)),
            Section("Units", pooling.blocks(result, words)),
            Section("Subgroups", subgroups.blocks(result, words)),
            Section("Characteristics", cohort.characteristic_blocks(result, words)),
            Section("Methods", methods.blocks(result)),
        ],
        main="performance",
    )
