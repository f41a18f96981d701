"""The demo's mortality review, funnel plot and plan of critical-care beds, all by the trust's corrected model."""

from collections.abc import Iterator
from functools import partial

import polars as pl

from periop.demo.story import LOCAL_MODEL, OPERATIONS, OUTCOMES, Story, card_chart
from periop.errors import counted
from periop.monitoring.capacity.plan import plan
from periop.monitoring.funnel.job import funnel
from periop.monitoring.job import monitor
from periop.monitoring.result import Monitoring
from periop.monitoring.tracks import Track
from periop.reports import formats
from periop.reports.document import Chart
from periop.reports.index import CARD_WIDTH, Card
from periop.reports.monitoring.charts import one_among_others
from periop.reports.monitoring.ranges import verdict
from periop.scoring.score import score
from periop.synthetic.trust import LAST_DAY, WORSE_FROM, mortality_audit
from periop.tables.writing.tables import write_table

_AUDIT, _UNITS = "audit.csv", "units.csv"
_HIGH_RISK, _STAY = 0.05, 2


def cards(story: Story) -> Iterator[Card]:
    risk = score(story.operations, story.folder / LOCAL_MODEL)["trust_model_risk"]
    yield _review(story, risk)
    yield _funnel(story, risk)
    yield _plan(story)


def running_totals(review: Monitoring, unit: Track) -> Chart:
    caption = "A line falls with each death and rises with each survivor. A level line is as predicted."
    return Chart("vlad", caption, partial(one_among_others, review, unit), height=2.9, width=CARD_WIDTH)


def _review(story: Story, risk: pl.Series) -> Card:
    write_table(mortality_audit(story.operations, risk), story.folder / _AUDIT)
    review = monitor(
        story.folder / _AUDIT,
        date="date",
        risk="risk",
        unit="hospital",
        patient="patient_id",
        death_date="date_of_death",
        follow_up_end=LAST_DAY,
    )
    story.publish(review, "monitor.html")
    worst = min(review.units, key=lambda unit: unit.vlad[-1])
    run = worst.cusum.runs[0]
    elsewhere = [
        f"{unit.unit} in {each.end:%B %Y}"
        for unit in review.units
        if unit is not worst
        for each in unit.cusum.runs
    ]
    false_alarm = f" There was also a false alarm, at {formats.joined(elsewhere)}." if elsewhere else ""
    return Card(
        OUTCOMES,
        "Monitor",
        question="Has mortality risen at any of our hospitals, and when would we have known?",
        answer=f"{worst.unit} signalled a rise in {run.end:%B %Y}, after {run.observed} deaths where "
        f"{formats.number(run.expected, 0)} were expected.",
        detail=f"It signalled {counted(len(worst.cusum.runs), 'time')} in all.{false_alarm} A signal is a reason to "
        "check the data and review the cases, not a verdict on care.",
        command=f"periop monitor {_AUDIT} --risk risk --date date --unit hospital --patient patient_id "
        f"--death-date date_of_death --follow-up-end {LAST_DAY}",
        page="monitor.html",
        picture=running_totals(review, worst),
        leads=True,
    )


def _funnel(story: Story, risk: pl.Series) -> Card:
    counts = (
        story.operations.with_columns(risk=risk)
        .filter(pl.col("date") >= WORSE_FROM, pl.col("risk").is_not_null())
        .group_by("hospital")
        .agg(operations=pl.len(), deaths=pl.sum("died"), expected=pl.sum("risk").round(2))
    )
    write_table(counts.sort("hospital").with_columns(synthetic=pl.lit("yes")), story.folder / _UNITS)
    result = funnel(
        story.folder / _UNITS, unit="hospital", cases="operations", deaths="deaths", expected="expected"
    )
    document = story.publish(result, "funnel.html")
    worst = max(result.units, key=lambda unit: unit.observed / unit.expected)
    within = sum(unit.position == "within" for unit in result.units)
    return Card(
        OUTCOMES,
        "Funnel plot",
        question=f"Is any hospital an outlier in {WORSE_FROM.year}?",
        answer=f"{worst.unit} had {verdict(worst, 'death')}.",
        detail=f"{within} of the {len(result.units)} hospitals are within the range that chance would give them. "
        "This needs only each hospital’s counts.",
        command=f"periop funnel {_UNITS} --unit hospital --cases operations --deaths deaths --expected expected",
        page="funnel.html",
        picture=card_chart(document, "funnel", "A dot above the bands has more deaths than chance explains."),
    )


def _plan(story: Story) -> Card:
    result = plan(story.table, model=story.folder / LOCAL_MODEL, date="date", stay=_STAY)
    document = story.publish(result, "plan.html")
    demand = next(each for each in result.thresholds if each.threshold == _HIGH_RISK)
    assert demand.beds
    assert demand.mean_beds
    return Card(
        OUTCOMES,
        "Plan",
        question=f"How many critical-care beds would give every patient with a risk of "
        f"{formats.exact_percent(_HIGH_RISK)} or more a stay of {_STAY} days?",
        answer=f"{formats.number(demand.beds.estimate, 0)} beds across the trust would be enough on "
        f"{formats.exact_percent(result.coverage)} of days.",
        detail=f"On average {formats.number(demand.mean_beds.estimate, 1)} would be in use, and "
        f"{demand.peak_beds} on the busiest day.",
        command=f"periop plan {OPERATIONS} --model {LOCAL_MODEL} --date date --stay {_STAY}",
        page="plan.html",
        picture=card_chart(document, "thresholds", "A higher threshold for admission needs fewer beds.", 2.5),
    )
