"""One validation from several imputed data sets, with that of the complete cases beside it."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from periop.cohort.imputation.imputer import Imputer, auxiliary_columns
from periop.cohort.imputation.plan import ImputationPlan
from periop.cohort.imputation.predictions import IncompletePredictions
from periop.cohort.imputation.stacked import StackedCohorts
from periop.cohort.imputation.summary import Imputation
from periop.cohort.load import Cohort
from periop.errors import PeriopError
from periop.parallel.tasks import EVERY_CORE, Workers, in_parallel
from periop.stats.estimate import Estimate
from periop.stats.imputation.pooling import ImputationPooling
from periop.stats.performance.record import MEASURES, Performance
from periop.validation.candidates import candidates_in, with_every_ranking
from periop.validation.cautions import cautions
from periop.validation.result import WITHHELD, CompleteCases, Validation
from periop.validation.settings import ValidationSettings

Analysis = Callable[[Cohort], Validation]


def validate_imputed(
    analyse: Analysis,
    cohort: Cohort,
    outcome: str,
    plan: ImputationPlan,
    settings: ValidationSettings,
    workers: Workers,
    *,
    by: Sequence[str] = (),
    units: Sequence[str] = (),
) -> Validation:
    """The columns of subgroups (``by``) and ``units`` are in the imputation model, and stay as recorded."""
    original: Cohort | None = cohort
    if plan.datasets:
        incomplete = IncompletePredictions(cohort, assume_normal=settings.assume_normal)
        kept = incomplete.cohort
        imputer = Imputer(
            kept, incomplete.columns, auxiliary_columns(kept, outcome, plan, by, units), plan.iterations
        )
        drawn = imputer.datasets(plan.datasets, settings.seed, workers)
        summary = Imputation.of(imputer, drawn, kept.outcome[kept.included])

        def completed(number: int) -> Cohort:
            return incomplete.completed(drawn[number].values)
    else:
        assert plan.stacked_by
        stacked = StackedCohorts.of(cohort, plan.stacked_by)
        summary = Imputation(datasets=len(stacked.completed), stacked_by=plan.stacked_by)
        original = stacked.original

        def completed(number: int) -> Cohort:
            return stacked.completed[number]

    # Analyses share the table, and what is noted as it is read, so they stay on this machine.
    local = workers if isinstance(workers, int) else EVERY_CORE
    results = [analyse(completed(0))]
    results += in_parallel(lambda number: analyse(completed(number)), range(1, summary.datasets), local)
    pooled = ImputationPooling(settings.level, max(results[0].n - 1, 1), settings.suppresses)(results)
    summary = summary.with_costs(
        {
            (predictor.label, measure): [getattr(each.predictors[name], measure) for each in results]
            for name, predictor in pooled.predictors.items()
            for measure in MEASURES
        }
    )
    candidates = candidates_in(with_every_ranking(completed(0)), settings)
    return replace(
        pooled,
        imputation=summary.without_counts() if settings.suppresses else summary,
        complete_case=_complete_cases(analyse, original) if original else None,
        warnings=(*cautions(pooled, candidates), *summary.cautions()),
    )


def _complete_cases(analyse: Analysis, cohort: Cohort) -> Validation | CompleteCases | None:
    try:
        result = analyse(cohort)
    except PeriopError:  # there are none, or too few to share
        return None
    if not result.settings.suppresses:
        return result
    return CompleteCases(
        {
            name: Performance(**{measure: _bare(getattr(each, measure)) for measure in MEASURES})
            for name, each in result.predictors.items()
        }
    )


def _bare(value: Estimate) -> Estimate:
    """Rounded and with no interval, from which the number of events could be worked out."""
    return (
        value
        if value.estimate is None
        else Estimate(float(f"{value.estimate:.3g}"), note=f"interval {WITHHELD}")
    )
