"""`monitor`: a table of operations in, a mortality review out."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Unpack

import numpy as np

from periop.arrays import BoolArray, narrowed
from periop.cohort.calendar import Day, Interval
from periop.cohort.load import Cohort, load_cohort
from periop.cohort.options import CohortOptions
from periop.cohort.outcomes import read_outcome, refuse_events_alone
from periop.cohort.predictions import check_certainties, check_one_scale
from periop.cohort.units import read_units
from periop.errors import InputError, counted
from periop.messages import Message, Setting
from periop.monitoring.cautions import refuse_empty_deaths
from periop.monitoring.core import monitor_operations
from periop.monitoring.episodes import HORIZON, on_any_record
from periop.monitoring.follow_up import Outcomes
from periop.monitoring.histories import Histories, Status, read_histories
from periop.monitoring.operations import (
    RECENT_DAYS,
    ChartSettings,
    Operations,
    Subject,
)
from periop.monitoring.reading import (
    PATIENT_COLUMNS,
    Sources,
    event_word,
    one_predictor,
    predictor_name,
    refuse_dying_twice,
    said_unknown,
)
from periop.monitoring.result import Monitoring
from periop.options import check_between, several, spelled_out
from periop.parallel.tasks import importing
from periop.tables.columns.categories import Categories
from periop.tables.options import TableSource
from periop.tables.writing.files import FilePath
from periop.validation.naming import is_mortality, table_name
from periop.vocabulary.parsing import as_text


@spelled_out(CohortOptions)
def monitor(
    table: TableSource,
    outcome: str | None = None,
    *,
    date: str,
    model: Sources = None,
    risk: Sources = None,
    risk_percent: Sources = None,
    unit: str | None = None,
    patient: str | Sequence[str] | None = None,
    event: object = None,
    event_name: str | None = None,
    death_date: str | None = None,
    follow_up_end: Day | None = None,
    horizon: int | None = None,
    first_record: bool = False,
    reintervention: str | None = None,
    start: Day | None = None,
    end: Day | None = None,
    limit: float | None = None,
    run_length: float | None = None,
    recent: int = RECENT_DAYS,
    period: Interval | None = None,
    where: str | Sequence[str] = (),
    assume_normal: bool = False,
    procedures: FilePath | None = None,
    as_given: bool = False,
    **options: Unpack[CohortOptions],
) -> Monitoring:
    """Follow outcomes over time against one ``model``, or one column of risks.

    The outcome is a column, or comes from ``death_date`` and ``follow_up_end``, or both. With ``patient``, the
    operations within ``horizon`` days of a first one form an episode, which has that operation's date, unit and
    risk. ``start`` and ``end`` choose among episodes once they are formed. Each CUSUM's limit is set so that false
    alarms come ``run_length`` operations apart on its own case mix, unless ``limit`` is given. ``as_given`` goes on
    where the patients or the missing outcomes suggest that deaths would be miscounted.
    """
    settings = ChartSettings(
        limit=limit, run_length=run_length, recent=recent, period=period, as_given=as_given
    )
    check_between("horizon", horizon, 1, 3653)
    if not outcome and not death_date:
        raise InputError(
            "monitor.no_outcome",
            "Name the outcome: a column ({outcome}), or a date of death ({death_date}) and the end of "
            "follow-up ({end}).",
            outcome=Setting("outcome"),
            death_date=Setting("death_date"),
            end=Setting("follow_up_end"),
        )
    identity, conditions = several(patient), several(where)
    with importing("scipy.special"):
        cohort = load_cohort(
            table,
            options,
            predictors=[one_predictor(model, risk, risk_percent)],
            columns=[date, *identity, *filter(None, (outcome, unit, death_date, reintervention))],
            optional_columns=[*([follow_up_end] if isinstance(follow_up_end, str) else []), *PATIENT_COLUMNS],
            death_date=death_date,
            identifiers=identity,
            risks_alone=True,
            where=conditions,
            assume_normal=assume_normal,
            procedures=procedures,
        )
    data, (prediction,) = cohort.data, cohort.predictions
    status = None
    if outcome:
        happened, known = read_outcome(data, outcome, None if event is None else as_text(event))
        status = Status(happened, known, said_unknown(data.coded(outcome), ~known))
        cohort = cohort.with_outcome(happened, known, is_named=event is not None or as_given)
    else:
        check_certainties(prediction, cohort.included)
    horizon = horizon or (prediction.target and prediction.target.outcome.horizon_days) or HORIZON
    histories = read_histories(cohort, date, identity, unit, conditions, horizon)
    word = _event_word(cohort, event_name, None if death_date else outcome)
    judged = partial(histories.outcomes, status, death_date, follow_up_end, first_record=first_record)
    outcomes = judged(fatal=word == "death")
    check_one_scale(prediction, outcomes.event)
    if word is None and identity:
        _refuse_if_death_differs(histories, outcomes, judged(fatal=True), cohort.included, outcome)
    units, warnings = read_units(data, unit) if unit else (None, [])
    filtered = cohort.reasons
    unscored = {
        reason: rows
        for reason, rows in cohort.with_every_prediction().reasons.items()
        if reason not in filtered
    }
    operations = Operations(
        day=histories.day,
        outcome=outcomes.event,
        risk=prediction.values,
        calendar=histories.calendar,
        unit=units and Categories(narrowed(units.codes), units.labels),
        marks=_marks(histories, reintervention),
        filtered=filtered,
        left_out={
            reason: narrowed(rows)
            for reason, rows in (histories.left_out | outcomes.left_out | unscored).items()
        },
        rows=narrowed(data.row_numbers),
        details={
            "patient" if len(identity) == 1 else f"patient ({name})": replace(
                column, codes=narrowed(column.codes)
            )
            for name, column in histories.identity.items()
        },
    )
    subject = Subject(
        table=table_name(data),
        predictor=predictor_name(prediction),
        event=word or "event",
        case="episode" if identity else "operation",
        unit=unit or "unit",
        methods=(
            *_episode_method(horizon, first_record or not outcome, by_patient=bool(identity)),
            *_outcome_method(outcome, death_date, follow_up_end, horizon),
        ),
    )
    warnings += [*outcomes.warnings, *_about_model(cohort, horizon)]
    if identity:
        if unit and units and unit not in identity and not as_given:
            histories.require_own_numbers(units.codes, unit)
        warnings += histories.cautions(units.codes if units else None, cohort.included)
    elif word in (None, "death") and not as_given and options.get("duplicates") != "keep":
        refuse_dying_twice(data, outcomes.event & cohort.included & (histories.first >= 0), subject.event)
    calendar, reading, files, synthetic = histories.calendar, cohort.reading, cohort.files, cohort.synthetic
    included = cohort.included
    # The charts of a national table need the memory that the rest holds.
    data.keep(filter(None, (outcome, unit, death_date)))
    del cohort, prediction, histories, judged, outcomes, units
    result = monitor_operations(
        operations,
        replace(
            settings,
            start=calendar.parse(start, "start", options),
            end=calendar.parse(end, "end", options),
        ),
        subject,
        warnings=warnings,
        synthetic=synthetic,
        reading=reading,
        inputs=files,
    )
    if death_date and not outcome and not as_given:
        refuse_empty_deaths(result, data, [death_date])
    elif outcome and not death_date and not as_given:
        first, last = operations.day[result.positions[[0, -1]]]
        during = included & (operations.day >= first) & (operations.day <= last)
        refuse_events_alone(data, outcome, happened, known, during, several(unit))
    return result


def _event_word(cohort: Cohort, given: str | None, outcome: str | None) -> str | None:
    """What the outcome is, or None if nothing says whether it is death."""
    if word := event_word(given):
        return word
    target = cohort.predictions[0].target
    if outcome is None or (target and target.outcome.mortality) or is_mortality(cohort, outcome):
        return "death"
    # A fitted model knows no more than its own outcome's column told it.
    return "event" if target and target.model.provenance is None else None


def _refuse_if_death_differs(
    histories: Histories, recurring: Outcomes, fatal: Outcomes, chosen: BoolArray, column: str | None
) -> None:
    """A patient dies once but may be readmitted twice, so an outcome that is repeated has two readings."""
    repeated = recurring.event & ~fatal.event & chosen
    if patients := len(np.unique(histories.patient[repeated])):
        raise InputError(
            "monitor.event_repeated",
            'For {patients}, "{column}" has the event in an episode and again after it (first: row {row}).',
            "If it is death, add {death}, and it will count once. If it can recur, name it, as in {other}.",
            patients=counted(patients, "patient"),
            column=column,
            row=int(histories.data.row_numbers[repeated][0]),
            death=Setting("event_name", "death"),
            other=Setting("event_name", "readmission"),
            field="event_name",
        )


def _marks(histories: Histories, column: str | None) -> dict[str, BoolArray]:
    if column:
        marked = on_any_record(histories.first, read_outcome(histories.data, column)[0])
        return {"reintervention": marked | histories.reoperated}
    return {"reintervention": histories.reoperated} if histories.identity else {}


def _episode_method(horizon: int, first_record: bool, *, by_patient: bool) -> Iterator[str]:
    if by_patient:
        yield (
            f"An episode starts with a patient’s operation and takes in any others in the next {horizon} days, which "
            "are its reinterventions (Pagel and others, 2013). It has the date, unit and risk of its first operation."
        )
        if not first_record:
            yield "An outcome recorded on any of an episode’s rows is the episode’s."


def _outcome_method(
    outcome: str | None, death_date: str | None, end: Day | None, horizon: int
) -> Iterator[str]:
    if death_date:
        yield f"The outcome is death within {horizon} days, day {horizon} included, from the column “{death_date}”."
    if outcome:
        lead = "Where there is no date of death, the outcome" if death_date else "The outcome"
        yield f"{lead} is as recorded in the column “{outcome}”."
    if end is not None:
        yield (
            f"An operation less than {horizon} days before the end of follow-up ({end}) is pending, whether or not "
            "its outcome is known."
        )


def _about_model(cohort: Cohort, horizon: int) -> Iterator[Message]:
    (prediction,) = cohort.predictions
    if prediction.target is None:
        return
    if (own := prediction.target.outcome.horizon_days) not in (None, horizon):
        yield Message(
            "monitor.other_horizon",
            "{model} predicts over {own} days, not {horizon}.",
            model=prediction.name,
            own=own,
            horizon=horizon,
        )
    if cohort.origin(prediction) != "external":
        yield Message(
            "monitor.fitted_here",
            "{model} was fitted to rows of this table. Over those rows, observed and expected agree by construction.",
            "To monitor later ones, use {start}.",
            model=prediction.name,
            start=Setting("start"),
        )
