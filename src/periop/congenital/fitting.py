"""`congenital develop`: the 2013 model fitted to some of an extract's children, and tested on the rest."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Unpack

import numpy as np
import polars as pl

from periop.arrays import BoolArray, FloatArray, IntArray
from periop.cohort.calendar import Day
from periop.cohort.ledger import Exclusion, Ledger
from periop.congenital.audit import DUPLICATE, Audit, open_audit
from periop.congenital.episodes import EPISODE_METHODS, form_episodes
from periop.congenital.mortality import Mortality, age_bands, break_down, mortality_by
from periop.congenital.recipe import ADULT_AGE, LOW_VOLUME, PROCEDURE, Recipe
from periop.congenital.records.deaths import find_deaths, require_follow_up
from periop.congenital.records.fields import column_setting
from periop.congenital.records.quality import ExtractQuality, assess_quality, record_cautions, years_of
from periop.congenital.records.timeline import decimal_years
from periop.congenital.records.weights import mean_for_age
from periop.development.cautions import too_few_events
from periop.development.export.model_file import with_provenance
from periop.development.export.saving import Saveable, check_model_file, model_name
from periop.development.methods.logistic import summary as logistic_summary
from periop.development.resampling.cross_validation import stratified_group_split
from periop.development.results import Coefficient
from periop.errors import InputError, TableError, counted
from periop.link import expit
from periop.messages import Setting
from periop.models.catalogue import choose
from periop.options import check_between, spelled_out
from periop.parallel.blas import one_blas_thread
from periop.results import NOT_IN_JSON, Result
from periop.stats.performance.clustering import clusters_of
from periop.stats.performance.record import PerformanceWithCurve
from periop.tables.columns.categories import Categories
from periop.tables.options import TableOptions, TableSource
from periop.tables.reading import reading_of
from periop.tables.writing.files import FilePath
from periop.validation.job import validate
from periop.validation.result import Validation

FULL, PROCEDURE_ONLY, WITHOUT_PROCEDURE = "Full model", "Procedure alone", "All but procedure"
TEST_SHARE = 0.3
_FEWEST_DEATHS = 10


@dataclass(frozen=True)
class SplitCounts:
    """The development or the test set."""

    n: int
    events: int
    patients: int
    anomalous_weights: int
    """In the development set they were replaced. From the test set their episodes were excluded."""


@dataclass(frozen=True)
class DiagnosisGroup(Mortality):
    diagnoses: tuple[str, ...]


@dataclass(frozen=True, eq=False, kw_only=True)
class LocalModel(Result, Saveable):
    """``apparent`` is the performance in the development set, and ``corrected`` that in the test set."""

    name: str
    table: str
    rows: int
    n: int
    events: int
    exclusions: tuple[Exclusion, ...]
    parts: Mapping[str, SplitCounts]
    era_from: str | None
    low_volume: int
    low_volume_procedures: tuple[str, ...]
    diagnosis_groups: tuple[DiagnosisGroup, ...]
    coefficients: Mapping[str, Coefficient]
    firth: bool
    """Some level had no deaths, so the fit has Firth's correction."""
    references: Mapping[str, str]
    """The level from which each category's coefficients are measured."""
    apparent: PerformanceWithCurve
    corrected: PerformanceWithCurve
    test: Validation
    """The full model against procedure alone and all but procedure, overall and by subgroup."""
    mortality: Mapping[str, tuple[Mortality, ...]]
    """In the development set."""
    quality: ExtractQuality
    methods: tuple[str, ...]
    risk: FloatArray = field(metadata=NOT_IN_JSON, repr=False)
    """The model's risk for each record of the extract that was analysed, and NaN for the others."""
    tested: BoolArray = field(metadata=NOT_IN_JSON, repr=False)


