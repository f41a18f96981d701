"""`congenital monitor`: from an audit extract to a centre's mortality review."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Unpack

import numpy as np

from periop.arrays import BoolArray
from periop.cohort.calendar import Calendar, Day, Interval, outside_period
from periop.congenital.audit import DUPLICATE, Audit, age_limit, open_audit
from periop.congenital.episodes import EPISODE_METHODS, EpisodeRule, form_episodes, rule_for
from periop.congenital.mortality import Mortality, break_down
from periop.congenital.records.deaths import find_deaths, require_follow_up
from periop.congenital.records.fields import column_setting
from periop.congenital.records.quality import ExtractQuality, assess_quality, record_cautions
from periop.errors import InputError, counted
from periop.messages import Message, Setting
from periop.models.catalogue import ModelSource, Target, choose
from periop.monitoring.cautions import refuse_empty_deaths
from periop.monitoring.core import monitor_operations
from periop.monitoring.operations import RECENT_DAYS, ChartSettings, Operations, Subject
from periop.monitoring.result import Monitoring
from periop.options import spelled_out
from periop.stats.estimate import Estimate
from periop.tables.columns.categories import Categories
from periop.tables.options import TableOptions, TableSource
from periop.tables.reading import reading_of
from periop.tables.writing.files import FilePath

_PRAIS_STARTS = 2015 + 90 / 365  # 1 April
_UNDATED = Message(
    "congenital.undated",
    "The extract has no dates, so its records are charted in the order of the file, and a “day” is a record’s "
    "place in it. The VLAD’s shape and the CUSUMs mean something only if that is the order of the operations.",
)


@dataclass(frozen=True, eq=False, kw_only=True)
class CentreReview(Monitoring):
    """What `periop.monitor` gives, for an extract's episodes, and what is particular to the audit."""

    episode_rule: EpisodeRule
    reinterventions: Mapping[str, int]
    """The surgical and the catheter procedures. ``marks`` counts the episodes that had any."""
    deaths_after_later_operation: int
    """They came within 30 days of a later operation in an episode but not of its first, and so are not counted."""
    mortality: Mapping[str, tuple[Mortality, ...]]
    quality: ExtractQuality


