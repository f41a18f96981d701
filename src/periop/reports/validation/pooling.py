"""The report of `periop.pool`, that of a withheld validation, and a validation's section on its units."""

from periop.errors import counted
from periop.reports import formats
from periop.reports.builders import builder
from periop.reports.document import Block, Bullets, Document, Section, Table, Text
from periop.reports.units.pooled import POOLING_METHOD, AcrossUnits, pooled_blocks
from periop.reports.validation.words import Words
from periop.validation.pooling.job import Pooling
from periop.validation.pooling.sharing import WithheldValidation
from periop.validation.result import Validation


def blocks(result: Validation, words: Words) -> list[Block]:
    found = [
        AcrossUnits(each.label, each.units, each.pooled, result.unit, words.event, result.settings.level)
        for each in result.predictors.values()
        if each.pooled and result.unit
    ]
    return pooled_blocks(found) if found else []


@builder.register
def pooling_document(result: Pooling) -> Document:
    event = "death" if result.is_mortality else "event"
    found = [
        AcrossUnits(each.label, each.units, each.pooled, "unit", event, result.level)
        for each in result.predictors.values()
    ]
    return Document(
        f"Pooled validation of {formats.joined(each.label for each in found)}",
        f"{counted(len(found[0].units), 'unit')}: {counted(result.n, 'patient')}, "
        f"{counted(result.events, event)} ({result.outcome})",
        [
            Section("What was found", pooled_blocks(found)),
            Section("The results that were pooled", _contributions(result, event)),
            Section(
                "Methods",
                [f"Each unit validated its own patients and shared only its results. {POOLING_METHOD}"],
            ),
        ],
        main="pooled",
    )


def _contributions(result: Pooling, event: str) -> list[Block]:
    rows = [
        [
            each.name,
            each.table,
            "; ".join(each.where) or "none",
            *map(formats.count_or_withheld, (each.n, each.events, each.lost)),
        ]
        for each in result.results
    ]
    rows += [[name, "", "", *[formats.count_or_withheld(None)] * 3] for name in result.withheld]
    columns = ["Result", "Table", "Conditions", "Analysed", f"{event.capitalize()}s", "Could not be analysed"]
    is_plain = not any(each.where or each.lost != 0 for each in result.results)
    blocks: list[Block] = [
        Table("results", "What each result covers.", columns, rows, labels=3, summary=not is_plain)
    ]
    assumed: dict[str, list[str]] = {}
    for each in result.results:
        for sentence in each.assumed:
            assumed.setdefault(sentence, []).append(each.name)
    if assumed:
        said = [
            f"{'All' if len(names) == len(result.results) else formats.joined(names)}: {sentence}"
            for sentence, names in assumed.items()
        ]
        blocks.append(Bullets(said, summary=True))
    if unchecked := [each.label for each in result.predictors.values() if each.model_digest is None]:
        blocks.append(
            Text(
                f"Each unit supplied its own {formats.joined(unchecked)}. A result cannot show that a column was "
                "worked out in the same way everywhere.",
                summary=True,
            )
        )
    return blocks


@builder.register
def withheld_document(result: WithheldValidation) -> Document:
    said = (
        "There is nothing to show without revealing a small count. The JSON of this result can still be sent for "
        "pooling, so that the pooled report can say which units it does not cover."
    )
    return Document(
        f"Validation of {formats.joined(each.label for each in result.predictors.values())}: withheld",
        f"{result.table} ({result.outcome})",
        [Section("What was found", [Text(said, summary=True)])],
    )
