"""Who was analysed and who was not: the flow of exclusions, coverage and the cohort table."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from periop.arrays import BoolArray, FloatArray, IntArray
from periop.cohort.load import Cohort
from periop.cohort.predictions import Prediction
from periop.results import TableReading
from periop.stats.estimate import Estimate
from periop.stats.performance.curves import Spread, spread
from periop.stats.proportions import proportion
from periop.validation.disclosure import DisclosureControl
from periop.validation.result import MISSING, WITHHELD, Centiles, Characteristic, Excluded, LevelCount
from periop.validation.settings import ValidationSettings
from periop.validation.variables import Levels, Variable
from periop.vocabulary.answers import Numbers


class Patients:
    """Counts of a cohort's rows, which are analysed, *filtered* out by a condition, or *lost* to missing data.

    Each of the three has its own ledger. A total that would give away a small one of them is None.
    """

    def __init__(self, cohort: Cohort, settings: ValidationSettings) -> None:
        self._cohort, self._settings = cohort, settings
        filtered = cohort.ledger.filtered
        self._lost = ~cohort.included & ~filtered
        self.ledger = DisclosureControl(cohort.outcome[cohort.included], settings.min_cell)
        self._lost_ledger, filtered_ledger = map(self._ledger_without_outcome, (self._lost, filtered))

        self.n = int(cohort.included.sum())
        self.eligible = self.n + int(self._lost.sum()) if self._lost_ledger.is_safe else None
        self.rows = len(filtered) if self._lost_ledger.is_safe and filtered_ledger.is_safe else None
        self.exclusions = (
            *self._flow(filtered, filtered_ledger, is_filter=True),
            *self._flow(self._lost, self._lost_ledger, is_filter=False),
        )
        self.lost_rate = self._lost_rate()

    @property
    def reading(self) -> TableReading:
        """How the table was read, without any count that is small or would leave a small one."""
        reading = self._cohort.reading
        if not self._settings.suppresses:
            return reading
        if self.rows is None:
            reading = replace(reading, file_rows=None, data_rows=None)
        # A filter hides the rows with some value, so their number could be subtracted from a subgroup's.
        return replace(reading, hidden_rows=None if reading.hidden_rows else 0)

    def coverage(self, prediction: Prediction) -> int | None:
        """The eligible rows to which a predictor gives a value."""
        scored = ~np.isnan(prediction.values[self._lost])
        return self.n + int(scored.sum()) if self._lost_ledger.allows(scored.astype(np.intp), 2) else None

    def describe(self, variable: Variable) -> Characteristic:
        included, event = self._cohort.included, self._cohort.outcome
        levels = variable.levels.combined(self.ledger, included)
        size = len(levels.names)
        n = np.bincount(levels.codes, minlength=size) - np.bincount(levels.codes[~included], minlength=size)
        events = np.bincount(levels.codes[included & event], minlength=size)
        lost = self._lost_counts(levels.codes[self._lost], len(levels.names))
        counts = list(map(LevelCount, levels.names, n.tolist(), events.tolist(), lost))
        missing = next((each for each in counts if each.level == MISSING), None)
        return Characteristic(
            variable.name,
            variable.label,
            variable.is_input,
            variable.is_risk,
            tuple(each for each in counts if each.n or each.lost != 0),
            None if variable.numbers is None else self._centiles(variable.numbers),
            missing=None if missing is None else missing.n,
            missing_in_lost=None if missing is None else missing.lost,
        )

    def _ledger_without_outcome(self, rows: BoolArray) -> DisclosureControl:
        return DisclosureControl(np.zeros(rows.sum(), dtype=np.bool_), self._settings.min_cell)

    def _flow(self, rows: BoolArray, by_size: DisclosureControl, *, is_filter: bool) -> Iterator[Excluded]:
        """The reasons for which ``rows`` were left out. Their events are shown if that combines no more."""
        if not rows.any():
            return
        reasons = Levels(
            self._cohort.ledger.left_out.astype(np.intp),
            tuple(each.reason for each in self._cohort.exclusions),
        )
        if not by_size.is_safe:
            yield Excluded(
                "not asked for" if is_filter else "missing or unusable data", None, None, is_filter
            )
            return
        reasons = reasons.combined(by_size, rows)
        codes, event = reasons.codes[rows], self._cohort.outcome[rows]
        by_outcome = DisclosureControl(event, self._settings.min_cell)
        has_events = _stand_alone(by_outcome, codes, len(reasons.names))
        in_words = {each.reason: each.in_words for each in self._cohort.exclusions}
        for code in np.unique(codes):
            events = int(event[codes == code].sum()) if has_events[code] else None
            reason = reasons.names[code]
            yield Excluded(reason, int((codes == code).sum()), events, is_filter, in_words.get(reason, ""))

    def _lost_rate(self) -> Estimate:
        known = self._cohort.known[self._lost]
        event = self._cohort.outcome[self._lost][known]
        is_shown = all(each.events is not None for each in self.exclusions if not each.filtered)
        if not (
            is_shown
            and DisclosureControl(event, self._settings.min_cell).is_safe
            and self._lost_ledger.allows(known.astype(np.intp), 2)
        ):
            return Estimate(None, note=WITHHELD)
        return proportion(
            int(event.sum()), len(event), self._settings.level, of="known outcomes among the excluded"
        )

    def _lost_counts(self, codes: IntArray, levels: int) -> list[int | None]:
        counts = np.bincount(codes, minlength=levels).tolist()
        shown = _stand_alone(self._lost_ledger, codes, levels)
        return [count if is_shown else None for count, is_shown in zip(counts, shown, strict=True)]

    def _centiles(self, numbers: Numbers) -> Centiles:
        included, event = self._cohort.included, self._cohort.outcome
        parts = (included & ~event, included & event, self._lost)

        def spreads(ends: FloatArray) -> list[Spread]:
            without, having, lost = (_sorted(ends[rows & ~numbers.missing]) for rows in parts)
            everyone = np.insert(without, np.searchsorted(without, having), having)
            fewest = self._settings.fewest_beyond_centile
            return [spread(each, fewest_beyond=fewest) for each in (everyone, without, having, lost)]

        low = spreads(numbers.low)
        return Centiles(*(low if numbers.high is numbers.low else map(_agreed, low, spreads(numbers.high))))


def _sorted(own: FloatArray) -> FloatArray:
    own.sort()
    return own


def _agreed(low: Spread, high: Spread) -> Spread:
    """Centiles, but for any that falls among values given only as a range, such as ">89"."""
    pairs = zip(vars(low).values(), vars(high).values(), strict=True)
    return Spread(*(one if one == other else None for one, other in pairs))


def _stand_alone(ledger: DisclosureControl, codes: IntArray, levels: int) -> BoolArray:
    """The levels whose counts may be shown. At least two others are withheld, so that none can be deduced."""
    if not ledger.is_safe:
        return np.zeros(levels, dtype=np.bool_)
    blocks = ledger.pool(codes, levels)
    return np.asarray(np.bincount(blocks)[blocks] == 1)
