"""Every job that reads a table, with a valid table for it and the figures by which two runs are compared."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
import polars as pl

import periop
from periop.link import expit
from periop.synthetic.congenital import synthetic_extract

SORT = ("age", "asa", "urgency", "severity", "specialty", "cancer")
BLOODS = ("urea", "sodium", "haemoglobin")
WHERE = ["year!=2021", "smoker!=yes"]
CHOSEN = ("year", "smoker")
END = "2030-01-01"
DAY, WEIGHT = "3.01 Date of procedure", "2.03 Weight"


@dataclass(frozen=True)
class Job:
    """``run`` takes a file and the folder of congenital code tables.

    ``predictors`` are the columns in which "unknown" means not measured, and ``others`` the rest that it uses.
    ``figures`` are a result's numbers. A job without them gives a table of risks.
    """

    table: Callable[[], pl.DataFrame]
    run: Callable
    predictors: tuple[str, ...]
    others: tuple[str, ...] = ()
    figures: Callable | None = None
    patient: str | None = None
    """If it is named, rows form episodes, and to exclude one row may be to exclude its patient's others."""
    widened: Callable | None = None
    """Whether a result is a range that holds another's figures."""


@cache
def operations(size=120):
    """A third of the patients die, so that a small table can be fitted. The first tenth have a second operation."""
    random = np.random.default_rng(2)
    age, albumin = random.integers(25, 90, size), random.normal(38, 5, size).round(1)
    risk = expit(-0.8 + 0.04 * (age - 57) - 0.08 * (albumin - 38)).round(3)
    day = np.datetime64("2023-01-13") + random.integers(400, size=size)
    died, again = random.random(size) < risk, size // 10
    patient = np.arange(size)
    patient[-again:], day[-again:], died[-again:] = patient[:again], day[:again] + 2, died[:again]
    death = np.where(died, day[patient] + 5, np.datetime64("NaT"))
    choices = {
        "operation": ["Total hip replacement", "Laparotomy", "Total gastrectomy", "All-inside repair"],
        "hospital": ["North", "South", "All Saints"],
        "asa": ["I", "II", "III", "IV"],
        "urgency": ["elective", "urgent", "immediate"],
        "severity": ["minor", "major", "complex"],
        "specialty": ["colorectal", "orthopaedic", "vascular"],
        "cancer": ["no", "yes"],
        "smoker": ["no"] * 9 + ["yes"],
        "year": [2021] + [2023, 2024] * 5,
    }
    return pl.DataFrame(
        {name: random.choice(values, size) for name, values in choices.items()}
        | {"id": [f"P{1000 + each}" for each in patient], "date": day, "age": age, "albumin": albumin}
        | {
            "stay": random.integers(1, 9, size),
            "risk": risk,
            "died": died.astype(int),
            "date_of_death": death,
        }
        | {"icu": (random.random(size) < risk).astype(int)}
    )


@cache
def possum_patients():
    return periop.synthetic_cohort(40).drop("true_risk", "date_of_death", "judgement")


@cache
def hospitals():
    random = np.random.default_rng(3)
    cases = random.integers(200, 900, 14)
    return pl.DataFrame(
        {
            "hospital": [f"{letter * 3} Infirmary" for letter in "ABCDEFGHIJKLMN"],
            "year": [2021] + [2024] * 13,
            "cases": cases,
            "deaths": random.binomial(cases, 0.03),
            "expected": (cases * random.uniform(0.02, 0.04, 14)).round(1),
        }
    )


@cache
def children(size):
    extract = synthetic_extract(size, seed=3).unique(["patient_id", DAY], maintain_order=True)
    return extract.drop("true_risk")


def monitored(result):
    return result.n, result.observed, result.expected


def fitted(result):
    risks = result.model.predict(operations().head(5))
    return result.n, result.events, *risks


def undecided(after, before):
    """A plan keeps a patient with no risk, as one who may or may not need a bed."""
    (wide,), (exact,) = after.thresholds, before.thresholds
    return wide.undecided == 1 and wide.admissions <= exact.admissions <= wide.admissions + 1


def eligible(result):
    """Episodes before the random split. The paper's method then imputes a faulty weight, or drops it from the test."""
    dropped = [each for each in result.exclusions if "test set" in each.reason]
    return result.n + sum(each.n for each in dropped), result.events + sum(each.events for each in dropped)


