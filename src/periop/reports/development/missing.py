"""What a new model's report says of imputation."""

from collections.abc import Iterator

from periop.development.methods.report import event_word
from periop.development.results import Fitted, Recalibration
from periop.reports import formats, imputation
from periop.reports.document import Block, Section, Table
from periop.stats.performance.record import Performance


def first_page(result: Fitted) -> Iterator[Block]:
    opening = imputation.opening(result.imputation)
    yield from opening
    if opening and (complete := result.complete_case):
        ours, theirs = (
            imputation.size(each.n, each.events, event_word(result)) for each in (result, complete)
        )
        pairs = {result.name: (_honest(result), _honest(complete))}
        yield imputation.beside_complete_cases(pairs, (ours, theirs), formats.interval(result.level))


def _honest(result: Fitted) -> Performance:
    return result.apparent if result.corrected.auroc.estimate is None else result.corrected


def section(result: Fitted) -> Section:
    blocks = imputation.blocks(result.imputation, f"{event_word(result)}s", _fitting(result))
    return Section(imputation.TITLE, blocks and [*blocks, *_coefficients(result)])


def _fitting(result: Fitted) -> str:
    if result.imputation is None:
        return ""
    if isinstance(result, Recalibration):
        return (
            "The kind of update was chosen once, from all the data sets stacked and weighted to count as one, and its "
            "coefficients were pooled. Performance was measured and validated in each data set, and pooled. The new "
            "model gives a range of risks for a missing answer, so this is its performance when the answers are known. "
            + imputation.SCALES
        )
    inside = (
        "Each resample was fitted to one of the imputed data sets. Those were imputed with every patient's outcome, "
        "so the validation is a little kinder than one that imputes afresh"
        if result.imputation.stacked_by
        else "Inside each resample, the training rows alone were imputed, once"
    )
    return (
        "Anything that selects or tunes did so once, on all the data sets stacked and weighted to count as one. The "
        f"coefficients of an unpenalised logistic model were pooled. {inside}. In use there is no outcome to impute "
        "from, so the saved model gives a missing answer a typical value"
        + ", with a term that keeps the average risk of the patients for whom it was imputed"
        * (result.method != "tree")
        + ". All performance here is under that rule, with a range taken at its nearest point to the typical value."
    )


def _coefficients(result: Fitted) -> Iterator[Table]:
    complete = result.complete_case
    if not (complete and result.coefficients and complete.method == result.method):
        return
    rows = [
        [
            label,
            formats.estimate(each, formats.significant),
            formats.estimate(other, formats.significant)
            if (other := complete.coefficients.get(label))
            else formats.ABSENT,
        ]
        for label, each in result.coefficients.items()
    ]
    caption = (
        f"Coefficients with imputation, and in the complete cases alone ({formats.interval(result.level)})."
    )
    yield Table("complete-case-coefficients", caption, ["", "Imputed", "Complete cases"], rows)
