"""``periop develop``: a table in; a new model, with an honest estimate of its performance, out."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from inspect import getdoc
from typing import Any

from periop.cohort.imputation.plan import ImputationOptions, ImputationPlan
from periop.cohort.load import load_cohort
from periop.cohort.units import without_unknown_unit
from periop.development import cautions
from periop.development.design.candidates import Candidates
from periop.development.design.description import characteristics
from periop.development.design.hierarchies import CodeSystem, code_files
from periop.development.export import model_file as saving
from periop.development.export.saving import check_model_file, model_name
from periop.development.imputation.complete_cases import beside_complete_cases
from periop.development.imputation.developing import ImputedDevelopment, with_fewer_resamples
from periop.development.imputation.elsewhere import GivenDraws
from periop.development.methods.boosting import compare_with_boosting
from periop.development.methods.logistic.points import check_points_file, save_points
from periop.development.methods.registry import KINDS, METHODS, method_called, owners_of
from periop.development.resampling.scheme import FittingOptions, Progress, split_options
from periop.development.results import Development
from periop.development.run import FittingRun, predictor_uses
from periop.development.units import (
    across_units,
    check_unit,
    default_validation,
    has_random_intercept,
    units_to_leave_out,
)
from periop.errors import InputError
from periop.messages import Message, Setting
from periop.options import check_between, several, spelled_out
from periop.parallel.blas import one_blas_thread
from periop.stats.estimate import check_level
from periop.tables.options import TableSource
from periop.tables.writing.files import FilePath
from periop.validation.naming import is_mortality
from periop.vocabulary.unknowns import UNKNOWN_PREDICTORS


@spelled_out(*KINDS, FittingOptions, ImputationOptions)
@beside_complete_cases
@one_blas_thread()
def develop(
    table: TableSource,
    outcome: str,
    predictors: str | Sequence[str],
    *,
    method: str = "logistic",
    out: FilePath | None = None,
    points: FilePath | None = None,
    name: str | None = None,
    label: str | None = None,
    horizon: int | None = None,
    event: object = None,
    where: str | Sequence[str] = (),
    categorical: str | Sequence[str] = (),
    codes: Mapping[str, CodeSystem] | None = None,
    max_missing: float | None = None,
    complete_cases: bool = False,
    unit: str | None = None,
    boosting: bool = False,
    level: float = 0.95,
    progress: Progress | None = None,
    **options: Any,
) -> Development:
    """Fit a ``logistic`` model, a ``tree`` or a ``gam`` to every usable row, and validate the whole procedure.

    ``outcome`` and ``predictors`` name columns of ``table``, which is a file or a data frame. The model is
    ``result.model``, and is written to ``out`` if that is given. A logistic model's score of whole points is
    ``result.points.model``, and is written to ``points``. ``result.corrected`` is the performance to expect
    on new patients: by the bootstrap for a logistic model and by cross-validation for the others, unless
    ``validation`` says otherwise. A keyword that is None takes its method's default, given below.

    With ``unit``, the column of hospitals, each is also left out in turn: see ``result.units`` and ``result.pooled``.
    With ``boosting``, ``result.boosting`` compares the model with gradient boosting on the same folds.
    With ``impute``, missing answers are imputed that many times, and again inside every resample.
    """
    plan = ImputationPlan.taken_from(options, complete_cases=complete_cases)
    chosen = method_called(method, options)
    shared = {key: value for key, value in options.items() if not owners_of(key)}
    scheme, structure, reading = split_options(shared, default_validation(chosen), chosen.unit)
    candidates = Candidates(
        several(predictors),
        several(categorical),
        codes or {},
        complete_cases,
        max_missing,
        imputing=bool(plan.datasets),
    )
    check_level(level)
    check_between("max_missing", max_missing, 0.0, 1.0)
    check_between("horizon", horizon, 1, 36_500)
    if not candidates.names:
        raise InputError(
            "develop.no_predictors",
            "Name at least one predictor, as in {example}.",
            example=Setting("predictors", ["age"]),
            field="predictors",
        )
    check_unit(unit, chosen, list(candidates.names))
    name = model_name(name, out, method)

    columns = [*candidates.names, *structure.columns, *several(unit), *plan.columns]
    cohort = load_cohort(
        table,
        reading,
        outcome=outcome,
        event=event,
        columns=columns,
        identifiers=several(structure.patient),
        recurring=bool(plan.stacked_by),
        optional_columns=[UNKNOWN_PREDICTORS, *plan.optional_columns],
        where=where,
    )
    inputs = (*cohort.files, *code_files(candidates.codes))
    check_model_file(out, inputs)
    check_points_file(points, chosen, [*inputs, *filter(None, [out])])
    candidates.check(cohort, outcome)
    plan.refuse_unnoticed_stack(cohort)
    about_units: list[Message] = []
    if unit:
        cohort, _, about_units = without_unknown_unit(cohort, unit)
    cohort = structure.with_dates(cohort)
    given = GivenDraws.read(cohort, plan.stacked_by, candidates) if plan.stacked_by else None
    cohort, read, left_out = (
        (given.cohort, given.predictors, given.left_out) if given else candidates.read_some(cohort)
    )
    later, test_from = structure.split_in_time(cohort, scheme.test_share)
    units = units_to_leave_out(cohort, unit) if unit else None
    data = structure.arrange(
        cohort, read, later, units.codes if units and has_random_intercept(chosen) else None
    )
    doubts = cautions.doubtful_predictors(data, data.predictors, least=vars(chosen).get("min_records", 0))
    said = cautions.say_now([*cautions.too_few_events(chosen, data), *doubts])

    if plan and "resamples" not in options:
        scheme = with_fewer_resamples(scheme, data)
    run = FittingRun(chosen, cohort, data, scheme, level, test_from, progress)
    imputed = ImputedDevelopment.of(run, outcome, read, plan, given, several(unit)) if plan else None
    fit = imputed.fit if imputed else chosen.fit(data, scheme.seed)
    run = replace(run, data=imputed.data) if imputed else run
    described = {"name": "outcome", "label": label or outcome, "horizon_days": horizon}
    model = saving.model_of(
        fit,
        run.data,
        {**described, "mortality": is_mortality(cohort, outcome)},
        name=name,
        title=f"{chosen.title} for {label or f'“{outcome}”'}",
        population=saving.population(data, several(where)),
    )
    make_result, reasons, remarks = METHODS[method].summarise(fit, run)
    if imputed:
        model, run = imputed.rule.written_into(model), replace(run, method=imputed.procedure)
    if not fit.preprocessors:
        sentence = "No predictor was of any use, so the model gives every patient the same risk."
        remarks.append(Message("develop.nothing_useful", sentence))
    finished = run.finish(imputed.rule if imputed else fit, model, method, vars(chosen))
    cautions.check_optimism_removed(chosen, scheme, finished["apparent"], finished["corrected"])
    result = make_result(
        **finished,
        boosting=compare_with_boosting(run, finished["held_out"]) if boosting else None,
        outcome=outcome,
        settings=vars(chosen),
        cohort=characteristics(data),
        predictors=predictor_uses(candidates.names, data.predictors, left_out | reasons),
        warnings=(*said, *about_units, *remarks),
        reading=cohort.reading,
        inputs=inputs,
    )
    if imputed:
        result = imputed.labelled(result)
    if unit and units:
        result = across_units(result, run, fit, unit, units)
    if out is not None:
        result.save(out)
    if points is not None:
        save_points(result, points)
    return result


develop.__doc__ = "\n\n".join([getdoc(develop) or "", *(f"{kind()}\n{getdoc(kind)}" for kind in KINDS)])