@spelled_out(TableOptions)
@one_blas_thread()
def develop(
    extract: TableSource,
    tables: FilePath | None = None,
    *,
    out: FilePath | None = None,
    name: str | None = None,
    era_from: Day | None = None,
    low_volume: int = LOW_VOLUME,
    test_share: float = TEST_SHARE,
    seed: int = 0,
    follow_up_end: Day | None = None,
    event: object = None,
    where: str | Sequence[str] = (),
    as_given: bool = False,
    **options: Unpack[TableOptions],
) -> LocalModel:
    """Fit the model of Pagel 2013 to the episodes of 70% of the children, and test it on those of the rest.

    ``tables`` is the folder of UCL's code tables. Operations from ``era_from`` on get a term of their own.
    Procedures with fewer than ``low_volume`` episodes are pooled. The model is written to ``out``, if given.
    ``as_given`` accepts a field of codes that is wholly empty, and weights that misfit the ages throughout.
    """
    check_between("low_volume", low_volume, 1, 100_000)
    check_between("test_share", test_share, 0.05, 0.95)
    check_between("seed", seed, 0, 2**32)
    name = model_name(name, out, "congenital")
    audit = open_audit(extract, tables, options, where, as_given=as_given)
    check_model_file(out, audit.files)
    require_follow_up(audit.extract)
    unusable = audit.out_of_scope(ADULT_AGE) | audit.miscoded() | audit.unmeasured("age")
    episodes = form_episodes(audit, ADULT_AGE, "fixed", weighed=False)
    deaths = find_deaths(audit, episodes, follow_up_end, event)
    left_out = audit.filtered() | {DUPLICATE: audit.duplicates.exact >= 0} | unusable
    left_out |= episodes.left_out | deaths.left_out
    ledger = Ledger.of(len(audit), deaths.died).without_each(left_out).require_rows(audit.name, "death")
    held_out = _held_out(audit, ledger.included, deaths.died, test_share, seed)
    anomalous = audit.odd_weight | np.isnan(audit.extract.weight.values)
    ledger = ledger.without(held_out & anomalous, "missing or anomalous weight, in the test set")
    included = ledger.included
    fitted, tested = included & ~held_out, included & held_out
    _check_size(audit, fitted & ~anomalous, tested, deaths.died)
    era, era_label = _era(audit, era_from, fitted)

    age, weight = audit.extract.age.values, audit.extract.weight.values
    weight = np.where(
        anomalous, mean_for_age(age, age[fitted & ~anomalous], weight[fitted & ~anomalous]), weight
    )
    recipe = Recipe.learn(audit, weight, deaths.died, fitted, era, low_volume)
    fit, data = recipe.fit(list(recipe.predictors))
    model = recipe.model(fit, data, name)
    simpler = {
        PROCEDURE_ONLY: [PROCEDURE],
        WITHOUT_PROCEDURE: [each for each in recipe.predictors if each != PROCEDURE],
    }
    models = {FULL: model} | {
        label: recipe.model(*recipe.fit(names), name) for label, names in simpler.items()
    }
    # The test set is scored from the model files, so that what is reported is what is saved.
    risks = {label: audit.risks(choose(each)).risk for label, each in models.items()}
    risk = np.where(tested, risks[FULL], np.nan)
    risk[np.flatnonzero(fitted)[data.rows]] = expit(fit.log_odds(data))
    chosen = ~audit.any_of(audit.filtered())
    last_year = float(np.fmax.reduce(audit.timeline.years[fitted]))
    result = LocalModel(
        name=name,
        table=audit.name,
        rows=len(audit),
        n=int(included.sum()),
        events=int(deaths.died[included].sum()),
        exclusions=ledger.exclusions,
        parts={
            "development": _part(audit, fitted, deaths.died, fitted & anomalous),
            "test": _part(audit, tested, deaths.died, held_out & anomalous),
        },
        era_from=era_label,
        low_volume=low_volume,
        low_volume_procedures=_rare(audit.groups.specific_procedure, fitted, low_volume),
        diagnosis_groups=_diagnosis_groups(recipe),
        coefficients=logistic_summary.coefficients(fit, 0.95),
        firth=fit.selection.firth,
        references=recipe.references,
        apparent=PerformanceWithCurve.of(deaths.died[fitted], risk[fitted], 0.95),
        corrected=PerformanceWithCurve.of(deaths.died[tested], risk[tested], 0.95),
        test=_test(audit, risks, deaths.died, tested, era, era_label),
        mortality=break_down(audit, fitted, deaths.died),
        quality=assess_quality(audit, chosen, deaths.known),
        methods=(EPISODE_METHODS["fixed"], deaths.method),
        model=with_provenance(
            model,
            "logistic, as in Pagel 2013",
            patients=len(data),
            events=data.events,
            synthetic=audit.extract.synthetic,
            details={} if np.isnan(last_year) else {"last_year": last_year},
        ),
        risk=risk,
        tested=tested,
        warnings=(
            *episodes.cautions,
            *deaths.warnings,
            *record_cautions(audit, chosen),
            *too_few_events(recipe.method, data),
            *logistic_summary.remarks(fit),
        ),
        synthetic=audit.extract.synthetic,
        reading=reading_of(audit.extract.data.table),
        inputs=audit.files,
    )
    if out:
        result.save(out)
    return result


