"""What an analysis judges: a model, a column of risks, or a marker that only ranks."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, cast

import numpy as np
import polars as pl

from periop.arrays import BoolArray, FloatArray
from periop.cohort.supplied import is_array, is_classifier
from periop.errors import InputError, TableError
from periop.messages import Message, Setting
from periop.models.catalogue import Target, choose
from periop.models.evaluator import Risks
from periop.options import several
from periop.tables.columns.distinct import distinct
from periop.tables.columns.loaded import LoadedTable
from periop.tables.formats.grid import BATCH_ROWS
from periop.vocabulary.answers import Numbers
from periop.vocabulary.inputs import CategoryInput, NumberInput
from periop.vocabulary.notes import Notes, parts_of
from periop.vocabulary.parsing import as_text
from periop.vocabulary.responses import Responses
from periop.vocabulary.shared import ORDERED_INPUTS, shared_input

Kind = Literal["model", "risk", "risk_percent", "judgement", "marker"]

_FEWEST_TO_JUDGE = 30
_MIXED_SCALES = 15  # times too many events
_FEWEST_AT_ZERO = 3
_FEWEST_STEPS = 10
_PER_CENT_ADVICE = "If the column is in per cent, use {in_percent}."


@dataclass(frozen=True)
class Predictor:
    """A model, or a column: of risks from 0 to 1, risks in per cent, judgement bands, or a ranking."""

    kind: Kind
    source: Any
    """A `ModelSource` or a column's name. From Python, also a value for each row, or a fitted classifier."""
    name: str | None = None
    """What to call values or a classifier, which have no name in the table."""


@dataclass(frozen=True)
class Prediction:
    """A predictor's value for every row of a table; NaN where it has none, and ``reasons`` says why."""

    name: str
    kind: Kind
    values: FloatArray
    reasons: Notes
    target: Target | None = None
    risks: Risks | None = None
    responses: Mapping[str, Responses] = field(default_factory=dict)
    data: LoadedTable | None = None
    """For a column, the table that has it under ``name``: the cohort's, or one made of supplied values."""
    answers: Numbers | None = None
    """For a column, the range that each cell allows."""

    def in_words(self, reason: str) -> str:
        """One of its ``reasons``, with inputs by their labels and grouped: ``missing: Age, Urgency``."""
        labels: dict[str, list[str]] = {}
        for part in parts_of(reason):
            if not (self.target and isinstance(part, Message) and "gap" in part.fields):
                return reason
            label = self.target.model.questions[str(part.fields["input"])].label
            labels.setdefault(str(part.fields["gap"]), []).append(label)
        return "; ".join(f"{gap}: {', '.join(each)}" for gap, each in labels.items())

    @property
    def is_risk(self) -> bool:
        """Whether the values are probabilities, and not just a ranking."""
        return self.kind != "marker"


Sources = Any
"""One predictor's source, a list of them, or a dictionary or frame of them by name."""


def gather_predictors(**by_kind: Sources) -> list[Predictor]:
    """Predictors from keyword arguments such as ``model="sort", marker=["asa", "age"], risk={"xgb": array}``."""
    found = []
    for kind, given in by_kind.items():
        if isinstance(given, Mapping) or hasattr(given, "columns"):
            names = given if isinstance(given, Mapping) else given.columns
            named = [(str(name), given[name]) for name in names]
        else:
            sources = [given] if is_array(given) or is_classifier(given) else several(given)
            named = [("", source) for source in sources]
        for number, (name, source) in enumerate(named, start=1):
            unnamed = f"{kind} {number}" if len(named) > 1 else kind
            found.append(_predictor(cast("Kind", kind), source, name, unnamed))
    return found


