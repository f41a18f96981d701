"""`periop ehr retrain`: a challenger fitted to the earlier stored operations, and tried on the later ones."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date, timedelta
from typing import Any

import polars as pl

from periop.development.export.saving import check_model_file, save_model
from periop.ehr.columns import DATE, PATIENT
from periop.ehr.panel.job import train
from periop.errors import InputError, ModelError, PeriopWarning, listed
from periop.models.model import Model
from periop.platform.db.access import Caller, record_access
from periop.platform.db.database import Database
from periop.platform.db.models import Version, add_model, live_version
from periop.platform.scoring.assessment import risks_of
from periop.platform.scoring.cohort import BEGAN, is_synthetic, settled_cohort
from periop.platform.scoring.comparison import Contest
from periop.platform.scoring.rules import Rules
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
    outcomes: dict[str, Contest]
    dropped: tuple[str, ...]
    added: tuple[str, ...]
    fitting_notes: tuple[str, ...]
    model: Model = field(metadata=NOT_IN_JSON, repr=False)


def retrain(
    database: Database,
    rules: Rules,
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
            "No model is live, so there is none to challenge. For a first one, run periop platform export, "
            "periop ehr train and periop platform promote."
        )
    cohort = settled_cohort(database, rules).drop(BEGAN)
    test_from = _first_test_day(cohort, current, test_from)
    later, earlier = cohort.filter(pl.col(DATE) >= test_from), cohort.filter(pl.col(DATE) < test_from)
    taught = earlier.join(later, on=PATIENT, how="anti", maintain_order="left")
    if later.is_empty() or taught.is_empty():
        raise InputError(
            f"Of the stored operations, {taught.height:,} before {test_from} could train a challenger and "
            f"{later.height:,} from then on could test it. Both are needed.",
            field="test_from",
        )
    record_access(database, caller, "retrained on the stored operations")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", PeriopWarning)  # they are in the result
        name = name or f"panel-{database.now():%Y-%m-%d}"
        fitted = train(taught, name=name, repeats=0, with_race="race" in current.model.questions, **training)
    challenger = add_model(database, fitted.model, "retrained")
    if out is not None:
        save_model(fitted.model, out, inputs)
    old, new = (risks_of(each.model, later) for each in (current, challenger))
    outcomes = {
        key: Contest.of(later[key], pl.Series(old[key].risk), pl.Series(new[key].risk))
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
        warnings=tuple(_warnings(current, outcomes, dropped)),
        synthetic=is_synthetic(cohort),
        inputs=inputs,
    )


def _trained_until(version: Version) -> date | None:
    written = version.model.provenance and version.model.provenance.details.get("last_date")
    return date.fromisoformat(written) if isinstance(written, str) else None


def _first_test_day(cohort: pl.DataFrame, current: Version, asked: date | None) -> date:
    if cohort.is_empty():
        raise InputError(
            "The database holds no operation whose stay has ended, so there is nothing to learn from."
        )
    seen = _trained_until(current)
    if asked and seen and asked <= seen:
        raise InputError(
            f"The current model was trained on operations up to {seen}, so the test must start after that.",
            field="test_from",
        )
    latest_share: date = cohort[DATE].sort()[int(cohort.height * (1 - TEST_SHARE))]
    return asked or max(latest_share, seen + timedelta(days=1) if seen else date.min)


def _warnings(current: Version, outcomes: dict[str, Contest], dropped: tuple[str, ...]) -> Iterator[str]:
    if _trained_until(current) is None:
        yield "The current model does not say when its training ended. If it saw these patients, it is flattered."
    if dropped:
        yield f"The challenger does not predict {listed(dropped)}. Promoting it removes those risks."
    if few := [name for name, contest in outcomes.items() if contest.events < ENOUGH_EVENTS]:
        yield f"With fewer than {ENOUGH_EVENTS} later events, these comparisons are weak: {listed(few)}."
