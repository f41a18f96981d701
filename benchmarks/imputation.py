"""Multiple imputation: its speed and its estimates beside mice's on CARES, and its coverage of a known truth."""

import time

import numpy as np
import polars as pl
from scipy.special import expit

from benchmarks.accuracy import CARES
from benchmarks.page import MISSED, RACE, Table, race
from benchmarks.timing import public_data, run_peer
from periop import develop
from periop.stats.imputation.chained import impute
from periop.stats.imputation.rubin import rubins_rules
from periop.stats.imputation.variables import CategoricalVariable, NumericVariable
from periop.stats.regression.logistic import fit_logistic

OUTCOME = "thirtydaymortality"
TRUTH = {"intercept": -2.0, "age": 0.5, "albumin": -0.5, "frail": 0.7, "grade 2": 0.4, "grade 3": 0.9}


def cares():
    """Its 15 predictors and death, with "Not Specified" as missing."""
    table = pl.read_csv(public_data("cares", "cares.csv.gz"), infer_schema=False).drop_nulls("Indexno")
    table = table.select(pl.col(*CARES, OUTCOME).replace({"Not Specified": None, "NA": None}))
    return table.with_columns(pl.col(CARES[:3]).cast(float))


def tables(run):
    yield coverage(run)
    table = cares()
    yield agreement(run, table)
    yield speed(run, table)


def mice(run, table, datasets):
    table.write_csv(run.folder / "cares.csv")
    return run_peer("imputation.R", run.folder / "cares.csv", OUTCOME, datasets)


def speed(run, table):
    variables = [
        NumericVariable.of(each.to_numpy())
        if each.dtype.is_numeric()
        else CategoricalVariable.of(
            each.rank("dense").fill_null(0).cast(int).to_numpy() - 1, each.drop_nulls().n_unique()
        )
        for each in table
    ]
    start = time.process_time()
    for number in range(3):
        impute(variables, run.random(number), iterations=5)
    ours = (time.process_time() - start) / 3
    return Table(
        "imputation",
        RACE,
        [race("One data set of CARES, CPU time", "mice", mice(run, table, 1)["seconds"], ours, 50)],
    )


def agreement(run, table, datasets=20):
    """On every death and one survivor in thirty, which mice can impute in a minute or two."""
    table = table.filter((pl.col(OUTCOME) == "Yes") | (pl.int_range(pl.len()) % 30 == 0))
    table = table.with_columns(pl.col("ASAcategorybinned").replace({"I": "Ii"})).rename({"RDW15.7": "RDW"})
    theirs = {spelt_as_in_r(each["term"]): each for each in mice(run, table, datasets)["pooled"]}
    references = {
        each.name: each.drop_nulls().min() for each in table.drop(OUTCOME) if not each.dtype.is_numeric()
    }
    result = develop(
        table,
        OUTCOME,
        table.columns[:-1],
        impute=datasets,
        validation="none",
        reference=references,
        seed=run.seed,
        duplicates="keep",
    )
    lacking = [each.name for each in table if each.null_count()]
    rows = []
    for label, ours in result.coefficients.items():
        if label.partition("=")[0] in lacking:
            peer = theirs.get(spelt_as_in_r(label)) or theirs[spelt_as_in_r(f"{label}=yes")]
            gap = (ours.estimate - peer["estimate"]) / np.sqrt(2 * peer["b"] / datasets)
            pairs = ((ours.estimate, ours.standard_error), (peer["estimate"], np.sqrt(peer["t"])))
            rows.append(
                [
                    label,
                    *(f"{value:.3g} ({error:.2g})" for value, error in pairs),
                    f"{gap:+.1f}{f' {MISSED}' * int(abs(gap) > 3)}",
                ]
            )
    return Table(
        "imputed estimates", ["Coefficient", "periop (SE)", "mice (SE)", "Gap, in Monte Carlo errors"], rows
    )


def spelt_as_in_r(label):
    return label.lower().replace("=", "")


def simulated(random, n):
    """Answers go missing more often in the old and in those who die, so that the complete cases mislead."""
    age = random.normal(size=n)
    frail = random.random(n) < expit(age - 0.5)
    grade = np.digitize(0.6 * age + 0.5 * frail + random.logistic(size=n), [-0.5, 1.2])
    albumin = -0.4 * age - 0.3 * frail + random.normal(size=n)
    died = random.random(n) < expit(design(age, albumin, frail, grade) @ list(TRUTH.values()))
    lost = random.random((3, n)) < expit(-1.5 + died * (0.5 + 0.8 * age))
    return [
        NumericVariable.of(age),
        NumericVariable.of(np.where(lost[0], np.nan, albumin)),
        CategoricalVariable.of(np.where(lost[1], -1, frail), 2),
        CategoricalVariable.of(np.where(lost[2], -1, grade), 3, ordered=True),
        CategoricalVariable.of(died.astype(int), 2),
    ]


def design(age, albumin, frail, grade):
    return np.column_stack([np.ones(len(age)), age, albumin, frail, grade == 1, grade == 2])


def pooled_fits(random, studies, n, datasets, iterations):
    """Each study's estimates, and whether their 95% intervals hold the truth."""
    truth, estimates, covered = np.array(list(TRUTH.values())), [], []
    for _ in range(studies):
        variables = simulated(random, n)
        drawn = (impute(variables, random, iterations).values for _ in range(datasets))
        fits = [fit_logistic(design(*values[:4]), values[4]) for values in drawn]
        found = rubins_rules(
            [each.coefficients for each in fits], [each.standard_errors for each in fits], n - len(truth)
        )
        low, high = found.limits(0.95)
        estimates.append(found.estimate)
        covered.append((low < truth) & (truth < high))
    return np.array(estimates), np.array(covered)


def coverage(run, studies=1000):
    estimates, covered = pooled_fits(run.random(), studies, n=1500, datasets=5, iterations=5)
    rows = [
        [
            name,
            f"{truth:.2f}",
            f"{found.mean():.3f}",
            f"{found.std():.3f}",
            f"{share:.1%}{f' {MISSED}' * (not 0.93 <= share <= 0.97)}",
        ]
        for (name, truth), found, share in zip(TRUTH.items(), estimates.T, covered.mean(axis=0), strict=True)
    ]
    return Table("imputation coverage", ["Coefficient", "Truth", "Mean estimate", "Its SD", "Coverage"], rows)
