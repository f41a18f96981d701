"""How the scores have done: each performed operation once, by its last assessment before it began."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import date, datetime, timedelta
from typing import Any

import polars as pl
from sqlalchemy import Connection, func, select

from periop.errors import InputError
from periop.models.model import Outcome
from periop.monitoring.job import monitor
from periop.monitoring.result import Monitoring
from periop.platform.db.database import AnyRow, Database
from periop.platform.db.models import Version, live_models, version_of
from periop.platform.db.schema import cases, operations, patients, predictions
from periop.platform.performance.comparison import performance_of
from periop.platform.scores.outcomes import DeathCover, DeathRule, result_of
from periop.platform.scoring.rules import RecordRules, deaths_complete_until
from periop.results import NOT_IN_JSON
from periop.stats.performance.record import Performance
from periop.validation.job import validate
from periop.validation.result import Validation

DIED, RISK = "died", "Live prediction"
NEVER_ASSESSED, UNBOOKED = "never assessed", "never booked, and perhaps outside the score"
_COLUMNS = {
    **{"patient_id": pl.String(), "date": pl.Date(), "risk_min": pl.Float64(), "risk_max": pl.Float64()},
    **{DIED: pl.Int8(), "confirmed": pl.Boolean(), "synthetic": pl.String()},
}
_OVERDUE, _REBOOKED_WITHIN = timedelta(days=7), timedelta(days=90)


@dataclass(frozen=True, kw_only=True)
class OpenRisks:
    """Operations with a known outcome whose last assessment was a range, and the deaths that its ends expected."""

    n: int
    events: int
    expected_low: float
    expected_high: float


@dataclass(frozen=True, kw_only=True)
class ScoreReview(Performance):
    """One version of one score. The measures are of the ``n`` operations with one risk and a known outcome.

    ``follows`` is false if the records cannot tell its outcome. ``without_operation`` counts the assessed bookings
    whose time has long passed, or that were closed, with no operation on record.
    """

    score: str
    version: str
    is_live: bool
    outcome: str
    follows: bool
    needs_register: bool
    n: int
    events: int
    expected: float
    unconfirmed: int
    pending: int
    unknown: int
    range_only: OpenRisks
    excluded: dict[str, int]
    without_operation: int
    rows: pl.DataFrame = field(metadata=NOT_IN_JSON, repr=False)
    """Every operation that is followed, with its answers."""

    def validation(self, label: str) -> Validation:
        found = validate(self._table(), outcome=DIED, risk=RISK)
        assert isinstance(found, Validation)
        return replace(found, table=f"{self.outcome}, by {label}")

    def monitoring(self, label: str) -> Monitoring:
        found = monitor(self._table(), date="date", outcome=DIED, risk=RISK, event_name="death")
        return replace(found, subject=replace(found.subject, table=f"{self.outcome}, by {label}"))

    def _table(self) -> pl.DataFrame:
        if not self.n:
            raise InputError(
                "review.no_outcomes", "No operation has both a risk and its outcome yet.", field="outcome"
            )
        return (
            exact(self.rows)
            .select("date", DIED, "synthetic", pl.col("risk_min").alias(RISK))
            .with_row_index("operation")
        )


def exact(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.filter(pl.col(DIED).is_not_null(), pl.col("risk_min") == pl.col("risk_max"))


def death_cover(connection: Connection, database: Database, rules: RecordRules) -> DeathCover:
    today = database.now().date()
    return DeathCover(
        today, deaths_complete_until(connection, rules.options, today), rules.options.follow_up_days
    )


def review_scores(database: Database, rules: RecordRules) -> dict[str, ScoreReview]:
    """By the model's label, the live ones first."""
    with database.reading() as connection:
        cover, live = death_cover(connection, database, rules), live_models(connection)[1]
        groups: dict[tuple[str, str], list[tuple[AnyRow, str]]] = defaultdict(list)
        groups |= {(score, version.id): [] for score, version in live.items()}
        for row, reason in _last_assessments(connection):
            groups[row.score, row.model_version].append((row, reason))
        unassessed = _never_assessed(connection, groups)
        lost = _without_operation(connection, database)
        versions = {name: version_of(connection, name) for _, name in groups}
    return {
        versions[name].label: _reviewed(
            score,
            versions[name],
            rows,
            cover,
            lost[name],
            unassessed[name],
            is_live=live.get(score) is versions[name],
        )
        for (score, name), rows in groups.items()
    }


