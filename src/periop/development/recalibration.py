"""``periop recalibrate``: an existing model made to fit local patients, or extended with further predictors."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Unpack, get_args

import numpy as np

from periop.arrays import FloatArray
from periop.cohort import predictions as judged
from periop.cohort.load import Cohort, load_cohort
from periop.development import cautions
from periop.development.design.candidates import Candidates
from periop.development.design.columns import from_answers
from periop.development.design.dataset import Number, Predictor
from periop.development.export.saving import check_model_file, model_name
from periop.development.methods.base import Method
from periop.development.methods.logistic import summary as logistic_summary
from periop.development.methods.logistic.method import LogisticMethod, RegressionFit
from periop.development.methods.update.coefficients import FreeCoefficient, free_coefficients
from periop.development.methods.update.method import LOG_ODDS, UPDATES, UpdateFit, UpdateMethod
from periop.development.methods.update.updated_model import Scale, extended, new_model, updated
from periop.development.resampling.scheme import FittingOptions, Progress, Scheme, split_options
from periop.development.results import Recalibration
from periop.development.run import FittingRun, predictor_uses
from periop.errors import InputError, TableError, listed
from periop.link import expit
from periop.messages import Message, Setting
from periop.models.catalogue import ModelSource, Target, choose
from periop.models.formulas import Logistic
from periop.models.ranges import Ranges, on_scale
from periop.models.screening import Filling, screen_all
from periop.options import check_choice, several, spelled_out
from periop.parallel.blas import one_blas_thread
from periop.stats.estimate import Estimate, check_level
from periop.stats.performance.discrimination import delong_test
from periop.stats.performance.record import PerformanceWithCurve
from periop.tables.options import TableSource
from periop.tables.writing.files import FilePath
from periop.validation.naming import is_mortality, predictor_label
from periop.vocabulary.inputs import NumberInput
from periop.vocabulary.spelling import name_key
from periop.vocabulary.unknowns import UNKNOWN_PREDICTORS


@spelled_out(FittingOptions)
@one_blas_thread()
def recalibrate(
    table: TableSource,
    outcome: str,
    model: ModelSource,
    *,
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
    **options: Unpack[FittingOptions],
) -> Recalibration:
    """Give ``model`` a new ``intercept``, a new ``slope`` too, or a ``refit`` of all its coefficients.

    ``auto`` takes the simplest that a closed likelihood-ratio test supports, which may be no change. With ``add``
    the model's risk, on the given ``scale``, is fitted together with those columns. The new model is
    ``result.model``, and is written to ``out`` if that is given.
    """
    base, added = choose(model), several(add)
    scheme, structure, reading = split_options(options, Scheme("bootstrap"))
    name = model_name(name, out, base.model.name[:58])
    _check(base, name, method, added, scale, level)
    cohort = load_cohort(
        table,
        reading,
        outcome=outcome,
        event=event,
        predictors=[judged.Predictor("model", base)],
        columns=[*(column for column in added if not base.model.input_called(column)), *structure.columns],
        identifiers=several(structure.patient),
        optional_columns=[UNKNOWN_PREDICTORS],
        where=where,
        assume_normal=assume_normal,
        procedures=procedures,
    ).with_every_prediction()
    check_model_file(out, cohort.files)
    cohort, left_out = structure.with_dates(cohort), dict[str, str]()
    parts = _coefficients_of(base)
    chosen: Method
    if added:
        candidates = Candidates(added, several(categorical), complete_cases=complete_cases)
        cohort, predictors, left_out = _additions(cohort, base, outcome, candidates, scale)
        chosen = LogisticMethod()
    else:
        predictors = _parts(cohort, base, parts if method in ("auto", "refit") else [], assume_normal)
        chosen = UpdateMethod(None if method == "auto" else method)
    later, test_from = structure.split_in_time(cohort, scheme.test_share)
    data = structure.arrange(cohort, predictors, later)
    additions = list(data.predictors)[1:] if added else []
    said = cautions.say_now(
        [
            *cautions.already_fitted(cohort, base.name),
            *cautions.too_few_events(chosen, data),
            *cautions.doubtful_predictors(data, additions),
        ]
    )

    if cautions.has_seen_them_all(cohort):
        scheme = replace(scheme, kind="none")
    old_risk = cohort.predictions[0].values[cohort.included][data.rows]
    ends = on_scale(np.array([old_risk.min(), old_risk.max()]), "logit")
    grid = expit(np.linspace(ends[0], ends[1], 120))
    fit = chosen.fit(data, scheme.seed)
    if isinstance(fit, RegressionFit):
        changes = extended(fit, base, data, scale, grid, level)
        left_out |= logistic_summary.left_out(fit)
    else:
        assert isinstance(fit, UpdateFit)
        changes = updated(fit, base, parts, grid, level)
    made = new_model(base, name, label, outcome, changes, mortality=is_mortality(cohort, outcome))
    run = FittingRun(chosen, cohort, data, scheme, level, test_from, progress, assume_normal)
    shared = run.finish(fit, made, changes.kind, {"base": base.name})
    if (gain := _gain(cohort, shared, level)).is_below(0):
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
        before=PerformanceWithCurve.of(data.outcome, old_risk, level),
        auroc_gain=gain,
        predictors=predictor_uses([*dict.fromkeys([*additions, *left_out])], data.predictors, left_out),
        warnings=(*said, *changes.remarks),
        reading=cohort.reading,
        inputs=tuple(cohort.files),
    )
    if out is not None:
        result.save(out)
    return result


def _check(base: Target, name: str, method: str, added: list[str], scale: str, level: float) -> None:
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
    if method == "refit" and not _coefficients_of(base):
        raise InputError(
            "recalibrate.no_coefficients",
            "{base} has no coefficients to refit.",
            "Use {option}, or develop a new model.",
            base=base.name,
            option=Setting("method", "slope"),
        )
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
    """The base model's log odds, and what each of its coefficients multiplies."""
    (prediction,) = cohort.predictions
    predictors: list[Predictor] = [_number(LOG_ODDS, on_scale(prediction.values, "logit"), cohort)]
    if parts:
        screened = screen_all(base.model, base.outcome.name, prediction.responses, Filling(assume_normal))
        ranges = Ranges(base.model, screened.answers)
        predictors += [
            _number(f"part {i}", ranges.term(part.unit).low, cohort) for i, part in enumerate(parts)
        ]
    return predictors


