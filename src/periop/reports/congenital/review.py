"""The report of `periop.congenital.monitor`: the usual review, with the audit's own sections added."""

from dataclasses import replace

from periop.congenital.review import CentreReview
from periop.errors import counted
from periop.reports.builders import builder
from periop.reports.congenital import mortality, quality
from periop.reports.document import Document, Section, Text
from periop.reports.monitoring import monitoring_document


@builder.register
def review_document(result: CentreReview) -> Document:
    usual = monitoring_document(result)
    findings, *charts, rows, methods = usual.sections
    if late := result.deaths_after_later_operation:
        uncounted = Text(
            f"Not counted: {counted(late, 'death')} within 30 days of a later operation in an episode, but more than "
            "30 days after its first.",
            summary=True,
        )
        findings = replace(findings, blocks=[*findings.blocks, uncounted])
    reinterventions = Text(
        "A reintervention is any further operation or catheter intervention within 30 days of an episode’s first "
        "operation, planned or not, and whether or not the model would score it. Diagnostic catheters do not count. "
        f"There were {result.reinterventions['surgical']:,} surgical and {result.reinterventions['catheter']:,} by "
        "catheter. The model is for monitoring a programme, not for advising one family."
    )
    return replace(
        usual,
        title="Children’s heart surgery: mortality review",
        sections=[
            findings,
            *charts,
            Section("Mortality by kind of case", mortality.blocks(result.mortality)),
            rows,
            Section("Data quality", quality.blocks(result.quality)),
            replace(methods, blocks=[*methods.blocks, reinterventions, quality.credit()]),
        ],
    )
