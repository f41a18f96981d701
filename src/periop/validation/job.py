"""`validate`: a table in, a frozen result out."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal, TypeVar, Unpack

from periop.cohort.imputation.plan import ImputationPlan
from periop.cohort.load import Cohort, load_cohort
from periop.cohort.options import CohortOptions
from periop.cohort.patients import patient_codes
from periop.cohort.predictions import Predictor, Sources, gather_predictors
from periop.cohort.units import units_lost, without_unknown_unit
from periop.errors import InputError
from periop.messages import Message, Setting
from periop.options import several, spelled_out
from periop.parallel.cluster import ClusterSource
from periop.parallel.tasks import EVERY_CORE, choose_workers, importing, side_by_side
from periop.stats.performance.calibration_summary import Smoother
from periop.stats.performance.net_benefit import treat_all
from periop.stats.proportions import proportion
from periop.tables.options import TableSource
from periop.tables.writing.files import FilePath
from periop.validation.candidates import candidates_in, with_every_ranking
from periop.validation.cautions import cautions, patients_needed
from periop.validation.comparisons import compare
from periop.validation.missing.bounds import with_bounds
from periop.validation.missing.imputed import validate_imputed
from periop.validation.naming import is_mortality, reversed_events, table_name
from periop.validation.patients import Patients
from periop.validation.performance import decision_thresholds, measure
from periop.validation.pooling.sharing import TooFewToShareError, WithheldValidation, conditions_of, withheld
from periop.validation.pooling.units import by_unit, shown_units, with_pooled
from periop.validation.recalibration import recalibration_arguments
from periop.validation.repeat_operations import by_patient
from periop.validation.result import Validation
from periop.validation.settings import MOST_PREDICTORS, Axes, ValidationSettings
from periop.validation.subgroups.breakdown import break_down
from periop.validation.subgroups.columns import SubgroupColumn, subgroup_columns
from periop.validation.variables import variables_of

THRESHOLDS = (0.05, 0.1)
_KINDS = [Setting(kind) for kind in ("model", "risk", "risk_percent", "judgement", "marker")]
Columns = str | Sequence[str]
CutOff = Literal["youden", "accuracy"]
_Item = TypeVar("_Item", str, float)


@spelled_out(CohortOptions)
def validate(
    table: TableSource,
    outcome: str,
    *,
    model: Sources = (),
    risk: Sources = (),
    risk_percent: Sources = (),
    judgement: Sources = (),
    marker: Sources = (),
    predictors: Sequence[Predictor] = (),
    event: object = None,
    where: Columns = (),
    patient: Columns = (),
    unit: str | None = None,
    by: Columns = (),
    cuts: Mapping[str, Sequence[float]] | None = None,
    categorical: Columns = (),
    describe: Columns = (),
    threshold: float | Sequence[float] | None = THRESHOLDS,
    cut_off: CutOff | Sequence[CutOff] = "youden",
    specificity: float | Sequence[float] = (),
    groups: int = 10,
    smoother: Smoother = "spline",
    axes: Axes = "auto",
    level: float = 0.95,
    min_cell: int = 1,
    assume_normal: bool = False,
    procedures: FilePath | None = None,
    impute: int | None = None,
    auxiliary: Columns = (),
    iterations: int | None = None,
    imputation: str | None = None,
    seed: int = 0,
    workers: int | None = None,
    cluster: ClusterSource | None = None,
    **options: Unpack[CohortOptions],
) -> Validation | WithheldValidation:
    """Measure and compare how well predictors rank patients, how right their risks are, and their use.

    A predictor is a ``model``, or a column: of ``risk`` from 0 to 1, of ``risk_percent``, of ``judgement``
    bands, or a ``marker`` that only ranks. Each takes one or several, and they are compared in that order,
    after any ``predictors`` given in an order of your own. All are judged on the rows that every one can score.

    In place of a column, give an array or Series with a value for each row, or several by name, as in
    ``risk={"xgb": array}``. A ``model`` may be the result of `develop` or a fitted scikit-learn classifier.

    ``by`` names columns of subgroups, and ``describe`` more columns for the cohort table. A measurement
    is divided at its ``cuts`` or its quartiles, and a date into years, unless it is ``categorical``. Patients are
    classified at each ``threshold``, at the best ``cut_off`` by each rule, and at each fixed ``specificity``.
    With ``patient``, the columns that identify one, the main intervals allow for repeat operations.
    With ``min_cell=5``, the result holds no count from 1 to 4, nor any that leaves one by subtraction. If even
    the totals are that small, it is a `WithheldValidation`, which has no figures. With ``unit``, the column of
    hospitals, each predictor has its performance in each of the ``units``, and ``pooled`` over them.

    With ``impute=20``, missing answers are imputed that many times, with the help of any ``auxiliary`` columns, and
    every figure is pooled. ``imputation`` names the column that numbers data sets which were imputed elsewhere.
    """
    imputing = {
        "impute": impute,
        "auxiliary": several(auxiliary),
        "iterations": iterations,
        "imputation": imputation,
    }
    plan, sharing = ImputationPlan.taken_from(dict(imputing)), choose_workers(workers, cluster)
    settings = ValidationSettings(
        level=level,
        thresholds=tuple(sorted(map(float, _distinct(THRESHOLDS if threshold is None else threshold)))),
        cut_off_rules=(*_distinct(cut_off), *map(float, _distinct(specificity))),  # type: ignore[arg-type]
        groups=groups,
        smoother=smoother,
        axes=axes,
        min_cell=min_cell,
        assume_normal=assume_normal,
        seed=seed,
    )
    if not all(isinstance(each, Predictor) for each in several(predictors)):
        raise InputError(
            "validate.predictor_kind",
            "Say what kind each predictor is, with {kinds}.",
            kinds=_KINDS,
            field="predictors",
        )
    named = gather_predictors(
        model=model, risk=risk, risk_percent=risk_percent, judgement=judgement, marker=marker
    )
    chosen, by, describe, where = [*predictors, *named], _distinct(by), _distinct(describe), _distinct(where)
    patient = _distinct(patient)
    _check_count(len(chosen))
    subgroups = subgroup_columns(by, cuts or {}, several(categorical))
    with importing("scipy.special"):
        cohort = load_cohort(
            table,
            options,
            outcome=outcome,
            event=event,
            predictors=chosen,
            columns=[*by, *describe, *patient, *several(unit), *plan.columns],
            optional_columns=plan.optional_columns,
            identifiers=patient,
            recurring=bool(plan.stacked_by),
            where=where,
            assume_normal=assume_normal,
            procedures=procedures,
        )
    _check_count(len(cohort.predictions))  # a panel is several
    plan.refuse_unnoticed_stack(cohort)
    about_units: list[Message] = []
    if unit:
        cohort, _, about_units = without_unknown_unit(cohort, unit)
    analyse = partial(
        validate_cohort,
        outcome=outcome,
        settings=settings,
        by=subgroups,
        describe=describe,
        patient=patient,
        unit=unit,
        workers=sharing if isinstance(sharing, int) else EVERY_CORE,
    )
    event_text = None if event is None else str(event)
    try:
        if plan:
            result = validate_imputed(
                analyse, cohort, outcome, plan, settings, sharing, by=by, units=several(unit)
            )
        else:
            result = with_bounds(analyse(cohort), cohort)
    except TooFewToShareError as error:
        return withheld(cohort, outcome, event_text, settings, error.message)
    arguments = {
        "outcome": outcome,
        "event": event,
        "where": where,
        "patient": patient,
        "assume_normal": assume_normal,
        "procedures": procedures,
        **imputing,
        **options,
    }
    return replace(
        with_pooled(replace(result, warnings=(*result.warnings, *about_units))),
        event=event_text,
        where=conditions_of(cohort, where, settings),
        recalibration_arguments=recalibration_arguments(cohort, arguments),
    )


def validate_cohort(
    cohort: Cohort,
    outcome: str,
    settings: ValidationSettings,
    *,
    by: Sequence[SubgroupColumn] = (),
    describe: Sequence[str] = (),
    patient: Sequence[str] = (),
    unit: str | None = None,
    workers: int = EVERY_CORE,
) -> Validation:
    """`validate`, for a job that has loaded a cohort of its own."""
    cohort = with_every_ranking(cohort)
    event = cohort.outcome[cohort.included]
    n, events = len(event), int(event.sum())
    divisions = {column.name: column.levels(cohort) for column in by}
    codes = patient_codes(cohort.data, patient)[cohort.included if patient else slice(0)]
    candidates = candidates_in(cohort, settings)
    variables = variables_of(cohort, candidates, list(divisions), describe)
    patients = Patients(cohort, settings)
    ledger = patients.ledger
    if not ledger.is_safe:
        raise TooFewToShareError(settings.min_cell)

    of_death = is_mortality(cohort, outcome)
    # What is shown first keeps most detail when small cells are suppressed.
    units = shown_units(cohort, unit, ledger) if unit else None
    measuring = (
        partial(measure, event, candidate, patients.coverage(prediction), settings, ledger, of_death=of_death)
        for candidate, prediction in zip(candidates, cohort.predictions, strict=True)
    )

    def divide() -> dict[str, Any]:
        return {
            name: break_down(
                event, candidates, levels.combined(ledger, cohort.included).of(cohort.included), settings
            )
            for name, levels in divisions.items()
        }

    *measured, subgroups, described, comparisons = side_by_side(
        *measuring,
        divide,
        lambda: tuple(map(patients.describe, variables)),
        partial(compare, event, candidates, settings, ledger),
        rows=n,
        workers=1 if settings.suppresses else workers,
    )
    performance = {candidate.name: each for candidate, each in zip(candidates, measured, strict=True)}
    has_risk = any(candidate.is_risk for candidate in candidates)
    result = Validation(
        n=n,
        events=events,
        rate=proportion(events, n, settings.level),
        rows=patients.rows,
        eligible=patients.eligible,
        excluded=None if patients.rows is None else patients.rows - n,
        exclusions=patients.exclusions,
        lost_rate=patients.lost_rate,
        table=table_name(cohort.data),
        outcome=outcome,
        reversed_events=reversed_events(cohort, outcome),
        is_mortality=of_death,
        settings=settings,
        predictors=performance,
        subgroups=subgroups,
        cohort=described,
        comparisons=comparisons,
        treat_all=treat_all(event, decision_thresholds(settings), level=settings.level) if has_risk else (),
        sample_size=patients_needed(events / n, next(iter(performance.values())).auroc, has_risk=has_risk),
        synthetic=cohort.synthetic,
        reading=patients.reading,
        inputs=tuple(cohort.files),
    )
    if unit and units:
        result = by_unit(result, event, candidates, units, codes if patient else None)
        result = replace(result, unit=unit, units_lost=units_lost(cohort, unit))
    if patient:
        result = by_patient(result, event, candidates, codes)
    return replace(result, warnings=tuple(cautions(result, candidates)))


def _distinct(given: _Item | Iterable[_Item] | None) -> tuple[_Item, ...]:
    return tuple(dict.fromkeys(several(given)))


def _check_count(predictors: int) -> None:
    if not predictors:
        raise InputError(
            "validate.no_predictor",
            "Name something to validate, with {kinds}. `periop models` lists the published models.",
            kinds=_KINDS,
        )
    if predictors > MOST_PREDICTORS:
        raise InputError(
            "validate.too_many_predictors",
            "At most {most} predictors can be compared, not {predictors:,}.",
            most=MOST_PREDICTORS,
            predictors=predictors,
        )