def _predictor(kind: Kind, source: Any, name: str, unnamed: str) -> Predictor:
    if is_classifier(source):
        return Predictor("risk", source, name or type(source).__name__)
    if is_array(source) and kind != "model":
        return Predictor(kind, source, name or str(getattr(source, "name", None) or unnamed))
    if kind == "model":
        return Predictor(kind, replace(choose(source), name=name) if name else source)
    if not isinstance(source, str | os.PathLike) or name:
        raise InputError(
            "predictor.not_a_column",
            "{option} takes the name of a column, a value for each row, or a dictionary of such values by name.",
            option=Setting(kind),
            field=kind,
        )
    return Predictor(kind, str(source))


def predict_from_column(data: LoadedTable, name: str, kind: Kind) -> Prediction:
    """The prediction held in a column."""
    if kind == "marker":
        answers = _ranking(data, name)
    elif (midpoints := _band_midpoints(data, name, required=kind == "judgement")) is not None:
        answers, kind = midpoints, "judgement"
    else:
        answers = _risks(data, name, in_percent=kind == "risk_percent")
    reasons = Notes.where(answers.missing, "missing").otherwise(Notes.where(answers.inexact, "ambiguous"))
    reasons = Notes(reasons.codes, ("", *(f"{name} {text}" for text in reasons.texts[1:])))
    values = np.where(reasons.present, np.nan, answers.low) if reasons else answers.low
    return Prediction(name, kind, values, reasons, data=data, answers=answers)


def _band_midpoints(data: LoadedTable, name: str, *, required: bool) -> Numbers | None:
    bands = shared_input("judgement")
    assert isinstance(bands, CategoryInput)
    if not required and data.kind(name) == "number":
        return None
    responses = data.responses(name, bands)
    if responses.problems.present.any() and not required:
        return None
    data.refuse(name, responses.problems)
    ranks = responses.answers.as_ranks()
    midpoints = np.array([level.risk for level in bands.levels], dtype=np.float64)
    return Numbers(midpoints[ranks.low.astype(np.intp)], midpoints[ranks.high.astype(np.intp)], ranks.missing)


def _risks(data: LoadedTable, name: str, *, in_percent: bool) -> Numbers:
    top = 100 if in_percent else 1
    if (unit := data.entry(name).unit) and (unit == "proportion") == in_percent:
        raise TableError(
            "risk.has_unit",
            'The mapping gives "{column}" the unit "{unit}". Use {risk} for a "proportion", and {in_percent} for "%".',
            column=name,
            unit=unit,
            risk=Setting("risk", name),
            in_percent=Setting("risk_percent", name),
        )
    answers = data.number_ranges(name, NumberInput(name=name, label=name, units={"%": top / 100}))
    if (outside := ~answers.missing & ((answers.low > top) | (answers.high < 0))).any():
        position = int(np.argmax(outside))
        raise TableError(
            "risk.out_of_range",
            "{place}: {value} is not a risk from 0 to {top}.",
            *[_PER_CENT_ADVICE] * (not in_percent),
            place=data.place(name, position),
            value=data.cells(name)[position],
            top=top,
            in_percent=Setting("risk_percent", name),
        )
    if not in_percent:
        return answers
    data.refuse_shares_among_percent(name)
    # The rounding keeps 1.1% equal to a threshold of 0.011.
    return Numbers(np.round(answers.low / 100, 15), np.round(answers.high / 100, 15), answers.missing)


def check_per_cent(prediction: Prediction, outcome: BoolArray | None) -> None:
    """Refuse probabilities that were given as per cent. Any ``outcome`` tells them from truly small risks."""
    data, name, known = prediction.data, prediction.name, ~np.isnan(prediction.values)
    if data is None or prediction.kind != "risk_percent" or data.entry(name).unit:
        return
    if (prediction.values > 0.01).any():
        if outcome is not None:
            check_one_scale(prediction, outcome)
        return
    if data.shows_percent(name):
        return
    if outcome is None:
        is_wrong = known.sum() >= _FEWEST_TO_JUDGE
    else:
        is_wrong = outcome[known].sum() > max(2, 10 * prediction.values[known].sum())
    if is_wrong:
        raise TableError(
            "risk.not_per_cent",
            'No value of "{column}" is above 1, so it seems to hold probabilities, not per cent.',
            "If so, use {risk}.",
            'If every risk is truly below 1%, write   unit = "%"   under [{column}] in a mapping file ({mapping}).',
            column=name,
            risk=Setting("risk", name),
            mapping=Setting("mapping"),
        )
    data.table.assumed.add(
        "assumed.per_cent", '"{column}" is in per cent, so no risk is above 1%.', column=name
    )


