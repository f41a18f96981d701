"""``periop ehr train``: a cohort in; a panel of risks, with the paper's validation of it, out."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Unpack

import numpy as np

from periop.cohort.options import CohortOptions
from periop.development import cautions
from periop.development.design.hierarchies import CodeSystem, code_files
from periop.development.export import model_file as saving
from periop.development.export.saving import check_model_file, model_name
from periop.development.methods.gam.method import FEWEST_RECORDS, PAIRS, GamMethod
from periop.development.methods.panel.importance import LinearSurrogate, leading_features, summarise_forest
from periop.development.methods.panel.method import PanelFit, PanelMethod, cross_validate, fit_panel
from periop.development.methods.panel.sample import FEWEST_EVENTS
from periop.development.resampling.scheme import Progress, Scheme
from periop.development.results import PredictorUse
from periop.development.run import predictor_uses
from periop.ehr.columns import OF_ADMISSION_DAY
from periop.ehr.panel.appraisal import Appraisal, read_subgroups
from periop.ehr.panel.model_file import panel_model, with_panel_provenance
from periop.ehr.panel.results import ForestSummary, ForestTrial, NotFitted, PanelOutcome, Training
from periop.ehr.panel.study import ONE_SIDED, UNFOLLOWED, Request, Study, read_study
from periop.errors import PeriopWarning, listed
from periop.messages import Message
from periop.options import check_between, several, spelled_out
from periop.parallel.blas import one_blas_thread
from periop.parallel.cluster import ClusterSource
from periop.parallel.tasks import choose_workers
from periop.stats.estimate import check_level
from periop.tables.options import TableSource
from periop.tables.writing.files import FilePath

Names = str | Sequence[str]
_STABLE_FROM = 100  # events


@spelled_out(CohortOptions)
@one_blas_thread()
def train(
    table: TableSource,
    *,
    out: FilePath | None = None,
    name: str | None = None,
    complications: Names = (),
    mortality: Names | Mapping[str, int | None] = (),
    event: object = None,
    predictors: Names = (),
    without: Names = (),
    with_race: bool = False,
    categorical: Names = (),
    codes: Mapping[str, CodeSystem] | None = None,
    patient: Names | None = None,
    by: Names = (),
    where: Names = (),
    min_records: int = FEWEST_RECORDS,
    pairs: int = PAIRS,
    forest: bool = False,
    ahead: bool = False,
    folds: int = 5,
    repeats: int = 2,
    level: float = 0.99,
    seed: int = 0,
    workers: int | None = None,
    cluster: ClusterSource | None = None,
    progress: Progress | None = None,
    **options: Unpack[CohortOptions],
) -> Training:
    """Fit a GAM for each complication and for death by each horizon, and cross-validate the whole procedure.

    A cohort from `periop.extract` needs no other argument. For any other table name the ``complications``, the
    ``predictors`` and any ``mortality`` columns, the last shortest first or as ``{column: days}``.
    ``event`` is the value for the event if that is not plain, or ``{column: value}``.
    Death is predicted from the predictors and the complications' risks; with ``forest``, as in the paper, by a random
    forest over those risks alone. Each GAM may have ``pairs`` pairwise terms.
    ``repeats=0`` skips validation. The panel is ``result.model``, and is written to ``out`` if that is given.
    ``cluster`` is a Dask scheduler's address, or a client, to do the folds, forests and resampling.
    A cohort's panel also gets a form for patients not yet admitted; with ``repeats=0``, only if ``ahead`` is set.
    Bihorac and others, Ann Surg 2019;269:652.
    """
    check_level(level)
    check_between("folds", folds, 2, 20)
    check_between("repeats", repeats, 0, 100)
    scheme = Scheme(
        "cv", folds=folds, repeats=repeats or 1, seed=seed, workers=choose_workers(workers, cluster)
    )
    method = PanelMethod(GamMethod(pairs=pairs, min_records=min_records), forest)
    chosen = {**vars(method.gam), "forest": forest}
    name = model_name(name, out, "panel")
    request = Request(
        several(complications),
        mortality if isinstance(mortality, Mapping) else dict.fromkeys(several(mortality)),
        several(predictors),
        several(without),
        with_race,
        several(categorical),
        codes or {},
        patient,
        event,
        several(by),
    )
    check_model_file(out, ())
    study = read_study(table, request, several(where), options)
    inputs = (*study.cohort.files, *code_files(request.codes))
    check_model_file(out, inputs)
    subgroups, sample = read_subgroups(study), study.sample
    said = cautions.say_now(_doubts(study, min_records))

    def after_fitting(done: int, _: int) -> None:
        if progress:
            progress(1 + done, 1 + folds * repeats)

    fit = fit_panel(sample, method, scheme)
    after_fitting(0, 0)
    predictions = cross_validate(sample, method, fit, scheme, after_fitting) if repeats else {}
    summaries, cut_offs = summarise_forest(fit), fit.cut_offs(sample)
    appraisal = Appraisal(study, fit, cut_offs, subgroups, scheme, level)
    outcomes = dict(appraisal.outcomes(predictions, leading_features(fit, sample.data, summaries)))
    model = panel_model(study, fit, cut_offs, name, saving.population(sample.data, several(where)))
    early = [each for each in model.questions if not each.startswith(OF_ADMISSION_DAY)]
    if (ahead or repeats) and study.request.extracted and 0 < len(early) < len(model.questions):
        with warnings.catch_warnings(action="ignore", category=PeriopWarning):  # they have been given once
            earlier = read_study(
                table, replace(request, predictors=early, without=()), several(where), options
            )
        early_fit = fit_panel(earlier.sample, method, scheme)
        form = panel_model(earlier, early_fit, early_fit.cut_offs(earlier.sample), name, model.population)
        model = model.model_copy(update={"ahead": form})
    findings = tuple(_findings(outcomes))
    settings = {**chosen, "folds": folds, "repeats": repeats, "seed": seed, "with_race": with_race}
    result = Training(
        name=name,
        rows=len(study.cohort.included),
        n=len(sample.data),
        patients=int(sample.data.clusters.max()) + 1,
        excluded=len(study.cohort.included) - len(sample.data),
        exclusions=study.cohort.exclusions,
        retrospective=study.retrospective,
        level=level,
        folds=folds,
        repeats=repeats,
        seed=seed,
        settings=chosen,
        outcomes=outcomes,
        not_fitted={key: NotFitted(study.in_table[key].label, why) for key, why in study.not_fitted.items()},
        forest=_forest(study, fit, summaries),
        pairs={name: [*gam.pairs] for name, gam in zip(outcomes, fit.every_gam, strict=False)},
        predictors=_predictors(study, fit),
        examples=[*appraisal.examples()],
        model=with_panel_provenance(model, study, outcomes, settings, findings),
        warnings=(*said, *findings),
        synthetic=study.cohort.synthetic,
        reading=study.cohort.reading,
        inputs=inputs,
    )
    if out is not None:
        result.save(out)
    return result


def _doubts(study: Study, min_records: int) -> Iterator[Message]:
    """What the user should hear before any time is spent on fitting."""
    sample = study.sample
    unknown = [name for name in study.not_fitted if not study.in_table[name].known[study.rows].any()]
    if unknown:
        yield Message(
            "panel.outcome_unknown",
            "Not fitted, because they are not known for any patient: {outcomes}.",
            outcomes=listed(unknown),
        )
    if unfollowed := [name for name, why in study.not_fitted.items() if why == UNFOLLOWED]:
        yield Message(
            "panel.unfollowed",
            "Not fitted, because there are {why}: {outcomes}.",
            why=UNFOLLOWED,
            outcomes=listed(unfollowed),
        )
    for name in (one_sided := [name for name, why in study.not_fitted.items() if why == ONE_SIDED]):
        yield Message(
            "panel.one_sided_follow_up",
            'Not fitted: "{column}" is {why}.',
            "Leave it blank for everyone, dead or alive, whose follow-up is shorter than its horizon.",
            column=name,
            why=ONE_SIDED,
        )
    if rare := [name for name in study.not_fitted if name not in (*unknown, *unfollowed, *one_sided)]:
        counts = (f"{name} ({study.in_table[name].happened[study.rows].sum():,})" for name in rare)
        yield Message(
            "panel.too_rare",
            "Not fitted, because {least} patients with the event and {least} without are needed.",
            "The events were: {counts}.",
            least=FEWEST_EVENTS,
            counts=listed(counts),
        )
    if few := [each.label for each in sample.endpoints if each.happened.sum() < _STABLE_FROM]:
        yield Message(
            "panel.few_events",
            "With fewer than {least} events, these will be crude or unstable: {outcomes}.",
            least=_STABLE_FROM,
            outcomes=listed(few),
        )
    if study.retrospective:
        yield Message(
            "panel.retrospective",
            "The cohort is retrospective: it uses diagnoses that were coded after discharge. The panel cannot be "
            "run before an operation, and its performance is better than one that could.",
        )
    doubts: dict[Message, None] = {}
    for endpoint in sample.endpoints:
        data = replace(sample.data, outcome=endpoint.happened)
        known = data if endpoint.known.all() else data.take(np.flatnonzero(endpoint.known))
        varying = [name for name, predictor in known.predictors.items() if not predictor.missing.all()]
        doubts |= dict.fromkeys(
            cautions.doubtful_predictors(known, varying, f'"{endpoint.name}"', min_records)
        )
    yield from doubts


def _findings(outcomes: Mapping[str, PanelOutcome]) -> Iterator[Message]:
    areas = {name: each.validated.performance.auroc for name, each in outcomes.items() if each.validated}
    if useless := [name for name, area in areas.items() if (area.low or area.estimate or 0) <= 0.5]:
        yield Message(
            "panel.no_better_than_chance",
            "These did no better than chance in cross-validation, so do not use their risks: {outcomes}.",
            outcomes=listed(useless),
        )


def _forest(study: Study, fit: PanelFit, summaries: Sequence[LinearSurrogate]) -> ForestSummary | None:
    if fit.forest is None:
        return None
    trials = {shape: ForestTrial(*shape, loss) for shape, loss in fit.losses.items()}
    by_horizon = {each.name: summary for each, summary in zip(study.sample.deaths, summaries, strict=True)}
    return ForestSummary(len(fit.forest.trees), trials[fit.forest.shape], [*trials.values()], by_horizon)


def _predictors(study: Study, fit: PanelFit) -> list[PredictorUse]:
    data = study.sample.data
    used = {name for gam in fit.every_gam for name in gam.mains}
    unused = dict.fromkeys(data.predictors.keys() - used, "shrunk to nothing in every model")
    unused |= dict.fromkeys(fit.inflated, "collinear with earlier predictors")
    return predictor_uses(study.request.predictors, data.predictors, {**study.set_aside, **unused})
