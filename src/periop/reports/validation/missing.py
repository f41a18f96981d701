"""What the first page of a validation says of missing answers."""

from collections.abc import Iterator

from periop.errors import counted
from periop.messages import Message, Setting
from periop.reports import formats, imputation
from periop.reports.document import Block, Text
from periop.reports.validation.words import Words
from periop.validation.result import Validation


def first_page(result: Validation, words: Words) -> Iterator[Block]:
    if opening := imputation.opening(result.imputation):
        yield from opening
        if complete := result.complete_case:
            pairs = {
                each.label: (each, complete.predictors[name]) for name, each in result.predictors.items()
            }
            fewer = _size(complete, words) if isinstance(complete, Validation) else "withheld"
            yield imputation.beside_complete_cases(pairs, (_size(result, words), fewer), words.interval)
    elif result.imputation is None and result.lost_to_missing_answers:
        yield Text(
            Message(
                "validate.lost_to_missing_answers",
                "Missing answers kept some patients out of these results.{bounds}",
                "To include them, impute those answers with {option}.",
                bounds="".join(_bounds(result, words)),
                option=Setting("impute", 20),
            ),
            summary=True,
        )


def _size(result: Validation, words: Words) -> str:
    return imputation.size(result.n, result.events, words.event)


def _bounds(result: Validation, words: Words) -> Iterator[str]:
    for name, each in result.observed_expected_bounds.items():
        low, high = formats.number(each.low), formats.number(each.high)
        span = f"at least {low}" if each.high is None else low if low == high else f"between {low} and {high}"
        yield (
            f" For all {counted(each.n, words.case)} ({counted(each.events, words.event)}), O/E for "
            f"{result.predictors[name].label} is {span}, whatever the answers were."
        )
