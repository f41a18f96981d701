"""What a whole column turned out to hold, and whether that is grounds to refuse it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from periop.errors import TableError, counted, listed, warn
from periop.messages import Message, Setting
from periop.tables.columns.complaints.advice import mapping_advice, unit_advice
from periop.tables.columns.complaints.spread import ColumnSpread
from periop.tables.columns.sources import Source
from periop.vocabulary.inputs import NumberInput
from periop.vocabulary.medians import likelier_units
from periop.vocabulary.parsing import convert, is_acceptable
from periop.vocabulary.shared import shared_input_called

# When most of a column is implausible its unit is wrong, and so are the values that happen to look plausible.
_FEWEST_ROWS_TO_CONDEMN = 20
_FEWEST_FOR_A_MEDIAN = 30
_FEWEST_FOR_A_SHAPE = 100
_HIGHEST_RENAL_UREA = 30
# A 0 among values that are all at least this is no patient's. Babies come with older children.
_LEAST_BESIDE_ZERO = {"age": 16, "bmi": 5, "height": 0.2, "weight": 0.2}
# These can come near 0, but unlike CRP are not reported as 0 when they are too low to measure.
_SELDOM_ZERO = {"egfr", "bilirubin", "alt", "ast"}


@dataclass
class ColumnTally:
    """How many of a column's cells held an answer, and which of those could not be understood."""

    table: str
    source: Source
    answered: int = 0
    unread: int = 0
    spellings: Counter[str] = field(default_factory=Counter)
    """Those that were not understood."""
    first_place: str = ""
    first_problem: str = ""
    fix: Message | None = None
    """For the first problem, if a list of the spellings is not it."""
    spread: ColumnSpread = field(default_factory=ColumnSpread)

    @classmethod
    def over(cls, table: str, files: Sequence["ColumnTally"]) -> "ColumnTally":
        """For a table that is kept in several files."""
        first = next((each for each in files if each.unread), files[0])
        return replace(
            first,
            table=table,
            answered=sum(each.answered for each in files),
            unread=sum(each.unread for each in files),
            spellings=sum((each.spellings for each in files), Counter()),
            first_place=f"{first.table}, {first.first_place}",
            spread=ColumnSpread.over([each.spread for each in files]),
        )

    @property
    def _column(self) -> str:
        return self.source.entry.column or '" and "'.join(self.source.entry.columns)

    @property
    def _measurement(self) -> NumberInput | None:
        """The shared input that the column is named after, if that is always above 0."""
        shared = shared_input_called(self.source.question.name)
        return shared if isinstance(shared, NumberInput) and shared.min > 0 else None

    def complaint(self) -> Message | None:
        """What could not be understood, with the likely fix. A column that may be misread as a whole is refused."""
        self.check_unit()
        self.check_codes()
        if not self.unread:
            return None
        question = self.source.question
        condemned = isinstance(question, NumberInput) and self.unread >= max(
            _FEWEST_ROWS_TO_CONDEMN, self.answered / 2
        )
        spellings = [text for text, _ in self.spellings.most_common()]
        message = Message(
            "columns.mostly_unusable" if condemned else "columns.not_understood",
            '{table}, column "{column}", {rows} (first: {place}): {problem}',
            "\n{advice}" if self.fix or spellings else "",
            table=self.table,
            column=self._column,
            rows=counted(self.unread, "row"),
            place=self.first_place,
            problem=self.first_problem,
            spellings=spellings,
            advice=self.fix or mapping_advice(question.name, self.source.entry, spellings),
        )
        if condemned:
            raise TableError(message)
        return message

    def check_unit(self) -> None:
        """Refuse numbers with no declared unit whose median fits another unit, and not the one assumed."""
        question, spread = self.source.question, self.spread
        usual = self._measurement
        # A question with limits stops the rows that are in the other unit, and a column of units converts them.
        is_unchecked = "max" not in question.model_fields_set and not self.source.entry.unit_column
        factors = list(usual.units.values()) if is_unchecked and usual else []
        if usual and factors and (spread.has_gap_at(usual.max) or spread.has_two_scales(factors)):
            raise TableError(
                "columns.mixed_units",
                '{table}, column "{column}" seems to mix two units: its values fall in two groups, far apart. '
                "Convert them to one.",
                table=self.table,
                column=self._column,
            )
        if (
            not isinstance(question, NumberInput)
            or self.source.has_unit
            or spread.rows < _FEWEST_FOR_A_MEDIAN
        ):
            return
        if spread.low <= spread.median <= spread.high and (units := likelier_units(question, spread.median)):
            if self._is_uraemic():
                warn(
                    "columns.high_urea",
                    '{table}, column "{column}" is read as mmol/L, though its median, {median:.3g}, is that of a renal '
                    "unit. If it is in mg/dL, give its unit in a mapping file ({mapping}).",
                    table=self.table,
                    column=self._column,
                    median=spread.median,
                    mapping=Setting("mapping"),
                )
                return
            raise TableError(
                "columns.wrong_unit",
                '{table}, column "{column}": its median, {median:.4g}, is unlikely in {assumed} and usual in {units}.',
                "\n{advice}",
                'If it is in {assumed}, add   unit = "{assumed}"   there instead ({mapping}).',
                table=self.table,
                column=self._column,
                median=spread.median,
                assumed=question.unit,
                unit=units[0],
                units=" or ".join(units),
                advice=unit_advice(question.name, units[0]),
                mapping=Setting("mapping"),
            )

    def _is_uraemic(self) -> bool:
        """Whether it is a renal unit's urea in mmol/L, whose median alone could be any ward's in mg/dL.

        That would usually be in whole numbers, and about a tenth of it under two thirds of the median.
        """
        question, spread = self.source.question, self.spread
        if not isinstance(question, NumberInput) or (question.name, question.unit) != ("urea", "mmol/L"):
            return False
        median, counts = spread.median, spread.rounded.items()
        low = sum(rows for value, rows in counts if 3 * value < 2 * median)
        fractions = sum(rows for value, rows in counts if value % 1)
        is_shaped = 50 * low <= spread.rows < 2 * fractions
        return is_shaped and spread.rows >= _FEWEST_FOR_A_SHAPE and median <= _HIGHEST_RENAL_UREA

    def check_codes(self) -> None:
        """Refuse codes for "unknown" that would pass for values. The implausible ones already stop their rows."""
        question = self.source.question
        if not isinstance(question, NumberInput):
            return
        found = self.spread.codes(is_measurement=bool(question.unit) or question.whole)
        if self._measurement:
            found = sorted({*found, *self.spread.impossible_codes()})
        name = getattr(shared_input_called(question.name), "name", question.name.lower())
        # A model with limits of its own stops only the rows that are outside them.
        if "max" not in question.model_fields_set and self.spread.rows >= _FEWEST_FOR_A_MEDIAN:
            least = _LEAST_BESIDE_ZERO.get(name)
            if (
                self.spread.has_lone_zero(least)
                if least
                else name in _SELDOM_ZERO and self.spread.has_heap_at_zero()
            ):
                found = sorted({*found, 0.0})
        passing = is_acceptable(question, convert(np.array(found), self.source.factor))
        if codes := [f"{code:.15g}" for code, passes in zip(found, passing, strict=True) if passes]:
            raise TableError(
                "columns.missing_code",
                '{table}, column "{column}": {shown} looks like a code for "unknown": it is far from the other values.',
                "\nUnder [{name}] in a mapping file ({mapping}), add   missing = [{shown}]   if it is one, or   "
                "values = {{ {kept} }}   if it is a real value.",
                table=self.table,
                column=self._column,
                name=question.name,
                codes=codes,
                shown=listed(codes),
                kept=listed(f'"{code}" = "{code}"' for code in codes),
                mapping=Setting("mapping"),
            )
