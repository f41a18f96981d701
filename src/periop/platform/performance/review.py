"""How the live predictions have done: one for each performed operation, the last that was made before it began."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import polars as pl
from sqlalchemy import Connection, func, select

from periop.cohort.ledger import sift
from periop.ehr.columns import DATE, MORTALITY, OUTCOMES, SYNTHETIC
from periop.errors import InputError, counted
from periop.messages import Message, Setting
from periop.monitoring.job import monitor
from periop.monitoring.result import Monitoring
from periop.platform.db.access import showed_risk_to
from periop.platform.db.database import Database
from periop.platform.db.models import live_version, version_of
from periop.platform.db.schema import accesses, estimates, feedback, operations, patients, predictions
from periop.platform.performance.cohort import (
    BEGAN,
    INSTANT,
    as_text,
    frame_of,
    is_synthetic,
    never_known,
    settled_cohort,
    unpacked,
)
from periop.platform.performance.comparison import PairedComparison, performance_of
from periop.platform.scores.review import RISK, ScoreReview, death_cover, review_scores
from periop.platform.scoring.reading import ShareUnderstood, count_waiting, shares_understood
from periop.platform.scoring.rules import RecordRules
from periop.results import NOT_IN_JSON, Result
from periop.stats.performance.record import Performance
from periop.validation.job import validate
from periop.validation.result import Validation

_OPERATION = ["patient_id", BEGAN]
_RANGES = dict.fromkeys(OUTCOMES, pl.Struct({"low": pl.Float64, "high": pl.Float64}))


@dataclass(frozen=True, kw_only=True)
class OutcomeReview(Performance):
    """An outcome is ``pending`` if it is too soon, and ``unknown`` if records cannot tell.

    For ``range_only`` ones, missing inputs left the risk open to the last.
    """

    n: int
    events: int
    pending: int
    unknown: int
    range_only: int


@dataclass(frozen=True, eq=False, kw_only=True)
class LiveReview(Result):
    """``bookings`` counts them by status. Of ``performed`` operations, ``n`` are analysed and the rest ``excluded``.

    In ``clinicians``, ``a`` is the clinician and ``b`` the prediction that stood when they estimated or, if that
    was only a range, the operation's last.
    """

    live: str | None
    bookings: dict[str, int]
    performed: int
    excluded: dict[str, int]
    n: int
    other_code: int
    """Of those analysed, how many were performed under a code other than the booked one."""
    versions: dict[str, int]
    outcomes: dict[str, OutcomeReview]
    """Of every model's predictions together."""
    by_version: dict[str, dict[str, OutcomeReview]]
    """Each model's own, the one that was used last first."""
    estimates: dict[str, int]
    clinicians: dict[str, PairedComparison]
    feedback: dict[str, int]
    understood: dict[str, ShareUnderstood]
    scores: dict[str, ScoreReview]
    """Each version of each score, by its label. The fields above are about the panel."""
    awaiting_patient: int
    """Records that name their patient by a number that no Patient has."""
    rows: pl.DataFrame = field(metadata=NOT_IN_JSON, repr=False)

    @property
    def has_panel(self) -> bool:
        return bool(self.live or self.by_version or not self.scores)

    def validation(self, outcome: str, model: str) -> Validation:
        """``model`` is a key of ``by_version`` or of ``scores``."""
        if model in self.scores:
            return self.scores[model].validation(model)
        found = validate(self._table(outcome, model), outcome=outcome, risk=RISK, by=["surgery_type"])
        assert isinstance(found, Validation)
        return replace(found, table=f"{OUTCOMES[outcome]}, by {model}")

    def monitoring(self, outcome: str, model: str) -> Monitoring:
        if model in self.scores:
            return self.scores[model].monitoring(model)
        word = "death" if outcome in MORTALITY else "complication"
        found = monitor(self._table(outcome, model), date=DATE, outcome=outcome, risk=RISK, event_name=word)
        return replace(found, subject=replace(found.subject, table=f"{OUTCOMES[outcome]}, by {model}"))

    def _table(self, outcome: str, model: str) -> pl.DataFrame:
        found = self.by_version.get(model, {}).get(outcome)
        if found is None or not found.n:
            raise InputError(
                "review.no_outcomes",
                "No operation has both a prediction of this outcome and its result yet.",
                field="outcome",
            )
        risk = pl.col(_risk(outcome)).alias(RISK)
        rows = self.rows.filter(version=model).sort(BEGAN, "patient_id")
        return rows.select(DATE, "surgery_type", outcome, risk, SYNTHETIC).drop_nulls([outcome, RISK])


