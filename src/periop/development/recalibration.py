"""``periop recalibrate``: an existing model made to fit local patients, or extended with further predictors."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, get_args

import numpy as np

from periop.arrays import FloatArray, narrowed
from periop.cohort import predictions as judged
from periop.cohort.imputation.plan import ImputationOptions, ImputationPlan
from periop.cohort.load import Cohort, load_cohort
from periop.development import cautions
from periop.development.design.candidates import Candidates
from periop.development.design.columns import from_answers
from periop.development.design.dataset import Dataset, Number, Predictor
from periop.development.export.saving import check_model_file, model_name
from periop.development.imputation.complete_cases import beside_complete_cases
from periop.development.imputation.updating import CompletedCohorts, pooled_fields, pooled_update
from periop.development.methods.base import Fit, Method
from periop.development.methods.logistic import summary as logistic_summary
from periop.development.methods.logistic.method import LogisticMethod, RegressionFit
from periop.development.methods.update import supplied
from periop.development.methods.update.coefficients import FreeCoefficient, free_coefficients, ladders_of
from periop.development.methods.update.method import LOG_ODDS, UPDATES, UpdateFit, UpdateMethod
from periop.development.methods.update.updated_model import (
    Scale,
    UpdatedFormula,
    extended,
    new_model,
    updated,
)
from periop.development.resampling.columns import in_table_order
from periop.development.resampling.scheme import FittingOptions, Progress, Scheme, split_options
from periop.development.results import Recalibration
from periop.development.run import FittingRun, predictor_uses
from periop.errors import InputError, TableError, listed
from periop.link import expit
from periop.messages import Message, Setting
from periop.models.catalogue import ModelSource, Target, choose
from periop.models.formulas import Logistic
from periop.models.model import Model
from periop.models.ranges import Ranges, on_scale
from periop.models.screening import screen_all
from periop.options import check_choice, several, spelled_out
from periop.parallel.blas import one_blas_thread
from periop.scoring.whole import by_batch
from periop.stats.estimate import Estimate, check_level
from periop.stats.imputation.pooling import ImputationPooling
from periop.stats.performance.clustering import allowing_for, auroc_influence
from periop.stats.performance.discrimination import delong_test
from periop.stats.performance.record import PerformanceWithCurve
from periop.tables.options import TableSource
from periop.tables.writing.files import FilePath
from periop.validation.naming import is_mortality, predictor_label
from periop.vocabulary.inputs import NumberInput
from periop.vocabulary.spelling import name_key
from periop.vocabulary.unknowns import UNKNOWN_PREDICTORS


@spelled_out(FittingOptions, ImputationOptions)
@beside_complete_cases
@one_blas_thread()
def recalibrate(
    table: TableSource,
    outcome: str,
    model: ModelSource | None = None,
    *,
    risk: judged.Sources = None,
    risk_percent: judged.Sources = None,
    name: str | None = None,
    out: FilePath | None = None,
    method: str = "auto",
    add: str | Sequence[str] = (),
    scale: Scale = "logit",
    categorical: str | Sequence[str] = (),
    complete_cases: bool = False,
    label: str | None = None,
    event: object = None,
    where: str | Sequence[str] = (),
    assume_normal: bool = False,
    procedures: FilePath | None = None,
    level: float = 0.95,
    progress: Progress | None = None,
    **options: Any,
) -> Recalibration:
    """Give ``model`` a new ``intercept``, a new ``slope`` too, or a ``refit`` of all its coefficients.

    ``auto`` takes the simplest that a closed likelihood-ratio test supports, which may be no change. With ``add``
    the model's risk, on the given ``scale``, is fitted together with those columns. The new model is
    ``result.model``, and is written to ``out`` if that is given.

    In place of a model, ``risk`` or ``risk_percent`` gives another program's predictions: a column, a value for each
    row, or a fitted classifier. The new model then takes that risk as its input.

    With ``impute``, missing answers are imputed that many times, and the update and its performance are pooled.
    """
    source, added = _source(model, risk, risk_percent), several(add)
    known = source.source if source.kind == "model" else None
    plan = ImputationPlan.taken_from(options, complete_cases=complete_cases)
    scheme, structure, reading = split_options(options, Scheme("bootstrap"))
    name = model_name(name, out, known.model.name[:58] if known else "risk")
    _check_options(method, added, scale, level)
    formula = known.outcome.formula if known else None
    # A risk that accumulates over horizons is no sum of terms, so a refit has nothing to change.
    terms = formula.terms if isinstance(formula, Logistic) and not formula.after else ()
    parts = list(free_coefficients(terms))
    if method == "refit" and not parts:
        raise InputError(
            "recalibrate.no_coefficients",
            "{base} has no coefficients to refit.",
            "Use {option}, or develop a new model.",
            base=known.name if known else "Another program's risk",
            option=Setting("method", "slope"),
        )
    cohort = load_cohort(
        table,
        reading,
        outcome=outcome,
        event=event,
        predictors=[source],
        columns=[
            *(column for column in added if not (known and known.model.input_called(column))),
            *structure.columns,
            *plan.columns,
        ],
        identifiers=several(structure.patient),
        recurring=bool(plan.stacked_by),
        optional_columns=[UNKNOWN_PREDICTORS, *plan.optional_columns],
        where=where,
        assume_normal=assume_normal,
        procedures=procedures,
    )
    check_model_file(out, cohort.files)
    plan.refuse_unnoticed_stack(cohort)
    candidates = Candidates(
        added, several(categorical), complete_cases=complete_cases, imputing=bool(plan.datasets)
    )
    own = {each: known.model.input_called(each) if known else None for each in added}
    new = replace(candidates, names=[each for each in added if not own[each]])
    inputs_added = [*dict.fromkeys(filter(None, own.values()))]
    new.check(cohort, outcome)
    versions = CompletedCohorts.of(
        cohort, outcome, plan, new, scheme, structure, inputs_added=inputs_added, assume_normal=assume_normal
    )
    rounded = [] if known else list(supplied.certainties(versions.cohorts[0]))
    ladders = list(ladders_of(terms, known.model)) if known else []
    update = UpdateMethod(None if method == "auto" else method, ladders)
    runs, left_out = [], dict[str, str]()
    for number, (cohort, imputed) in enumerate(zip(versions.cohorts, versions.additions, strict=True)):
        cohort, base = (cohort, known) if known else supplied.as_model(cohort)
        _check_base(base, name, added)
        if added:
            cohort, predictors, left_out = _additions(cohort, base, inputs_added, new, imputed, scale)
        else:
            predictors = _parts(cohort, base, parts if method in ("auto", "refit") else [], assume_normal)
        later, test_from = structure.split_in_time(cohort, scheme.test_share)
        if cautions.has_seen_them_all(cohort):
            scheme = replace(scheme, kind="none")
        data, share = structure.arrange(cohort, predictors, later), versions.share_of(scheme, number)
        chosen: Method = LogisticMethod() if added else update
        del predictors
        runs.append(
            FittingRun(
                chosen, cohort, data, share, level, test_from, progress, assume_normal, source.name is None
            )
        )
    cohort, data = runs[0].cohort, runs[0].data
    additions = list(data.predictors)[1:] if added else []
    said = cautions.say_now(
        [
            *rounded,
            *cautions.already_fitted(cohort, base.name),
            *cautions.too_few_events(chosen, data),
            *cautions.doubtful_predictors(data, additions),
        ]
    )

    ends = on_scale(np.quantile(_old_risk(runs[0]), [0, 1]), "logit")
    grid = expit(np.linspace(ends[0], ends[1], 120))

    def changes_of(fit: Fit) -> UpdatedFormula:
        if isinstance(fit, RegressionFit):
            return extended(fit, base, data, scale, grid, level)
        assert isinstance(fit, UpdateFit)
        return updated(fit, base, parts, grid, level)

    pool = ImputationPooling(level, max(len(data) - len(data.predictors) - 1, 1))
    fit, fits = pooled_update(chosen, [run.data for run in runs], scheme.seed, level)
    changes, separately = changes_of(fit), [changes_of(each).result_fields for each in fits]
    # The closed test is the stack's, since it made the choice.
    for part in ("coefficients", "tests")[: 1 + bool(added)] if fits else ():
        changes.result_fields[part] = pool([each[part] for each in separately])
    left_out |= logistic_summary.left_out(fit) if isinstance(fit, RegressionFit) else {}
    made = new_model(base, name, label, outcome, changes, mortality=is_mortality(cohort, outcome))
    made = versions.asking_for_additions(made)
    finished = [_finished(run, fit, made, changes.kind, base) for run in runs]
    shared, summary = pooled_fields(finished, scheme, pool), versions.summarised(finished)
    if shared["auroc_gain"].is_below(0):
        changes.remarks.append(
            Message(
                "recalibrate.ranks_worse",
                "The new model ranks patients less well than {base} does.",
                *["The per cent scale may suit it badly: try {option}."] * (scale == "percent"),
                base=base.name,
                option=Setting("scale", "logit"),
            )
        )
    result = Recalibration(
        **shared,
        **changes.result_fields,
        outcome=outcome,
        base=base.name,
        base_label=predictor_label(cohort.predictions[0]),
        chosen_by_test=method == "auto" and not added,
        scale=scale,
        imputation=summary,
        predictors=predictor_uses([*dict.fromkeys([*additions, *left_out])], data.predictors, left_out),
        warnings=(*said, *changes.remarks, *(summary.cautions() if summary else ())),
        reading=cohort.reading,
        inputs=tuple(cohort.files),
    )
    if out is not None:
        result.save(out)
    return result


def _old_risk(run: FittingRun) -> FloatArray:
    return run.cohort.predictions[0].values[run.cohort.included][run.data.rows]


def _finished(run: FittingRun, fit: Fit, made: Model, kind: str, base: Target) -> dict[str, Any]:
    shared = run.finish(fit, made, kind, {"base": base.name})
    before = PerformanceWithCurve.of(run.data.outcome, _old_risk(run), run.level)
    return shared | {"before": before, "auroc_gain": _gain(run.cohort, run.data, shared, run.level)}


def _source(
    model: ModelSource | None, risk: judged.Sources, risk_percent: judged.Sources
) -> judged.Predictor:
    """The one thing to update. A model comes back as a `Target`."""
    found = judged.gather_predictors(model=model, risk=risk, risk_percent=risk_percent)
    if len(found) != 1:
        raise InputError(
            "recalibrate.one_source",
            "Say what to update, with just one of {options}.",
            options=[Setting("model"), Setting("risk"), Setting("risk_percent")],
            field="model",
        )
    return replace(found[0], source=choose(found[0].source)) if found[0].kind == "model" else found[0]


def _check_options(method: str, added: list[str], scale: str, level: float) -> None:
    check_level(level)
    check_choice("method", method, ("auto", *UPDATES[1:]))
    check_choice("scale", scale, get_args(Scale))
    if added and method not in ("auto", "slope"):
        raise InputError(
            "recalibrate.add_with_method",
            "{option} fits a new intercept and slope too, so it cannot go with {other}.",
            option=Setting("add"),
            other=Setting("method", method),
        )
    if scale == "percent" and not added:
        raise InputError(
            "recalibrate.scale_alone",
            "{option} says how the risk enters beside added columns, so it needs {other}.",
            option=Setting("scale"),
            other=Setting("add"),
        )


def _check_base(base: Target, name: str, added: list[str]) -> None:
    if name_key(name) == name_key(base.model.name):
        raise InputError(
            "recalibrate.same_name",
            'The new model needs a name of its own, not "{name}".',
            name=name,
            field="name",
        )
    if base.name in added:
        raise InputError(
            "recalibrate.column_named_as_model",
            'A column called "{column}" cannot be added to a model of the same name.',
            column=base.name,
        )


def _number(name: str, values: FloatArray, cohort: Cohort) -> Number:
    return Number(NumberInput(name=name, label=name), values[cohort.included])


def _parts(
    cohort: Cohort, base: Target, parts: list[FreeCoefficient], assume_normal: bool
) -> list[Predictor]:
    """The base model's log odds, and what each of its coefficients multiplies. `Dataset.number` widens those."""
    (prediction,) = cohort.predictions
    predictors: list[Predictor] = [_number(LOG_ODDS, on_scale(prediction.values, "logit"), cohort)]
    if parts:
        batches = []
        for responses in by_batch(prediction.responses):
            screened = screen_all(base.model, base.outcome.name, responses, assume_normal)
            ranges = Ranges(base.model, screened.answers)
            batches.append([narrowed(ranges.term(part.unit).low) for part in parts])
        columns = map(np.concatenate, zip(*batches, strict=True))
        predictors += [_number(f"part {i}", column, cohort) for i, column in enumerate(columns)]
    return predictors


