"""A random intercept beside lme4's glmer, in CPU time. Neither side's includes reading a file."""

import time
import timeit

import polars as pl

from benchmarks.fitting import with_outcome
from benchmarks.page import RACE, Table, race
from benchmarks.timing import check_agreement, run_peer
from periop.parallel.blas import one_blas_thread
from periop.stats.regression.random_intercept import fit_random_intercept

PATIENTS, CENTRES, PREDICTORS = 41_000, 120, 9


def cohort(random):
    """Centres of very different sizes, with 2% mortality. Four predictors are numbers and the rest yes or no."""
    sizes = random.lognormal(0, 0.7, CENTRES)
    centre = random.choice(CENTRES, PATIENTS, p=sizes / sizes.sum())
    x = random.normal(size=(PREDICTORS, PATIENTS)).round(3)
    x[4:] = x[4:] > 0.7
    log_odds = random.normal(0, 0.5, PREDICTORS) @ x + random.normal(0, 0.35, CENTRES)[centre]
    return with_outcome(
        {f"x{i}": each for i, each in enumerate(x)} | {"centre": centre}, log_odds, random, 0.02
    )


def tables(run):
    table = cohort(run.random(1))
    table.write_csv(path := run.folder / "patients.csv")

    @one_blas_thread()
    def ours():
        design = table.select(pl.lit(1.0), "^x.*$").to_numpy()
        return fit_random_intercept(design, table["y"].to_numpy(), table["centre"].to_numpy())

    fit, theirs = ours(), run_peer("hospitals.R", path)
    seconds = min(timeit.repeat(ours, timer=time.process_time, number=1))
    for name, found in (
        ("coefficients", fit.coefficients),
        ("sd", fit.variance**0.5),
        ("modes", fit.intercepts),
    ):
        check_agreement(name, found, theirs[name], 2e-3)  # glmer stops sooner than we do
    check_agreement("deviance", fit.deviance, theirs["deviance"], 0.05)
    work = f"A random intercept, {PATIENTS:,} patients, {CENTRES} centres, {PREDICTORS + 1} coefficients"
    yield Table("hospitals", RACE, [race(work, "lme4::glmer", theirs["seconds"], seconds, 50)])