def _last_assessments(connection: Connection) -> Iterator[tuple[AnyRow, str]]:
    """For each operation, however many bookings it had, and each score, with any reason to leave it out."""
    own = operations.alias()
    said = predictions.c["score", "model_version", "made_at", "risks", "inputs", "gaps"]
    # An assessment of a booking that gave way to another of the same operation counts too.
    query = (
        select(*said, own.c.id, own.c.request_id, own.c.status, own.c.details.label("booked"))
        .add_columns(operations.c.id.label("performed"), *operations.c["began_at", "details"])
        .add_columns(*patients.c["person_id", "banner"])
        .select_from(operations.join(patients))
        .join(own, own.c.patient_id == operations.c.patient_id)
        .join(predictions, predictions.c.operation_id == own.c.id)
        .where(operations.c.status == "performed", predictions.c.score.is_not(None))
        .where((own.c.id == operations.c.id) | (own.c.status.in_(["withdrawn", "cancelled"])))
        .order_by(predictions.c.made_at, predictions.c.id)
    )
    last: dict[tuple[object, ...], tuple[AnyRow, str]] = {}
    for row in filter(_is_of_the_operation, connection.execute(query)):
        key = row.person_id, row.began_at or row.performed, row.score
        if row.began_at is None or not row.details.get("fate"):
            last[key] = row, "no time at which it began"
        elif not _preceded(row):
            last.setdefault(key, (row, "no assessment before it began"))
        elif not (key in last and _outranks(*last[key], row)):
            since = row.booked.get("scores", {}).get(row.score, {}).get("since")
            is_retracted = since and datetime.fromisoformat(since) < row.began_at
            last[key] = row, "outside the score, after a correction" if is_retracted else ""
    return iter(last.values())


def _is_of_the_operation(row: AnyRow) -> bool:
    was, now = ((each["written"] or each["description"]) for each in (row.booked, row.details))
    is_rebooked = (
        row.status == "cancelled"
        and row.began_at
        and timedelta() < row.began_at - row.made_at < _REBOOKED_WITHIN
    )
    is_replaced = row.request_id in row.details.get("replaces", ())
    return bool(row.id == row.performed or ((is_replaced or is_rebooked) and was == now))


def _preceded(row: AnyRow) -> bool:
    """Where an operation has only a date, a clinician's assessment on that day is taken to have come first."""
    is_same_day = not row.details["fate"].get("has_time", True) and row.gaps.get("confirmed", {}).get(
        "is_current"
    )
    return bool(row.made_at < row.began_at + timedelta(days=1 if is_same_day else 0))


def _outranks(earlier: AnyRow, reason: str, later: AnyRow) -> bool:
    """A clinician's assessment is not displaced by what the records alone say of another booking of the operation."""
    return (
        not reason
        and earlier.id != later.id
        and "confirmed" in earlier.gaps
        and "confirmed" not in later.gaps
    )