def check_one_scale(prediction: Prediction, outcome: BoolArray) -> None:
    """Refuse per cent mixed with probabilities: the values up to 1 then have far more events than the rest explain."""
    if prediction.data is None or prediction.kind != "risk_percent":
        return
    small, large = prediction.values <= 0.01, prediction.values > 0.01
    if prediction.data.entry(prediction.name).unit or not large.any():
        return
    events, expected = outcome[small].sum(), prediction.values[small].sum()
    elsewhere = max(outcome[large].sum() / prediction.values[large].sum(), 1)
    if events >= _FEWEST_AT_ZERO and events > _MIXED_SCALES * elsewhere * expected:
        raise TableError(
            "risk.mixed_scales",
            'Among the patients whose "{column}" is 1 or less, {events:,} had the outcome where {expected:.1f} are '
            "expected, so the column seems to mix probabilities with per cent. Put them all on one scale.",
            'If they are all in per cent, write   unit = "%"   under [{column}] in a mapping file ({mapping}).',
            column=prediction.name,
            events=int(events),
            expected=float(expected),
            mapping=Setting("mapping"),
        )


def check_certainties(prediction: Prediction, rows: BoolArray, outcome: BoolArray | None = None) -> None:
    """Refuse a risk of exactly 0 or 1 that stands for "not worked out", and is no rounded prediction.

    Its patients fare too differently from it, or it stands apart from all the other risks with nothing to bear it out.
    """
    data, name, risk = prediction.data, prediction.name, prediction.values
    if data is None or prediction.kind not in ("risk", "risk_percent") or data.entry(name).values:
        return
    for end in (0, 1):
        if not (certain := rows & (risk == end)).any():
            continue
        others, count = rows & (risk > 0) & (risk < 1), int(certain.sum())
        if others.sum() < _FEWEST_TO_JUDGE:
            return
        distances = np.unique(abs(risk[others] - end))
        step = np.diff(distances, prepend=0).min()
        # Had they been rounded, the gap beside them would be no wider than the next few are.
        gaps = np.diff(distances[: _FEWEST_STEPS + 1])
        is_apart = count > 1 and len(gaps) == _FEWEST_STEPS and distances[0] > 2 * np.median(gaps)
        wrong = 0 if outcome is None else int((outcome[certain] != end).sum())
        usual = 0 if outcome is None else (outcome[others] != end).mean()
        # A model can be badly wrong, but its rounded risks are then no worse than those next to them.
        nearest = others & (abs(risk - end) <= np.quantile(abs(risk[others] - end), 1 / 3))
        least = 0 if outcome is None else max(step, (outcome[nearest] != end).mean() * (not is_apart))
        is_belied = wrong > max(2 * count * least, count * usual / 2) and (wrong > 1 or count * least < 0.01)
        if is_belied or (is_apart and wrong >= count * usual - 2 * np.sqrt(count * usual * (1 - usual))):
            raise TableError(
                "risk.zero_as_unknown",
                '{place}: {value} ({rows:,} in all) is unlike the other risks, so it seems to mean "unknown".',
                'Under [{column}] in a mapping file ({mapping}), add   missing = ["{value}"]   if it does, or   '
                'values = {{ "{value}" = "{value}" }}   if it is the prediction.',
                place=data.place(name, first := int(np.argmax(certain))),
                value=as_text(data.cells(name)[first]),
                column=name,
                rows=count,
                mapping=Setting("mapping"),
            )