def _additions(
    cohort: Cohort,
    base: Target,
    own: Sequence[str],
    new: Candidates,
    imputed: Mapping[str, Predictor],
    scale: Scale,
) -> tuple[Cohort, list[Predictor], dict[str, str]]:
    """The base model's risk and the added columns. One that the model already asks for is read as it reads it."""
    (prediction,) = cohort.predictions
    shared = []
    for name in own:
        predictor, unsure = from_answers(base.model.questions[name], prediction.responses[name])
        cohort = cohort.without(unsure, f"{name} missing or ambiguous")
        shared.append(predictor)
    cohort, read, left_out = new.read(cohort)
    read = [imputed.get(each.question.name, each) for each in read]
    read += [replace(each, values=each.values[cohort.included]) for each in shared]  # type: ignore[arg-type]
    if not read:
        raise TableError(
            "recalibrate.nothing_to_add",
            "Nothing can be added: {reasons}.",
            reasons=listed(f"{name} is {why}" for name, why in left_out.items()),
        )
    return cohort, [_number(base.name, on_scale(prediction.values, scale), cohort), *read], left_out


def _gain(cohort: Cohort, data: Dataset, shared: dict[str, Any], level: float) -> Estimate:
    """The AUROC gained over the base model: on held-out patients, or less the bootstrap's optimism."""
    apparent, corrected = shared["apparent"].auroc, shared["corrected"].auroc
    if corrected.estimate is None:
        return Estimate(None, note=corrected.note)
    risk = shared["risk"] if shared["held_out"] is None else shared["held_out"]
    rows = ~np.isnan(risk)
    event, old, new = cohort.outcome[rows], cohort.predictions[0].values[rows], risk[rows]
    gain = delong_test(event, old, new, level=level)
    if data.is_clustered:
        patients = in_table_order(data.clusters.astype(np.float64), data, cohort)[rows].astype(np.intp)
        gain = allowing_for(gain, auroc_influence(event, new) - auroc_influence(event, old), patients)
    if gain.low == gain.high == 0:
        return Estimate(0.0, 0.0, 0.0, gain.note)
    return gain.shifted(corrected.estimate - apparent.estimate if shared["held_out"] is None else 0, (-1, 1))
