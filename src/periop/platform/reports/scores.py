"""How the scores have done, in a plain verdict and in tables."""

from collections.abc import Iterator, Mapping

from periop.errors import counted
from periop.platform.scores.review import NEVER_ASSESSED, UNBOOKED, ScoreReview
from periop.reports import formats
from periop.reports.document import Block, Table, Text

_FEWEST_DEATHS = 10
# The interval of observed over expected within which the risks are called about right.
_CLOSE = 1.5


def verdict(found: ScoreReview) -> str:
    if not found.follows:
        return (
            f"It cannot be checked: records do not tell its outcome ({formats.in_a_sentence(found.outcome)})."
        )
    if found.needs_register:
        return (
            "Its outcomes cannot arrive, because nothing says how far deaths are complete. Load a register of "
            "deaths, or give deaths_lag_days in the configuration if the feed carries every death."
        )
    return " ".join([_judgement(found), *_doubts(found)])


def _judgement(found: ScoreReview) -> str:
    if not found.n and found.range_only.n:
        return "It cannot be judged until its questions are answered before surgery."
    if not found.n:
        return f"It is too early to say: none has one risk and an outcome yet, and {found.pending:,} are pending."
    ratio = found.observed_expected
    seen = f"{counted(found.events, 'death')} in {counted(found.n, 'operation')}"
    seen += f", where it expected {found.expected:.1f}."
    if ratio.is_above(1):
        return f"Its risks have been too low: {seen}"
    if ratio.is_below(1):
        check = " Check that deaths are arriving." * (not found.events)
        return f"Its risks have been too high: {seen}{check}"
    if found.events < _FEWEST_DEATHS or not (ratio.is_above(1 / _CLOSE) and ratio.is_below(_CLOSE)):
        return f"It is too early to say: {seen}"
    ranks = "" if found.auroc.is_above(0.5) else " It is not yet shown to rank patients better than chance."
    return f"Its risks have been about right overall: {seen}{ranks}"


def _doubts(found: ScoreReview) -> Iterator[str]:
    if (ranges := found.range_only).n:
        yield (
            f"This leaves out {counted(ranges.n, 'operation')} with only a range, which had "
            f"{counted(ranges.events, 'death')} where it expected "
            f"{ranges.expected_low:.1f} to {ranges.expected_high:.1f}."
        )
    if unassessed := sum(found.excluded.get(each, 0) for each in (NEVER_ASSESSED, UNBOOKED)):
        yield f"It never assessed {counted(unassessed, 'operation')} that it may be meant for."
    if found.without_operation:
        yield (
            f"No outcome can arrive for {counted(found.without_operation, 'assessed booking')} with no operation on "
            "record. Check that the feed sends Procedures."
        )


def score_blocks(scores: Mapping[str, ScoreReview]) -> Iterator[Block]:
    yield Text(
        "Each performed operation counts once, by its last assessment before it began. Day cases count, and so do "
        "deaths on the day of surgery. An outcome is pending until its whole period has passed and deaths are "
        "complete for it, and unknown if the records cannot tell."
    )
    for number, (label, found) in enumerate(scores.items(), start=1):
        counts = {
            "Operations with one risk and an outcome": found.n,
            "Of those, not confirmed by a clinician": found.unconfirmed,
            "Deaths": found.events,
            "With only a range": found.range_only.n,
            "Outcome pending": found.pending,
            "Outcome unknown": found.unknown,
        }
        rows = [[name, formats.count(count)] for name, count in counts.items()]
        rows += [[f"Left out: {reason}", formats.count(n)] for reason, n in found.excluded.items()]
        if found.n:
            measures = {
                "Observed / expected": found.observed_expected,
                "AUROC": found.auroc,
                "Calibration slope": found.calibration_slope,
            }
            rows += [[name, formats.estimate(each)] for name, each in measures.items()]
        caption = f"{found.outcome}, by {label}, with 95% intervals."
        yield Table(f"score-{number}", caption, ["Measure", "Value"], rows, summary=True)