def check_direction(prediction: Prediction, rows: BoolArray, outcome: BoolArray, *, is_named: bool) -> None:
    """Refuse risks that fit only the opposite outcome. If the event ``is_named``, a heading must say so too."""
    if not prediction.is_risk or (is_named and "surviv" not in prediction.name.lower()):
        return
    rows = rows & ~np.isnan(prediction.values)
    count, events, expected = int(rows.sum()), int(outcome[rows].sum()), float(prediction.values[rows].sum())
    surprising, predicted = (events, expected) if expected < count / 2 else (count - events, count - expected)
    if count >= _FEWEST_TO_JUDGE and max(3 * predicted, 0.7 * count) < surprising < count:
        raise TableError(
            "outcome.reversed",
            '"{name}" predicts {expected:,.0f} events in {count:,} patients, and there are {events:,}, so it seems to '
            "be the chance of the other outcome. A chance of surviving must be written as a risk of dying.",
            "Or say which value is the event, with {event}.",
            name=prediction.name,
            expected=expected,
            count=count,
            events=events,
            event=Setting("event"),
        )


def check_direction_within(
    prediction: Prediction, rows: BoolArray, outcome: BoolArray, groups: pl.Series
) -> None:
    """Refuse a group, such as one hospital, whose survivors are as few as its deaths should be."""
    if not prediction.is_risk:
        return
    step = len(rows) // BATCH_ROWS + 1
    risk = prediction.values[::step]
    rows = rows[::step] & ~np.isnan(risk)
    labels, codes = distinct(groups.gather_every(step))
    count, events, expected = (
        np.bincount(codes[rows], each) for each in (None, outcome[::step][rows], risk[rows])
    )
    spared = count - events
    is_reversed = (count >= _FEWEST_TO_JUDGE) & (events > np.maximum(3 * expected, 0.8 * count))
    # A group in which all died may have been chosen for that.
    if (is_reversed := is_reversed & (spared > 0) & (spared < 2 * expected + 3)).any():
        raise TableError(
            "outcome.reversed_in_group",
            'Where "{column}" is "{group}", {events:.0%} had the event and "{name}" predicts {expected:.0%}, so the '
            "outcome seems to be written the other way round there. Write it one way.",
            "If it is right, name the event with {event}.",
            column=groups.name,
            group=labels[at := int(np.argmax(is_reversed))],
            events=events[at] / count[at],
            name=prediction.name,
            expected=expected[at] / count[at],
            event=Setting("event"),
        )


def _ranking(data: LoadedTable, name: str) -> Numbers:
    """Numbers, or the ranks of an ordered clinical scale. Ranges that overlap no other value rank too."""
    if data.kind(name) == "date":
        raise TableError("marker.dates", '"{column}" holds dates, which do not rank risk.', column=name)
    question = data.number_as_shown(name)
    responses = data.responses(name, question)
    answers = responses.answers.as_ranks()
    # A column of numbers keeps them, so that a cut-off reads as it does in the table.
    ranks = data.ranks(name)
    if ranks and responses.problems.present.any():
        answers = ranks
    elif responses.problems.present.any():
        scales = (
            data.levels(name, scale)
            for scale in map(shared_input, ORDERED_INPUTS)
            if isinstance(scale, CategoryInput)
        )
        levels = next(filter(None, scales), None)
        if levels is None:
            fix = Message("marker.rank_it", "A marker needs a number for each value, higher for riskier.")
            data.refuse(name, responses.problems, fix=fix)
        assert levels is not None
        answers = levels.as_ranks()
    if (answers.inexact & ~answers.missing).any():
        ends = np.unique(np.column_stack([answers.low, answers.high])[~answers.missing], axis=0)
        if (ends[1:, 0] > ends[:-1, 1]).all():
            # "<30" has no lower end, so it is placed by its upper one.
            rank = np.where(answers.low <= question.min, answers.high, answers.low)
            return Numbers(rank, rank, answers.missing)
    return answers
