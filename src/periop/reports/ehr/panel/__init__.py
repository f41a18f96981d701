"""The report of ``periop ehr train``."""

from periop.ehr.panel.results import Training
from periop.errors import counted
from periop.reports.builders import builder
from periop.reports.document import Document, Section
from periop.reports.ehr.panel import contents, methods, performance


@builder.register
def training_document(result: Training) -> Document:
    deaths = sum(outcome.mortality for outcome in result.outcomes.values())
    holds = counted(len(result.outcomes) - deaths, "complication")
    holds += f" and death at {counted(deaths, 'horizon')}" if deaths else ""
    return Document(
        f"Risk panel: {result.name}",
        f"{holds}, fitted to {counted(result.n, 'operation')}",
        [
            Section("Findings", performance.findings(result)),
            Section("The panel", contents.panel(result)),
            *performance.sections(result),
            Section("Patients and predictors", contents.patients(result)),
            Section("Methods", methods.blocks(result)),
        ],
    )
