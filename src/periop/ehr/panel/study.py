"""From a table to the patients, predictors and outcomes that a panel is trained on."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import Any

import numpy as np

from periop.arrays import IntArray
from periop.cohort.load import Cohort, load_cohort
from periop.cohort.options import CohortOptions
from periop.cohort.outcomes import read_outcome
from periop.cohort.patients import patient_codes
from periop.development.design.candidates import Candidates, matched
from periop.development.design.dataset import Dataset
from periop.development.design.hierarchies import CodeSystem
from periop.development.methods.panel.sample import FEWEST_EVENTS, Endpoint, Sample
from periop.ehr import columns
from periop.errors import InputError, TableError, counted
from periop.messages import Setting
from periop.options import check_between, several
from periop.tables.options import TableOptions, TableSource
from periop.tables.table import open_table
from periop.vocabulary.parsing import as_text
from periop.vocabulary.spelling import name_key, yes_or_no
from periop.vocabulary.unknowns import UNKNOWN_PREDICTORS

MOST_OUTCOMES = 40
MOST_PREDICTORS = 1000
UNFOLLOWED = "too few events among the patients whose earlier horizons are known"
ONE_SIDED = "blank for some survivors but for no one who died earlier, which would overstate mortality"


@dataclass(frozen=True)
class Request:
    """The columns to use. ``mortality`` is in order of horizon, with its days where they are known."""

    complications: Sequence[str] = ()
    mortality: Mapping[str, int | None] = field(default_factory=dict)
    predictors: Sequence[str] = ()
    without: Sequence[str] = ()
    with_race: bool = False
    categorical: Sequence[str] = ()
    codes: Mapping[str, CodeSystem] = field(default_factory=dict)
    patient: str | Sequence[str] | None = None
    event: object = None
    by: Sequence[str] = ()
    extracted: bool = False

    @property
    def outcomes(self) -> list[str]:
        return [*self.complications, *self.mortality]

    def completed(self, header: Sequence[str]) -> "Request":
        """An extracted cohort's columns say what they are for. Any other table's must be named."""
        request = self._for_cohort(columns.roles(header)) if columns.is_cohort(header) else self
        if not request.complications or not request.predictors:
            raise InputError(
                "panel.name_the_columns",
                "This table did not come from periop ehr extract, so name its columns with {complications} "
                "and {predictors}.",
                "If deaths are known, add {mortality}.",
                complications=Setting("complications"),
                predictors=Setting("predictors"),
                mortality=Setting("mortality", {"died": 30}),
            )
        if self.with_race and "race" not in request.predictors:
            raise InputError(
                "panel.race_not_extracted",
                "{option} is for an extracted cohort.",
                "Here, use {other}.",
                option=Setting("with_race"),
                other=Setting("predictors"),
                field="with_race",
            )
        left_out = matched(self.without, request.predictors, "without").values()
        request = replace(
            request,
            predictors=[name for name in request.predictors if name not in left_out],
            # A patient on both sides of a fold flatters the panel, so a plain identifier is heeded unasked.
            patient=self.patient
            or [name for name in header if name_key(name) == name_key(columns.PATIENT)][:1],
        )
        request._check()
        return request

    def _for_cohort(self, roles: columns.Roles) -> "Request":
        afterwards = set(map(name_key, (*columns.OUTCOMES, columns.DAYS_TO_DEATH, columns.FOLLOW_UP_DAYS)))
        if late := [name for name in self.predictors if name_key(name) in afterwards]:
            raise InputError(
                "panel.late_predictor",
                '"{column}" is known only after the operation, so it cannot be a predictor.',
                column=late[0],
                field="predictors",
            )
        race = roles.subgroups if self.with_race else ()
        # Of collinear predictors the later goes, and the index says less than the conditions that it adds up.
        usual = sorted(roles.predictors, key=lambda name: name == "charlson_index")
        predictors = [*(self.predictors or usual), *race]
        wanted = set(map(name_key, predictors)) - set(map(name_key, self.without))
        mortality = self.mortality or {
            name: None for name in roles.mortality if name not in self.complications
        }
        return replace(
            self,
            complications=self.complications or roles.complications,
            mortality={name: days or columns.HORIZON_DAYS.get(name) for name, days in mortality.items()},
            predictors=list(dict.fromkeys(predictors)),
            categorical=[*self.categorical, *(name for name in roles.nominal if name_key(name) in wanted)],
            codes={name: "prefix" for name in roles.codes if name_key(name) in wanted} | dict(self.codes),
            by=self.by or roles.subgroups,
            extracted=True,
        )

    def _check(self) -> None:
        if not self.predictors:
            raise InputError(
                "panel.no_predictors",
                "{option} leaves no predictor.",
                option=Setting("without"),
                field="without",
            )
        for what, names, most in (
            ("outcomes", self.outcomes, MOST_OUTCOMES),
            ("predictors", self.predictors, MOST_PREDICTORS),
        ):
            if len(names) > most:
                raise InputError(
                    "panel.too_large",
                    "A panel may have {most:,} {what}, not {count:,}.",
                    most=most,
                    what=what,
                    count=len(names),
                )
        days = [each for each in self.mortality.values() if each is not None]
        for each in days:
            check_between("mortality", each, 1, 36_500)
        if len(set(days)) < len(days):
            raise InputError(
                "panel.same_horizon",
                "Two columns of {option} have the same number of days.",
                option=Setting("mortality"),
                field="mortality",
            )

    def events(self) -> dict[str, str]:
        """The value that stands for the event, in the columns for which it was named."""
        if not isinstance(self.event, Mapping):
            return {} if self.event is None else dict.fromkeys(self.outcomes, as_text(self.event))
        by_key = {name_key(name): name for name in self.outcomes}
        if strangers := [name for name in self.event if name_key(name) not in by_key]:
            raise InputError(
                "panel.unknown_outcome",
                '{option} names "{column}", which is not one of the outcomes.',
                option=Setting("event"),
                column=strangers[0],
                field="event",
            )
        return {by_key[name_key(name)]: as_text(value) for name, value in self.event.items()}

    def by_horizon(self) -> list[str]:
        """The mortality columns by their days if all have them, and otherwise as they were given."""
        known = {name: days for name, days in self.mortality.items() if days}
        return (
            sorted(known, key=known.__getitem__) if len(known) == len(self.mortality) else [*self.mortality]
        )


@dataclass(frozen=True, eq=False)
class Study:
    """``in_table`` has every outcome asked for, over all the table's rows, and ``rows`` where the sample's lie."""

    request: Request
    cohort: Cohort
    in_table: Mapping[str, Endpoint]
    rows: IntArray
    sample: Sample
    not_fitted: Mapping[str, str]
    set_aside: Mapping[str, str]
    retrospective: bool

    @property
    def last_date(self) -> str | None:
        """The day of an extracted cohort's latest operation."""
        if not self.request.extracted or self.cohort.data.table.find(columns.DATE) is None:
            return None
        days = self.cohort.data.dates(columns.DATE)[self.rows]
        return None if np.isnat(days).all() else str(np.nanmax(days))


