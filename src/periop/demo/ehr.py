"""The demo's MySurgeryRisk: raw records of the trust's older patients, their cohort, and a panel trained on it."""

from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from periop.demo.platform import worklist_card
from periop.demo.story import HAS_RECORDS, OLDER, OUR_PATIENTS, PANEL, Story
from periop.ehr.columns import COMPLICATIONS
from periop.ehr.extraction import Extraction
from periop.ehr.job import extract
from periop.ehr.panel.job import train
from periop.ehr.panel.results import Training
from periop.reports import formats
from periop.reports.document import Table
from periop.reports.index import Card
from periop.synthetic.hospital.audited import records_of
from periop.synthetic.trust import LAST_DAY

_RECORDS, _COHORT = "records", "cohort.parquet"
_NAME = "older-patients"
_OTHERS_LISTED = 5


def cards(story: Story) -> Iterator[Card]:
    hospital = records_of(story.operations.filter(HAS_RECORDS), LAST_DAY)
    # The panel must not have learnt from the patients whom it will score.
    listed = [story.patient["patient_id"], *story.planned["patient_id"].tail(_OTHERS_LISTED)]
    is_past = ~pl.col("patient_id").is_in(listed)
    tables = {name: rows.filter(is_past) for name, rows in hospital.tables.items()}
    records = replace(hospital, tables=tables, truth=hospital.truth.filter(is_past)).write(
        story.folder / _RECORDS
    )

    extraction = extract(records, out=story.folder / _COHORT)
    story.publish(extraction, "extract.html")
    yield _extraction(extraction)
    training = train(story.folder / _COHORT, name=_NAME, folds=3, repeats=1, out=story.folder / PANEL)
    story.publish(training, "panel.html")
    yield _training(training)
    yield worklist_card(story, hospital, records, listed, training.model)


def _extraction(result: Extraction) -> Card:
    rates = {name: result.outcomes[name].rate for name in COMPLICATIONS}
    ranked = sorted(rates, key=lambda name: -(rates[name].estimate or 0))
    return Card(
        OUR_PATIENTS,
        "Extract from records",
        question="Apart from death, what happens to our older patients?",
        answer=f"{COMPLICATIONS[ranked[0]]} is commonest, in {formats.percent(rates[ranked[0]].estimate)}.",
        detail=f"These are the raw records of {result.patients:,} of the same patients: those aged {OLDER} or over "
        "who had extra major or complex surgery. They also give what was known before each operation.",
        command=f"periop ehr extract {_RECORDS} --out {_COHORT}",
        page="extract.html",
        picture=Table(
            "complications",
            "",
            ("Complication", "Rate (95% CI)"),
            [(COMPLICATIONS[name], formats.rate(rates[name])) for name in ranked[:5]],
        ),
    )


def _training(result: Training) -> Card:
    tested = [(each, each.validated.performance) for each in result.outcomes.values() if each.validated]
    tested.sort(key=lambda pair: -(pair[1].auroc.estimate or 0))
    best, worst = (
        f"{formats.in_a_sentence(outcome.label)} (AUROC {formats.number(found.auroc.estimate)})"
        for outcome, found in (tested[0], tested[-1])
    )
    return Card(
        OUR_PATIENTS,
        "Train a panel",
        question="Could the records have predicted it?",
        answer=f"In part: best for {best}, and least well for {worst}.",
        detail=f"One panel predicts {len(result.outcomes)} outcomes, with nothing to type in. It was tested on "
        "patients that it had not seen, and it is what scores next week’s list.",
        command=f"periop ehr train {_COHORT} --name {_NAME} --folds 3 --repeats 1 --out {PANEL}",
        page="panel.html",
        picture=Table(
            "panel",
            "",
            ("How often it happened", "If called low risk", "If called high risk"),
            [
                (
                    outcome.label,
                    formats.percent(found.low_group_risk.estimate),
                    formats.percent(found.positive_predictive_value.estimate),
                )
                for outcome, found in tested[:5]
            ],
        ),
    )