CODED = ("2.01 Diagnosis", "3.09 Operation performed", "2.07 Comorbid conditions")
JOBS = {
    "score": Job(operations, lambda path, _: periop.score(path, "sort"), SORT),
    "score-assuming-normal": Job(
        possum_patients, lambda path, _: periop.score(path, "p-possum", assume_normal=True), BLOODS
    ),
    "validate": Job(
        operations,
        lambda path, _: periop.validate(path, "died", model="sort", risk="risk", where=WHERE, cut_off=()),
        SORT,
        ("died", "risk", *CHOSEN),
        lambda result: (result.n, result.events, *(each.expected for each in result.predictors.values())),
    ),
    "validate-by-unit": Job(
        operations,
        lambda path, _: periop.validate(path, "died", risk="risk", unit="hospital", cut_off=()),
        (),
        ("died", "risk", "hospital"),
        lambda result: (result.n, result.events, result.predictors["risk"].pooled.observed_expected.estimate),
    ),
    "recalibrate": Job(
        operations,
        lambda path, _: periop.recalibrate(path, "died", model="sort", where=WHERE, validation="none"),
        SORT,
        ("died", *CHOSEN),
        fitted,
    ),
    "develop": Job(
        operations,
        lambda path, _: periop.develop(
            path, "died", predictors=["age", "albumin", "cancer", "hospital"], where=WHERE, validation="none"
        ),
        ("age", "albumin", "cancer"),
        ("died", *CHOSEN),
        fitted,
    ),
    "develop-by-unit": Job(
        operations,
        lambda path, _: periop.develop(path, "died", ["age"], unit="hospital", validation="none"),
        ("age",),
        ("died", "hospital"),
        lambda result: (*fitted(result), result.pooled.auroc.estimate),
    ),
    "monitor": Job(
        operations,
        lambda path, _: periop.monitor(
            path, "died", date="date", risk="risk", unit="hospital", where=WHERE, limit=4.5
        ),
        (),
        ("died", "date", "risk", "hospital", *CHOSEN),
        monitored,
    ),
    "monitor-episodes": Job(
        operations,
        lambda path, _: periop.monitor(
            path,
            date="date",
            model="sort",
            patient="id",
            death_date="date_of_death",
            follow_up_end=END,
            limit=4.5,
        ),
        ("age", "asa"),
        ("date_of_death", "date", "id"),
        monitored,
        patient="id",
    ),
    "funnel": Job(
        hospitals,
        lambda path, _: periop.funnel(
            path,
            unit="hospital",
            cases="cases",
            deaths="deaths",
            expected="expected",
            where="year!=2021",
            skip_unknown=True,
        ),
        (),
        ("hospital", "year", "cases", "deaths", "expected"),
        lambda result: [figure for each in result.units for figure in monitored(each)],
    ),
    "funnel-from-patients": Job(
        operations,
        lambda path, _: periop.funnel(path, unit="hospital", outcome="died", model="sort", where=WHERE),
        SORT,
        ("hospital", "died", *CHOSEN),
        lambda result: [
            figure
            for each in result.units
            for figure in (*monitored(each), each.shrunken_odds_ratio.estimate)
        ],
    ),
    "plan": Job(
        operations,
        lambda path, _: periop.plan(path, date="date", risk="risk", stay="stay", threshold=0.2, where=WHERE),
        (),
        ("date", "risk", "stay", *CHOSEN),
        lambda result: (result.n, result.thresholds[0].admissions, result.thresholds[0].mean_beds.estimate),
        widened=undecided,
    ),
    "congenital-score": Job(
        lambda: children(60), periop.congenital.score, (WEIGHT, *CODED), (DAY, "date_of_birth", "patient_id")
    ),
    "congenital-monitor": Job(
        lambda: children(150),
        lambda path, tables: periop.congenital.monitor(path, tables, follow_up_end=END, limit=4.5),
        (WEIGHT, *CODED),
        (DAY, "date_of_birth", "date_of_death", "patient_id"),
        monitored,
        patient="patient_id",
    ),
    "congenital-develop": Job(
        lambda: children(1200),
        lambda path, tables: periop.congenital.develop(path, tables, follow_up_end=END, low_volume=200),
        (WEIGHT, *CODED),
        (DAY, "date_of_birth", "date_of_death", "patient_id"),
        eligible,
        patient="patient_id",
    ),
    "ehr-train": Job(
        lambda: operations(300),
        lambda path, _: periop.train(
            path,
            complications=["icu"],
            predictors=["age", "albumin"],
            where=WHERE,
            folds=2,
            repeats=1,
            workers=1,
        ),
        ("age", "albumin"),
        ("icu", *CHOSEN),
        lambda result: (result.n, *result.model.predict(operations().head(5)).ravel()),
    ),
}