def read_study(table: TableSource, request: Request, where: Sequence[str], options: CohortOptions) -> Study:
    reading: Any = {name: value for name, value in options.items() if name in TableOptions.__annotations__}
    with open_table(table, [*request.outcomes, *request.predictors, columns.PATIENT], reading) as opened:
        request = request.completed(opened.columns)
    names = [*request.outcomes, *request.predictors, *request.by, *several(request.patient)]
    optional = [columns.RETROSPECTIVE, UNKNOWN_PREDICTORS, *[columns.DATE] * request.extracted]
    cohort = load_cohort(
        table,
        options,
        columns=names,
        optional_columns=optional,
        identifiers=several(request.patient),
        where=where,
    )
    candidates = Candidates(request.predictors, request.categorical, request.codes)
    endpoints = _endpoints(cohort, request, candidates)
    cohort = cohort.without(~np.any([each.known for each in endpoints], axis=0), "every outcome unknown")
    cohort, predictors, set_aside = candidates.read_some(cohort)

    included = np.flatnonzero(cohort.included)
    patients = patient_codes(cohort.data, several(request.patient))[included] if request.patient else None
    rarest_first = sorted((each.take(included) for each in endpoints), key=_rarity)
    states = np.column_stack([each.known.astype(np.int8) + each.happened for each in rarest_first])
    data = Dataset.of(predictors, rarest_first[0].happened, patients=patients, strata=_ranked(states))
    rows = included[data.rows]
    sampled = [each.take(rows) for each in endpoints]
    not_fitted = dict(_obstacles(sampled, data.clusters))
    fitted = [each for each in sampled if each.name not in not_fitted]
    sample = Sample(data, *([each for each in fitted if each.mortality == kind] for kind in (False, True)))
    if not sample.complications:
        reasons = "\n".join(f"  {name}: {not_fitted[name]}" for name in request.complications)
        raise TableError(
            "panel.nothing_to_fit",
            "No complication can be fitted to these {rows}.\n{reasons}",
            rows=counted(len(data), "row"),
            reasons=reasons,
        )
    in_table = {each.name: each for each in endpoints}
    return Study(request, cohort, in_table, rows, sample, not_fitted, set_aside, _is_retrospective(cohort))


