"""``periop develop``: a table in; a new model, with an honest estimate of its performance, out."""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any

from periop.cohort.load import load_cohort
from periop.development import cautions
from periop.development.design.candidates import Candidates
from periop.development.design.hierarchies import CodeSystem, code_files
from periop.development.export import model_file as saving
from periop.development.export.saving import check_model_file, model_name
from periop.development.methods.base import Fit, Method
from periop.development.methods.gam.method import GamFit, GamMethod
from periop.development.methods.gam.summary import gam_terms
from periop.development.methods.logistic import summary as logistic_summary
from periop.development.methods.logistic.method import LogisticMethod, RegressionFit
from periop.development.methods.tree.method import TreeFit, TreeMethod
from periop.development.methods.tree.summary import summarise_tree
from periop.development.resampling.validation import Progress
from periop.development.results import Development
from periop.development.run import FittingOptions, FittingRun, predictor_uses, split_options
from periop.errors import InputError, listed
from periop.messages import flag
from periop.options import check_between, check_choice, check_keywords, several
from periop.parallel.blas import one_blas_thread
from periop.stats.estimate import check_level
from periop.tables.options import TableSource
from periop.tables.writing.files import FilePath
from periop.validation.naming import is_mortality

_METHODS: dict[str, type[LogisticMethod | TreeMethod | GamMethod]] = {
    method.name: method for method in (LogisticMethod, TreeMethod, GamMethod)
}
_TITLES = {"logistic": "Logistic model", "tree": "Classification tree", "gam": "Generalised additive model"}
_SLOW_RESAMPLES = 200


@one_blas_thread()
def develop(
    table: TableSource,
    outcome: str,
    predictors: str | Sequence[str],
    *,
    method: str = "logistic",
    out: FilePath | None = None,
    name: str | None = None,
    label: str | None = None,
    horizon: int | None = None,
    event: object = None,
    where: str | Sequence[str] = (),
    categorical: str | Sequence[str] = (),
    codes: Mapping[str, CodeSystem] | None = None,
    max_missing: float | None = None,
    complete_cases: bool = False,
    tune_by: str | None = None,
    level: float = 0.95,
    progress: Progress | None = None,
    **options: Any,
) -> Development:
    """Fit a ``logistic`` model, a ``tree`` or a ``gam`` to every usable row, and validate the whole procedure.

    ``options`` are the fields of `LogisticMethod`, `TreeMethod` or `GamMethod`, and those of `FittingOptions`.
    A logistic model is validated by the bootstrap unless they say otherwise, and the others by cross-validation.
    The model is ``result.model``, and is written to ``out`` if that is given.
    """
    shared = {key: options.pop(key) for key in FittingOptions.__annotations__ if key in options}
    chosen = method_called(method, options)
    if method == "logistic":
        scheme, structure, reading = split_options(shared, "bootstrap", tune_by)
    else:
        scheme, structure, reading = split_options(shared, "cv", tune_by, _SLOW_RESAMPLES)
    candidates = Candidates(
        several(predictors), several(categorical), codes or {}, complete_cases, max_missing
    )
    _check(method, candidates, tune_by, horizon, level)
    name = model_name(name, out, method)

    columns = [*candidates.names, *structure.columns]
    cohort = load_cohort(
        table,
        reading,
        outcome=outcome,
        event=event,
        columns=columns,
        identifiers=several(structure.patient),
        where=where,
    )
    inputs = (*cohort.files, *code_files(candidates.codes))
    check_model_file(out, inputs)
    candidates.check(cohort, outcome)
    cohort, read, left_out = candidates.read_some(structure.with_dates(cohort))
    later, test_from = structure.split_in_time(cohort, scheme.test_share)
    data = structure.arrange(cohort, read, later)
    said = cautions.say_now(
        [*cautions.too_few_events(chosen, data), *cautions.doubtful_predictors(data, data.predictors)]
    )

    run = FittingRun(chosen, cohort, data, scheme, level, test_from, progress)
    fit = chosen.fit(data, scheme.seed)
    described = {"name": "outcome", "label": label or outcome, "horizon_days": horizon}
    model = saving.model_of(
        fit,
        data,
        {**described, "mortality": is_mortality(cohort, outcome)},
        name=name,
        title=f"{_TITLES[method]} for {label or f'“{outcome}”'}",
        population=saving.population(data, several(where)),
    )
    summary, reasons, remarks = _summary(fit, run, tune_by)
    if not fit.preprocessors:
        remarks.append("No predictor was of any use, so the model gives every patient the same risk.")
    result = Development(
        **run.finish(fit, model, method, vars(chosen)),
        **{"coefficients": {}, "firth": False, **summary},
        outcome=outcome,
        settings=vars(chosen),
        predictors=predictor_uses(candidates.names, data.predictors, left_out | reasons),
        warnings=(*said, *remarks),
        reading=cohort.reading,
        inputs=inputs,
    )
    if out is not None:
        result.save(out)
    return result