def _risk(outcome: str) -> str:
    return f"{outcome}_risk"


def _exact_risks() -> Iterator[pl.Expr]:
    ranges = pl.col("risks").str.json_decode(pl.Struct(_RANGES))
    for name in OUTCOMES:
        low, high = (ranges.struct.field(name).struct.field(end) for end in ("low", "high"))
        yield pl.when(low == high).then(low).alias(_risk(name))
        yield (low < high).alias(f"{name}_is_open")


def review(database: Database, rules: RecordRules) -> LiveReview:
    cohort = settled_cohort(database, rules, ["surgery_type"])
    with database.reading() as connection:
        bookings = dict(
            connection.execute(select(operations.c.status, func.count()).group_by("status")).all()
        )
        performed, guesses, live = _performed(connection), _estimates(connection), live_version(connection)
        said = select(*feedback.c["prediction_id", "clinician", "source", "verdict"]).order_by(feedback.c.at)
        verdicts = Counter(
            {row[:3]: row.verdict or "comment only" for row in connection.execute(said)}.values()
        )
        labels = {
            name: version_of(connection, name).label for name in performed["version"].drop_nulls().unique()
        }
        understood, awaiting_patient = shares_understood(connection), count_waiting(connection)
        cover = death_cover(connection, database, rules)
        waiting = connection.scalar(select(func.count()).where(patients.c.stale))
    scores = review_scores(database, rules)
    joined = performed.join(cohort, on=_OPERATION, how="left").unique(["id"], keep="first")
    reasons = {
        "no time at which it began": pl.col(BEGAN).is_null(),
        "no prediction before it began": pl.col("version").is_null(),
        "its prediction was retracted, after a correction": pl.col("retracted"),
        "still in hospital": pl.col(DATE).is_null() & pl.col("in_hospital"),
        "not the first operation of a stay that qualifies": pl.col(DATE).is_null(),
    }
    rows, ledger = sift(joined, reasons)
    rows = rows.with_columns(pl.col("version").replace(labels)).sort(_OPERATION)
    used = rows.sort(BEGAN, descending=True)["version"].unique(maintain_order=True)
    outcomes = _outcomes(rows)
    fates, blind = _sift_estimates(guesses, rows)
    return LiveReview(
        live=live.label if live else None,
        bookings={status: count for status, count in sorted(bookings.items()) if status != "withdrawn"},
        performed=ledger.rows,
        excluded=ledger.counts,
        n=rows.height,
        other_code=int(rows["other_code"].sum()),
        versions=dict(Counter(rows["version"]).most_common()),
        outcomes=outcomes,
        by_version={
            label: _outcomes(rows.filter(version=label)) if len(used) > 1 else outcomes for label in used
        },
        estimates=fates,
        clinicians=dict(_comparisons(blind)),
        feedback=dict(sorted(verdicts.items())),
        understood=understood,
        scores=scores,
        awaiting_patient=awaiting_patient,
        rows=rows,
        synthetic=is_synthetic(cohort) or any(is_synthetic(each.rows) for each in scores.values()),
        warnings=tuple(
            _warnings(waiting or 0, follows_deaths=cover.is_declared or bool(scores and not live))
        ),
        inputs=database.files,
    )


def _performed(connection: Connection) -> pl.DataFrame:
    """One row for each operation, however many bookings it had."""
    earlier = predictions.alias()
    before = (earlier.c.operation_id == operations.c.id) & (earlier.c.made_at < operations.c.began_at)
    before &= earlier.c.score.is_(None)
    last = (
        select(earlier.c.id).where(before).order_by(earlier.c.made_at.desc()).limit(1).correlate(operations)
    )
    query = (
        select(operations.c.id, patients.c.person_id, operations.c.began_at, as_text(operations.c.details))
        .add_columns(operations.c.prediction_id.is_(None))
        .add_columns(predictions.c.made_at, predictions.c.model_version, as_text(predictions.c.risks))
        .select_from(
            operations.join(patients).outerjoin(predictions, predictions.c.id == last.scalar_subquery())
        )
        .where(operations.c.status == "performed")
    )
    schema = {
        "id": pl.String,
        "patient_id": pl.String,
        BEGAN: INSTANT,
        "details": pl.String,
        "retracted": pl.Boolean,
        "made_at": INSTANT,
    }
    return (
        frame_of(connection.execute(query).all(), schema | {"version": pl.String, "risks": pl.String})
        .sort(~pl.col("retracted"), "made_at", "id", descending=True, nulls_last=True)
        .filter(pl.struct(_OPERATION).is_first_distinct() | pl.col(BEGAN).is_null())
        .select(
            "id",
            *_OPERATION,
            "version",
            "retracted",
            unpacked("details", {"in_hospital": pl.Boolean, "other_code": pl.Boolean}),
            *_exact_risks(),
        )
    )


