"""The demo's risks: one patient's, the same at the bedside, everybody's, and the models to choose from."""

from collections.abc import Iterator

import polars as pl

from periop.demo.story import LOCAL_MODEL, OPERATIONS, PATIENT, Story
from periop.models.catalogue import list_models, load_model
from periop.models.patient import risk
from periop.reports import formats
from periop.reports.document import Table
from periop.reports.frequency import Frequency
from periop.reports.index import Card
from periop.reports.models import library_document
from periop.reports.rendering.output import write_page
from periop.scoring.score import score_to_file

_HIGH_RISK = 0.05
_WELL_KNOWN = "SORT, P-POSSUM, NELA, EuroSCORE II, RCRI, ARISCAT and PRAiS"


def bedside(story: Story) -> Iterator[Card]:
    sort, patient = load_model("sort"), story.patient
    answers = {name: patient[name] for name in sort.questions}
    published, local = risk(sort, answers), risk(story.folder / LOCAL_MODEL, answers)
    assert published.risk is not None
    assert local.risk is not None
    who = f"{'woman' if patient['sex'] == 'female' else 'man'} of {patient['age']}"
    drivers = [each for each in published.drivers if each.odds_ratio != 1]
    yield Card(
        PATIENT,
        "One patient",
        question="How risky is this operation for this patient?",
        answer=f"For a {who}, ASA {patient['asa']}, having elective surgery for bowel cancer, SORT puts the risk of "
        f"death within 30 days at {formats.percent(published.risk)}.",
        detail=f"{formats.joined(each.label for each in drivers[:2])} count most. With an answer missing, periop "
        "gives the lowest and highest possible risk, and does not guess.",
        command="periop risk sort " + " ".join(f"{name}={value}" for name, value in answers.items()),
        picture=Table(
            "drivers",
            "",
            ("What raises the risk", "Answer", "Odds"),
            [(each.label, each.answer, f"×{formats.number(each.odds_ratio, 1)}") for each in drivers],
            labels=2,
        ),
        leads=True,
    )
    people = Frequency.of(local.risk, local.risk)
    yield Card(
        PATIENT,
        "Bedside calculator",
        question="How do I put that to the patient?",
        answer=f"In this trust, {people} such patients die within 30 days.",
        detail=f"That is {formats.percent(local.risk)}, from the model corrected in part 2. The calculator shows "
        "models side by side, writes a line for the notes, and prints a page for the patient.",
        command=f"periop serve --model sort --model {LOCAL_MODEL}",
        picture=people,
    )


def everybody(story: Story) -> Iterator[Card]:
    scored = story.folder / "scored.csv"
    sort, _ = score_to_file(story.table, ["sort", "p-possum"], scored, assume_normal=True)
    high = pl.read_csv(scored, columns=["sort_risk"]).filter(pl.col("sort_risk") >= _HIGH_RISK).height
    yield Card(
        PATIENT,
        "A whole table",
        question="How many of our patients are high risk?",
        answer=f"{high:,} of {sort.scored:,}, or {formats.percent(high / sort.scored)}, have a SORT risk of "
        f"{formats.exact_percent(_HIGH_RISK)} or more.",
        detail=f"Another {sort.range_only:,} have no ASA grade, so they are given a range.",
        command=f"periop score {OPERATIONS} --model sort --model p-possum --assume-normal --out {scored.name}",
        page=scored.name,
    )
    models = list_models()
    write_page(library_document(models), story.folder / "models.html")
    yield Card(
        PATIENT,
        "Published models",
        question="Which scores can I use?",
        answer=f"{len(models)} are built in, among them {_WELL_KNOWN}.",
        detail="Each says whom it is for and how well its formula is confirmed.",
        command="periop models",
        page="models.html",
    )