def _obstacles(endpoints: Sequence[Endpoint], clusters: IntArray) -> Iterator[tuple[str, str]]:
    """A horizon is learnt only from the patients who were followed through the horizons before it."""
    followed, earlier = np.ones(len(clusters), dtype=np.bool_), None
    for each in endpoints:
        if why := each.obstacle(clusters):
            yield each.name, why
        elif not each.mortality:
            continue
        elif replace(each, happened=each.happened & followed, known=each.known & followed).obstacle(clusters):
            yield each.name, UNFOLLOWED
        elif earlier and _favours_deaths(earlier, each):
            yield each.name, ONE_SIDED
        else:
            followed, earlier = followed & each.known, each


def _rarity(endpoint: Endpoint) -> tuple[bool, int]:
    events = int(endpoint.happened.sum())
    return events < FEWEST_EVENTS, events


def _ranked(states: np.ndarray) -> IntArray:
    """Each row's rank among the different rows, the first column counting most."""
    order = np.lexsort(states.T[::-1])
    ranks = np.empty(len(order), dtype=np.intp)
    ranks[order] = np.cumulative_sum(np.diff(states[order], axis=0).any(axis=1), include_initial=True)
    return ranks


def _endpoints(cohort: Cohort, request: Request, candidates: Candidates) -> list[Endpoint]:
    sources = [cohort.data.entry(name).columns for name in request.outcomes]
    candidates.check(cohort, *request.outcomes)
    for name, source in zip(request.outcomes, sources, strict=True):
        if sources.count(source) > 1:
            raise InputError("panel.outcome_twice", 'The outcome "{column}" is given twice.', column=name)
    events = request.events()
    endpoints = [
        Endpoint(
            name,
            _label(name, request.mortality.get(name)),
            *read_outcome(cohort.data, name, events.get(name)),
            name in request.mortality,
            request.mortality.get(name),
        )
        for name in (*request.complications, *request.by_horizon())
    ]
    deaths = [each for each in endpoints if each.mortality]
    _check_deaths(cohort, deaths)
    return [*endpoints[: len(request.complications)], *accumulate(deaths, _with_earlier_deaths)]


def _with_earlier_deaths(earlier: Endpoint, later: Endpoint) -> Endpoint:
    """A column that was filled in only for those still alive would understate mortality."""
    if not later.known.any() or later.known[earlier.happened].any():
        return later
    return replace(later, happened=later.happened | earlier.happened, known=later.known | earlier.happened)


def _label(name: str, days: int | None) -> str:
    return columns.OUTCOMES.get(name) or (f"Death within {counted(days, 'day')}" if days else name)


def _check_deaths(cohort: Cohort, deaths: Sequence[Endpoint]) -> None:
    for index, later in enumerate(deaths):
        for earlier in deaths[:index]:
            if (revived := earlier.happened & later.known & ~later.happened & cohort.included).any():
                raise TableError(
                    "panel.alive_after_death",
                    '{place}: the patient is alive here but dead by "{earlier}" ({rows} in all).',
                    "Each column of {option} must count every death so far. Give them shortest first, or "
                    "with their days.",
                    place=cohort.data.place(later.name, int(revived.argmax())),
                    earlier=earlier.name,
                    rows=counted(int(revived.sum()), "row"),
                    option=Setting("mortality"),
                )


def _is_retrospective(cohort: Cohort) -> bool:
    if cohort.data.table.find(columns.RETROSPECTIVE) is None:
        return False
    texts, codes = cohort.data.texts(columns.RETROSPECTIVE)
    return any(yes_or_no(texts[code]) for code in np.unique(codes[cohort.included]))


def _favours_deaths(earlier: Endpoint, later: Endpoint) -> bool:
    """Where follow-up is short, those who died early must be blank as often as those who lived."""
    expected = earlier.happened.sum() * (~later.known[earlier.known & ~earlier.happened]).mean()
    return bool(expected >= 5 and later.known[earlier.happened].all())