def _estimates(connection: Connection) -> pl.DataFrame:
    # Records may have been merged since, and a risk shown under the other one.
    other = patients.alias()
    seen = (
        select(accesses.c.id)
        .join(other, other.c.id == accesses.c.patient_id)
        .where(
            other.c.person_id == patients.c.person_id,
            other.c.id != patients.c.id,
            accesses.c.at <= estimates.c.at,
            showed_risk_to(estimates.c.clinician, known_to_ehr=False),
        )
    )
    blind = estimates.c.blind & ~seen.correlate(patients, estimates).exists()
    query = select(patients.c.person_id, operations.c.began_at, estimates.c.at, blind)
    standing = predictions.alias()
    query = query.add_columns(as_text(predictions.c.inputs), as_text(standing.c.inputs))
    query = query.add_columns(as_text(estimates.c.risks), as_text(predictions.c.risks)).select_from(
        estimates.join(operations)
        .join(patients)
        .join(predictions, predictions.c.id == estimates.c.prediction_id)
        .outerjoin(standing, standing.c.id == operations.c.prediction_id)
    )
    schema = {"patient_id": pl.String, BEGAN: INSTANT, "at": INSTANT, "blind": pl.Boolean}
    rows = frame_of(
        connection.execute(query).all(), schema | dict.fromkeys(("then", "last", "own", "risks"), pl.String)
    )
    return rows.with_columns(pl.col("then", "last").str.json_path_match("$.procedure"))


def _sift_estimates(guesses: pl.DataFrame, rows: pl.DataFrame) -> tuple[dict[str, int], pl.DataFrame]:
    joined = guesses.join(
        rows.select(*_OPERATION, "id", *OUTCOMES, pl.col(*map(_risk, OUTCOMES)).name.prefix("last_")),
        on=_OPERATION,
        how="left",
    )
    reasons = {
        "made after a risk had been shown": ~pl.col("blind"),
        "made after the operation began": pl.col("at") >= pl.col(BEGAN),
        "for an operation that is not analysed, or not yet": pl.col("id").is_null(),
        "made before the booking was changed to another operation": pl.col("then") != pl.col("last"),
    }
    blind, ledger = sift(joined, reasons)
    return (
        {"made blind, before an analysed operation": ledger.used} if ledger.used else {}
    ) | ledger.counts, blind


def _comparisons(blind: pl.DataFrame) -> Iterator[tuple[str, PairedComparison]]:
    rows = blind.sort("at", "own").with_columns(
        *_exact_risks(), pl.col("own").str.json_decode(pl.Struct(dict.fromkeys(OUTCOMES, pl.Float64)))
    )
    for name in OUTCOMES:
        own = pl.col("own").struct.field(name).alias("estimate")
        # The first for each operation: several about one patient are not independent.
        first = (
            rows.select("id", name, own, pl.coalesce(_risk(name), f"last_{_risk(name)}"))
            .drop_nulls()
            .filter(pl.col("id").is_first_distinct())
        )
        if first.height:
            yield name, PairedComparison.of(first[name], first["estimate"], first[_risk(name)])


def _outcomes(rows: pl.DataFrame) -> dict[str, OutcomeReview]:
    return {name: _outcome(rows, name) for name in OUTCOMES if rows[f"{name}_is_open"].count()}


def _outcome(rows: pl.DataFrame, name: str) -> OutcomeReview:
    outcome, risk = rows.select(name, _risk(name)).drop_nulls()
    unknown = int(
        rows.select(pl.col(_risk(name)).is_not_null() & pl.col(never_known(name))).to_series().sum()
    )
    return OutcomeReview(
        **vars(performance_of(outcome, risk)),
        n=len(outcome),
        events=int(outcome.sum()),
        pending=rows[_risk(name)].count() - len(outcome) - unknown,
        unknown=unknown,
        range_only=int(rows[f"{name}_is_open"].sum()),
    )


def _warnings(waiting: int, *, follows_deaths: bool) -> Iterator[Message]:
    if not follows_deaths:
        yield Message(
            "review.deaths_not_followed",
            "Mortality stays pending until it is known how far deaths are complete.",
            "Give deaths_lag_days, deaths_until or follow_up_days in the server's {config}.",
            config=Setting("config"),
        )
    if waiting:
        yield Message(
            "review.still_reading",
            "The latest records of {patients} are still to be read.",
            patients=counted(waiting, "patient"),
        )