def _held_out(audit: Audit, eligible: BoolArray, died: BoolArray, share: float, seed: int) -> BoolArray:
    """The episodes of a random ``share`` of the children, within each year and centre of first operation."""
    records = np.flatnonzero(eligible)
    records = records[np.argsort(audit.timeline.operation[records], kind="stable")]
    _, firsts, children = np.unique(_children(audit)[records], return_index=True, return_inverse=True)
    stratum = np.zeros(len(audit), dtype=np.intp)
    for levels in filter(None, (years_of(audit), audit.extract.centres)):
        stratum = stratum * (len(levels.labels) + 1) + levels.codes + 1
    held_out = np.zeros(len(audit), dtype=bool)
    random = np.random.default_rng(seed)
    held_out[records] = stratified_group_split(
        died[records], children, share, random, stratum[records][firsts][children]
    )
    return held_out


def _children(audit: Audit) -> IntArray:
    assert audit.extract.patients is not None
    return clusters_of(audit.extract.patients)


def _check_size(audit: Audit, fitted: BoolArray, tested: BoolArray, died: BoolArray) -> None:
    deaths, survivors = (int((fitted & each).sum()) for each in (died, ~died))
    if min(deaths, survivors) < _FEWEST_DEATHS or not tested.any():
        raise TableError(
            "congenital.too_small",
            "{table} is too small to develop a model: its development set has {deaths} and {survivors}, "
            "where the paper's had about 850 deaths.",
            "Monitor with prais4 instead.",
            table=audit.name,
            deaths=counted(deaths, "death"),
            survivors=counted(survivors, "survivor"),
        )


def _era(audit: Audit, given: Day | None, fitted: BoolArray) -> tuple[float | None, str | None]:
    """When the later era starts, in years and in words."""
    if given is None:
        return None, None
    years, calendar = audit.timeline.years[fitted], audit.timeline.calendar
    if np.isnan(years).any():
        raise InputError(
            "congenital.era_without_dates",
            "{option} needs the date of every operation.",
            "Name their column with {column}.",
            option=Setting("era_from"),
            column=column_setting("operation_date"),
            field="era_from",
        )
    day = calendar.parse(given, "era_from", audit.extract.data.table.options)
    assert day is not None
    start = float(decimal_years(np.array([day]))[0])
    if not years.min() < start <= years.max():
        side = "before" if start <= years.min() else "on or after"
        raise InputError(
            "congenital.empty_era",
            "No operation is {side} {day}.",
            "Choose another {option}.",
            side=side,
            day=calendar.label(day),
            option=Setting("era_from"),
            field="era_from",
        )
    return start, calendar.label(day)


def _part(audit: Audit, records: BoolArray, died: BoolArray, anomalous: BoolArray) -> SplitCounts:
    children = len(np.unique(_children(audit)[records]))
    return SplitCounts(int(records.sum()), int(died[records].sum()), children, int(anomalous.sum()))


def _rare(procedures: Categories, fitted: BoolArray, low_volume: int) -> tuple[str, ...]:
    counts = np.bincount(procedures.codes[fitted], minlength=len(procedures.labels))
    return tuple(
        label for label, count in zip(procedures.labels, counts, strict=True) if 0 < count < low_volume
    )


def _diagnosis_groups(recipe: Recipe) -> tuple[DiagnosisGroup, ...]:
    diagnoses, risk = recipe.diagnoses, recipe.diagnosis_risk
    seen = np.unique(diagnoses.codes[recipe.fitted])
    return tuple(
        DiagnosisGroup(
            **vars(group),
            diagnoses=tuple(
                diagnoses.labels[code] for code in seen if risk.labels[risk.codes[code]] == group.level
            ),
        )
        for group in mortality_by(
            Categories(risk.codes[diagnoses.codes], risk.labels), recipe.fitted, recipe.died
        )
    )


def _test(
    audit: Audit,
    risks: Mapping[str, FloatArray],
    died: BoolArray,
    tested: BoolArray,
    era: float | None,
    era_label: str | None,
) -> Validation:
    subgroups = {
        "age band": age_bands(audit.extract.age.values),
        "anatomy": audit.groups.anatomy,
        "procedure type": Categories(audit.groups.flags["bypass"].astype(np.intp), ("Non-bypass", "Bypass")),
    }
    if era is not None:
        later = (audit.timeline.years >= era).astype(np.intp)
        subgroups["era"] = Categories(later, (f"Before {era_label}", f"From {era_label}"))
    frame = pl.DataFrame(
        {"died": died, **risks, **{name: each.texts(each.codes) for name, each in subgroups.items()}}
    )
    result = validate(frame.filter(tested), outcome="died", risk=list(risks), by=list(subgroups))
    assert isinstance(result, Validation)
    return result
