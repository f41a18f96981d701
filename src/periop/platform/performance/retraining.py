"""`periop ehr retrain`: a challenger fitted to the earlier stored operations, and tried on the later ones."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date, timedelta
from typing import Any

import polars as pl

from periop.development.export.saving import check_model_file
from periop.development.resampling.columns import first_test_time
from periop.ehr.columns import DATE, OUTCOMES, PATIENT
from periop.ehr.panel.job import train
from periop.errors import InputError, ModelError, PeriopWarning, listed
from periop.messages import Message, Setting
from periop.models.model import Model
from periop.platform.db.access import Caller, record_access
from periop.platform.db.database import Database
from periop.platform.db.models import Version, add_model, live_version
from periop.platform.performance.cohort import BEGAN, is_synthetic, never_known, settled_cohort
from periop.platform.performance.comparison import PairedComparison
from periop.platform.scoring.assessment import risks_of
from periop.platform.scoring.rules import RecordRules
from periop.results import NOT_IN_JSON, Result
from periop.tables.writing.files import FilePath
from periop.validation.cautions import ENOUGH_EVENTS

TEST_SHARE = 0.25


@dataclass(frozen=True, eq=False, kw_only=True)
class Retraining(Result):
    """In ``outcomes``, ``a`` is the current model and ``b`` the challenger.

    ``set_aside`` operations came before ``test_from``, in patients who were also operated on after it.
    ``dropped`` outcomes are the current model's alone, and ``added`` ones the challenger's.
    """

    current: str
    challenger: str
    version: str
    test_from: date
    trained_on: int
    set_aside: int
    tested_on: int
    outcomes: dict[str, PairedComparison]
    dropped: tuple[str, ...]
    added: tuple[str, ...]
    fitting_notes: tuple[str, ...]
    model: Model = field(metadata=NOT_IN_JSON, repr=False)


def retrain(
    database: Database,
    rules: RecordRules,
    caller: Caller,
    *,
    test_from: date | None = None,
    name: str | None = None,
    out: FilePath | None = None,
    **training: Any,
) -> Retraining:
    """Fit a panel and keep it in the database, where it waits to be promoted. ``training`` goes to ``ehr train``.

    Neither model has seen the operations on which they are compared: by default the latest quarter.
    """
    inputs = database.files
    check_model_file(out, inputs)
    with database.reading() as connection:
        current = live_version(connection)
    if current is None:
        raise ModelError(
            "retrain.no_live_model",
            "No model is live, so there is none to challenge.",
            "For a first one, run periop platform export, periop ehr train and periop platform promote.",
        )
    cohort = settled_cohort(database, rules).drop(BEGAN, *map(never_known, OUTCOMES))
    test_from = _first_test_day(cohort, current, test_from)
    later, earlier = cohort.filter(pl.col(DATE) >= test_from), cohort.filter(pl.col(DATE) < test_from)
    taught = earlier.join(later, on=PATIENT, how="anti", maintain_order="left")
    if later.is_empty() or taught.is_empty():
        raise InputError(
            "retrain.nothing_to_split",
            "Of the stored operations, {earlier:,} before {day} could train a challenger and {later:,} from then on "
            "could test it.",
            "Both are needed.",
            earlier=taught.height,
            day=test_from,
            later=later.height,
            field="test_from",
        )
    record_access(database, caller, "retrained on the stored operations")
    with warnings.catch_warnings(action="ignore", category=PeriopWarning):  # they are in the result
        name = name or f"panel-{database.now():%Y-%m-%d}"
        fitted = train(
            taught,
            name=name,
            repeats=0,
            ahead=current.model.ahead is not None,
            with_race="race" in current.model.questions,
            **training,
        )
    challenger = add_model(database, fitted.model, "retrained")
    if out is not None:
        fitted.save(out)
    old, new = (risks_of(each.model, later) for each in (current, challenger))
    outcomes = {
        key: PairedComparison.of(later[key], pl.Series(old[key].risk), pl.Series(new[key].risk))
        for key in new
        if key in old
    }
    dropped = tuple(key for key in old if key not in new)
    return Retraining(
        current=current.label,
        challenger=challenger.label,
        version=challenger.id,
        test_from=test_from,
        trained_on=taught.height,
        set_aside=earlier.height - taught.height,
        tested_on=later.height,
        outcomes=outcomes,
        dropped=dropped,
        added=tuple(key for key in new if key not in old),
        model=fitted.model,
        fitting_notes=fitted.warnings,
        warnings=tuple(_warnings(outcomes, dropped)),
        synthetic=is_synthetic(cohort),
        inputs=inputs,
    )


def _trained_until(version: Version) -> date | None:
    written = version.model.provenance and version.model.provenance.details.get("last_date")
    return date.fromisoformat(written) if isinstance(written, str) else None


def _first_test_day(cohort: pl.DataFrame, current: Version, asked: date | None) -> date:
    if cohort.is_empty():
        raise InputError(
            "retrain.no_operations",
            "The database holds no operation whose stay has ended, so there is nothing to learn from.",
        )
    seen = _trained_until(current)
    if asked and seen and asked <= seen:
        raise InputError(
            "retrain.test_overlaps_training",
            "The current model was trained on operations up to {day}, so the test must start after that.",
            day=seen,
            field="test_from",
        )
    if not asked and not seen:
        raise InputError(
            "retrain.training_period_unknown",
            "The current model does not say when its training ended, and would be flattered by patients whom it saw.",
            "Give a later day as {option}.",
            option=Setting("test_from"),
            field="test_from",
        )
    latest_share: date = first_test_time(cohort[DATE].to_numpy(), TEST_SHARE).item()
    return asked or max(latest_share, seen + timedelta(days=1) if seen else date.min)


def _warnings(outcomes: dict[str, PairedComparison], dropped: tuple[str, ...]) -> Iterator[Message]:
    if dropped:
        yield Message(
            "retrain.outcomes_dropped",
            "The challenger does not predict {outcomes}.",
            "Promoting it removes those risks.",
            outcomes=listed(dropped),
        )
    if few := [name for name, comparison in outcomes.items() if comparison.events < ENOUGH_EVENTS]:
        yield Message(
            "retrain.few_events",
            "With fewer than {enough} later events, these comparisons are weak: {outcomes}.",
            enough=ENOUGH_EVENTS,
            outcomes=listed(few),
        )