def _additions(
    cohort: Cohort, base: Target, outcome: str, candidates: Candidates, scale: Scale
) -> tuple[Cohort, list[Predictor], dict[str, str]]:
    """The base model's risk and the added columns. One that the model already asks for is read as it reads it."""
    (prediction,) = cohort.predictions
    own = {name: base.model.input_called(name) for name in candidates.names}
    shared = []
    for name in dict.fromkeys(filter(None, own.values())):
        predictor, unsure = from_answers(base.model.questions[name], prediction.responses[name])
        cohort = cohort.without(unsure, f"{name} missing or ambiguous")
        shared.append(predictor)
    new = replace(candidates, names=[name for name, known in own.items() if not known])
    new.check(cohort, outcome)
    cohort, read, left_out = new.read(cohort)
    read += [replace(each, values=each.values[cohort.included]) for each in shared]  # type: ignore[arg-type]
    if not read:
        raise TableError(
            "recalibrate.nothing_to_add",
            "Nothing can be added: {reasons}.",
            reasons=listed(f"{name} is {why}" for name, why in left_out.items()),
        )
    return cohort, [_number(base.name, on_scale(prediction.values, scale), cohort), *read], left_out


def _gain(cohort: Cohort, shared: dict[str, Any], level: float) -> Estimate:
    """The AUROC gained over the base model: on held-out patients, or less the bootstrap's optimism."""
    apparent, corrected = shared["apparent"].auroc, shared["corrected"].auroc
    if corrected.estimate is None:
        return Estimate(None, note=corrected.note)
    risk = shared["risk"] if shared["held_out"] is None else shared["held_out"]
    rows = ~np.isnan(risk)
    gain = delong_test(cohort.outcome[rows], cohort.predictions[0].values[rows], risk[rows], level=level)
    if gain.low == gain.high == 0:
        return Estimate(0.0, 0.0, 0.0, gain.note)
    return gain.shifted(corrected.estimate - apparent.estimate if shared["held_out"] is None else 0, (-1, 1))


def _coefficients_of(base: Target) -> list[FreeCoefficient]:
    """What a refit can change. A risk that accumulates over horizons is no sum of terms, and has nothing."""
    formula = base.outcome.formula
    return (
        list(free_coefficients(formula.terms)) if isinstance(formula, Logistic) and not formula.after else []
    )
