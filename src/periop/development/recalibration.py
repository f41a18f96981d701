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
from periop.development.design.dataset import Dataset, Number, Predictor
from periop.development.export.saving import check_model_file, model_name
from periop.development.methods.base import Method
from periop.development.methods.logistic import summary as logistic_summary
from periop.development.methods.logistic.method import LogisticMethod, RegressionFit
from periop.development.methods.update import supplied
from periop.development.methods.update.coefficients import FreeCoefficient, free_coefficients, ladders_of
from periop.development.methods.update.method import LOG_ODDS, UPDATES, UpdateFit, UpdateMethod
from periop.development.methods.update.updated_model import Scale, extended, new_model, updated
from periop.development.resampling.columns import in_table_order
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
from periop.stats.performance.clustering import allowing_for, auroc_influence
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
    **options: Unpack[FittingOptions],
) -> Recalibration:
    """Give ``model`` a new ``intercept``, a new ``slope`` too, or a ``refit`` of all its coefficients.

    ``auto`` takes the simplest that a closed likelihood-ratio test supports, which may be no change. With ``add``
    the model's risk, on the given ``scale``, is fitted together with those columns. The new model is
    ``result.model``, and is written to ``out`` if that is given.

    In place of a model, ``risk`` or ``risk_percent`` gives another program's predictions: a column, a value for each
    row, or a fitted classifier. The new model then takes that risk as its input.
    """
    source, added = _source(model, risk, risk_percent), several(add)
    known = source.source if source.kind == "model" else None
    scheme, structure, reading = split_options(options, Scheme("bootstrap"))
    name = model_name(name, out, known.model.name[:58] if known else "risk")
    _check_options(method, added, scale, level)
    parts = _coefficients_of(known) if known else []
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
        ],
        identifiers=several(structure.patient),
        optional_columns=[UNKNOWN_PREDICTORS],
        where=where,
        assume_normal=assume_normal,
        procedures=procedures,
    ).with_every_prediction()
    check_model_file(out, cohort.files)
    cohort, left_out = structure.with_dates(cohort), dict[str, str]()
    rounded = [] if known else list(supplied.certainties(cohort))
    cohort, base = (cohort, known) if known else supplied.as_model(cohort)
    ladders = list(ladders_of(base.outcome.formula.terms, base.model)) if parts else []
    _check_base(base, name, added)
    chosen: Method
    if added:
        candidates = Candidates(added, several(categorical), complete_cases=complete_cases)
        cohort, predictors, left_out = _additions(cohort, base, outcome, candidates, scale)
        chosen = LogisticMethod()
    else:
        predictors = _parts(cohort, base, parts if method in ("auto", "refit") else [], assume_normal)
        chosen = UpdateMethod(None if method == "auto" else method, ladders)
    later, test_from = structure.split_in_time(cohort, scheme.test_share)
    data = structure.arrange(cohort, predictors, later)
    additions = list(data.predictors)[1:] if added else []
    said = cautions.say_now(
        [
            *rounded,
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
    run = FittingRun(
        chosen, cohort, data, scheme, level, test_from, progress, assume_normal, source.name is None
    )
    shared = run.finish(fit, made, changes.kind, {"base": base.name})
    if (gain := _gain(cohort, data, shared, level)).is_below(0):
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
    own = {name: base.model.input_called(name) if prediction.target else None for name in candidates.names}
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


def _coefficients_of(base: Target) -> list[FreeCoefficient]:
    """What a refit can change. A risk that accumulates over horizons is no sum of terms, and has nothing."""
    formula = base.outcome.formula
    return (
        list(free_coefficients(formula.terms)) if isinstance(formula, Logistic) and not formula.after else []
    )