def _never_assessed(
    connection: Connection, groups: Mapping[tuple[str, str], list[tuple[AnyRow, str]]]
) -> Mapping[str, Counter[str]]:
    """By the version that was assessing at the time, and the reason. Older operations are nobody's."""
    first = func.min(predictions.c.made_at)
    own = predictions.c.score, predictions.c.model_version
    starts = connection.execute(select(*own, first).group_by(*own).order_by(first)).all()
    counted = {(row.person_id, row.began_at, row.score) for rows in groups.values() for row, _ in rows}
    performed = (
        select(patients.c.person_id, *operations.c["began_at", "details"])
        .join_from(operations, patients)
        .where(operations.c.status == "performed", operations.c.began_at.is_not(None))
    )
    found, booked = defaultdict[str, Counter[str]](Counter), set[tuple[str, date]]()

    def assessing(when: datetime) -> dict[str, str]:
        return {score: version for score, version, since in starts if since <= when}

    for person, began, details in connection.execute(performed):
        booked.add((person, began.date()))
        for score, version in assessing(began).items():
            if score in (details.get("fate") or {}).get("scores", ()):
                found[version][NEVER_ASSESSED] += (person, began, score) not in counted
                counted.add((person, began, score))
    inpatients = select(patients.c.person_id, cases.c.began_at).join_from(cases, patients)
    for person, began in connection.execute(inpatients):
        for version in assessing(began).values() if (person, began.date()) not in booked else ():
            found[version][UNBOOKED] += 1
    return found


def _without_operation(connection: Connection, database: Database) -> Counter[str]:
    is_overdue = (operations.c.status == "planned") & (operations.c.booked_for < database.now() - _OVERDUE)
    found = connection.scalars(
        select(operations.c.details).where(is_overdue | operations.c.status.in_(["completed", "died"]))
    )
    return Counter(
        each["version"]
        for details in found
        for each in details.get("scores", {}).values()
        if each["prediction"]
    )


def followed_outcome(version: Version) -> Outcome:
    """Its first that the records can tell, or else its first."""
    return next((each for each in version.model.reported if DeathRule.of(each)), version.model.outcome())


def _reviewed(
    score: str,
    version: Version,
    found: list[tuple[AnyRow, str]],
    cover: DeathCover,
    lost: int,
    unassessed: Counter[str],
    *,
    is_live: bool,
) -> ScoreReview:
    outcome = followed_outcome(version)
    rule, results, table = DeathRule.of(outcome), Counter[object](), list[dict[str, Any]]()
    for row in (row for row, reason in found if not reason and outcome.name in row.risks):
        fate, risk = row.details["fate"], row.risks[outcome.name]
        day = date.fromisoformat(fate["operated"])
        result = result_of(rule, day, fate, cover) if rule else "unknown"
        results[result] += 1
        table.append(
            row.inputs
            | {"patient_id": row.person_id, "date": day, "risk_min": risk["low"], "risk_max": risk["high"]}
            | {DIED: None if isinstance(result, str) else result}
            | {"confirmed": bool(row.gaps.get("confirmed", {}).get("is_current"))}
            | {"synthetic": "yes" if row.banner and row.banner["synthetic"] else "no"}
        )
    schema = dict.fromkeys(version.model.questions, pl.String()) | _COLUMNS
    rows = pl.DataFrame(table, schema).select(*_COLUMNS, pl.exclude(*_COLUMNS)).sort("date", "patient_id")
    known, ranges = (
        exact(rows),
        rows.filter(pl.col(DIED).is_not_null(), pl.col("risk_min") < pl.col("risk_max")),
    )
    return ScoreReview(
        **vars(performance_of(known[DIED], known["risk_min"])),
        score=score,
        version=version.id,
        is_live=is_live,
        outcome=outcome.label,
        follows=rule is not None,
        needs_register=rule is not None and not rule.in_hospital and not cover.is_declared,
        n=known.height,
        events=int(known[DIED].sum()),
        expected=float(known["risk_min"].sum()),
        unconfirmed=int((~known["confirmed"]).sum()),
        pending=results["pending"],
        unknown=results["unknown"],
        range_only=OpenRisks(
            n=ranges.height,
            events=int(ranges[DIED].sum()),
            expected_low=float(ranges["risk_min"].sum()),
            expected_high=float(ranges["risk_max"].sum()),
        ),
        excluded=dict(Counter(reason for _, reason in found if reason) + unassessed),
        without_operation=lost,
        rows=rows,
    )