@spelled_out(TableOptions)
def monitor(
    extract: TableSource,
    tables: FilePath | None = None,
    *,
    model: ModelSource = "prais4",
    episodes: EpisodeRule | None = None,
    start: Day | None = None,
    end: Day | None = None,
    follow_up_end: Day | None = None,
    event: object = None,
    unknown_alive: bool = False,
    where: str | Sequence[str] = (),
    limit: float | None = None,
    run_length: float | None = None,
    recent: int = RECENT_DAYS,
    period: Interval | None = None,
    as_given: bool = False,
    any_weight: bool = False,
    **options: Unpack[TableOptions],
) -> CentreReview:
    """Each centre's VLAD and CUSUMs, its reinterventions, its mortality by kind of case, and the data's quality.

    ``tables`` is the folder of UCL's code tables. Episodes are formed from the whole extract before ``start``,
    ``end`` and ``where`` choose among them, so a reoperation never passes for a first operation. ``as_given``
    and ``any_weight`` are those of `score`, and the other settings are those of `periop.monitor`.
    """
    target = choose(model)
    rule = rule_for(target, episodes)
    settings = ChartSettings(
        limit=limit, run_length=run_length, recent=recent, period=period, as_given=as_given
    )
    audit = open_audit(extract, tables, options, where, as_given=as_given, any_weight=any_weight)
    require_follow_up(audit.extract)
    day, calendar = audit.timeline.when, audit.timeline.calendar
    if is_undated := day is None:
        if start is not None or end is not None:
            raise InputError(
                "congenital.needs_dates",
                "{option} needs dates of operation, and there are none.",
                "Name their column with {column}.",
                option=Setting("end" if start is None else "start"),
                column=column_setting("operation_date"),
            )
        day, calendar = np.arange(1.0, len(audit) + 1), Calendar(dated=False)
    assert day is not None
    settings = replace(
        settings, start=calendar.parse(start, "start", options), end=calendar.parse(end, "end", options)
    )
    outside = audit.out_of_scope(age_limit(target))
    faulty = audit.miscoded() | audit.unmeasured("age", "weight")
    formed = form_episodes(audit, age_limit(target), rule)
    deaths = find_deaths(audit, formed, follow_up_end, event, unknown_alive=unknown_alive)
    chosen = ~audit.any_of(outside_period(day, settings.start, settings.end, calendar) | audit.filtered())
    risk = audit.risks(target).risk
    operations = Operations(
        day=day,
        outcome=deaths.died,
        risk=risk,
        calendar=calendar,
        unit=audit.extract.centres,
        marks={f"{kind} reintervention": counts > 0 for kind, counts in formed.reinterventions.items()},
        filtered=audit.filtered() | {DUPLICATE: audit.duplicates.exact >= 0} | outside,
        left_out=faulty | formed.left_out | audit.unweighed() | deaths.left_out,
        rows=audit.extract.data.row_numbers,
        details=_case_details(audit),
    )
    methods = (EPISODE_METHODS[rule], deaths.method)
    result = monitor_operations(
        operations,
        settings,
        Subject(table=audit.name, predictor=_label(target), case="episode", unit="centre", methods=methods),
        warnings=[
            *[_UNDATED] * is_undated,
            *audit.extract.centre_cautions,
            *formed.cautions,
            *deaths.warnings,
            *record_cautions(audit, chosen),
        ],
        synthetic=audit.extract.synthetic,
        reading=reading_of(audit.extract.data.table),
        inputs=(*audit.files, *filter(None, [target.path])),
    )
    if not as_given and not audit.extract.has("status_30d"):
        refuse_empty_deaths(
            result, audit.extract.data, list(filter(audit.extract.has, ("death_date", "death_age")))
        )
    analysed = np.zeros(len(audit), dtype=bool)
    analysed[result.positions] = True
    result = replace(result, warnings=(*result.warnings, *_model_cautions(audit, target, analysed)))
    if is_undated:
        result = replace(result, trend=Estimate.not_estimable("the extract has no dates"))
    return CentreReview(
        **vars(result),
        episode_rule=rule,
        reinterventions={kind: int(each[analysed].sum()) for kind, each in formed.reinterventions.items()},
        deaths_after_later_operation=int((deaths.after_later_operation & analysed).sum()),
        mortality=break_down(audit, analysed, deaths.died, risk),
        quality=assess_quality(audit, chosen, deaths.known),
    )


def _label(target: Target) -> str:
    return "PRAiS 4" if target.name == "prais4" else target.name


def _case_details(audit: Audit) -> dict[str, Categories]:
    extract = audit.extract
    return {
        **{
            name: extract.data.identifiers(name)
            for name in ("patient", "hospital_number")
            if extract.has(name)
        },
        "specific_procedure": audit.groups.specific_procedure,
        "primary_diagnosis": audit.groups.primary_diagnosis,
    }


def _model_cautions(audit: Audit, target: Target, analysed: BoolArray) -> Iterator[Message]:
    years, provenance = audit.timeline.years[analysed], target.model.provenance
    if provenance is None and (early := int((years < _PRAIS_STARTS).sum())):
        yield Message(
            "congenital.before_prais",
            "PRAiS 4 was fitted to operations from April 2015, and UCL applies it to no earlier ones. This review "
            "has {episodes}.",
            "{start} leaves those out.",
            episodes=counted(early, "earlier episode"),
            start=Setting("start", "2015-04-01"),
        )
    last = provenance.details.get("last_year") if provenance else None
    if isinstance(last, float) and (overlap := int((years <= last).sum())):
        yield Message(
            "congenital.fitted_here",
            "{model} was developed on a period that takes in {episodes} of these. If they are the same children, "
            "observed and expected deaths agree by construction.",
            "Start later with {start}.",
            model=target.name,
            episodes=counted(overlap, "episode"),
            start=Setting("start"),
        )