def method_called(name: str, options: Mapping[str, Any]) -> Method:
    """The method of this name with these settings. A setting of None is left at its default."""
    check_choice("method", name, _METHODS)
    settings = {method: {each.name for each in fields(kind)} for method, kind in _METHODS.items()}
    check_keywords(options, set(FittingOptions.__annotations__).union(*settings.values()))
    given = {option: value for option, value in options.items() if value is not None}
    for option in given:
        if option not in settings[name]:
            owners = " or ".join(method for method, own in settings.items() if option in own)
            raise InputError(f"{flag(option)} belongs to --method {owners}, not {name}.", field=option)
    return _METHODS[name](**given)


def _check(
    method: str, candidates: Candidates, tune_by: str | None, horizon: int | None, level: float
) -> None:
    check_level(level)
    check_between("max_missing", candidates.max_missing, 0.0, 1.0)
    check_between("horizon", horizon, 1, 36_500)
    if not candidates.names:
        raise InputError("Name at least one predictor, as in --predictor age.", field="predictors")
    if tune_by and method != "tree":
        raise InputError(f"--tune-by belongs to --method tree, not {method}.", field="tune_by")


def _summary(
    fit: Fit, run: FittingRun, tune_by: str | None
) -> tuple[dict[str, Any], dict[str, str], list[str]]:
    """The result's fields that belong to this method, why predictors were left out, and any warnings."""
    used = {reading.question.name for reading in fit.preprocessors}
    unused = [name for name in run.data.predictors if name not in used]
    if isinstance(fit, RegressionFit):
        summary = {
            "coefficients": logistic_summary.coefficients(fit, run.level),
            "firth": fit.selection.firth,
            "univariable": logistic_summary.univariable(fit.design, run.level),
            "eliminated": fit.selection.eliminated,
        }
        return summary, logistic_summary.left_out(fit), list(logistic_summary.remarks(fit))
    if isinstance(fit, GamFit):
        reasons = dict.fromkeys(unused, "all its levels are too rare to encode")
        reasons |= {
            name: f"collinear (variance inflation {min(vif, 1e9):,.0f})" for name, vif in fit.inflated.items()
        }
        remarks = (
            [f"Left out as collinear with other predictors: {listed(fit.inflated)}."] if fit.inflated else []
        )
        if fit.obstacle:
            remarks.append(
                f"The fit was shrunk after all, since it has no finite estimate for {listed(fit.obstacle, 10)}."
            )
        return {"terms": gam_terms(fit, run.data, run.level)}, reasons, remarks
    assert isinstance(fit, TreeFit)
    assert isinstance(run.method, TreeMethod)
    tree = summarise_tree(fit, run.method, run.data, run.scheme, run.level, tune_by)
    return {"tree": tree}, dict.fromkeys(unused, "no split uses it"), []
