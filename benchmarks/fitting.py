"""Fitting beside rms and mgcv in R, and glum and statsmodels in Python. Neither side's time includes reading a file."""

import numpy as np
import polars as pl

from benchmarks.page import RACE, Table, race
from benchmarks.timing import best_time, check_agreement, run_peer
from periop import stats
from periop.development.design.dataset import Dataset, Number
from periop.development.methods.gam.method import GamMethod
from periop.development.methods.logistic.method import LogisticMethod
from periop.development.resampling.scheme import Scheme
from periop.development.resampling.validation import validate_internally
from periop.link import expit
from periop.stats.performance.record import PerformanceWithCurve
from periop.stats.regression.logistic import fit_logistic
from periop.vocabulary.inputs import NumberInput

R_PEER, PYTHON_PEER = "fitting.R", "fitting_peers.py"


def with_outcome(columns, log_odds, random, rate=0.014):
    """The columns and an outcome ``y`` that occurs at this rate."""
    shifts = np.linspace(-12, 2, 141)
    shift = np.interp(rate, [expit(log_odds[:20_000] + each).mean() for each in shifts], shifts)
    return pl.DataFrame(
        columns | {"y": (random.random(len(log_odds)) < expit(log_odds + shift)).astype(np.int64)}
    )


def linear_cohort(x, effects, random):
    return with_outcome({f"x{i}": column for i, column in enumerate(x.T)}, x @ effects, random)


def as_data(table):
    numbers = table.drop("y").cast(pl.Float64)
    predictors = [Number(NumberInput(name=each.name, label=each.name), each.to_numpy()) for each in numbers]
    return Dataset.of(predictors, table["y"].to_numpy() == 1)


def optimism(run):
    """Ours also gives the corrected calibration curve, which in rms would be a second run."""
    for kind, target in (("discrete", 200), ("continuous", 25)):
        random = run.random(1)
        x = random.normal(size=(17_845, 6))
        if kind == "discrete":
            x = np.digitize(x, [0.3, 1.2]).clip(max=[2, 2, 2, 1, 1, 1]).astype(np.float64)
        table = linear_cohort(x, np.array([1.1, 0.8, 0.7, 0.6, 0.5, 0.4]), random)
        table.write_csv(run.folder / "train.csv")

        def ours(table=table):
            data, method = as_data(table), LogisticMethod()
            apparent = PerformanceWithCurve.of(data.outcome, expit(method.fit(data).log_odds(data)), 0.95)
            corrected = validate_internally(method, data, apparent, Scheme("bootstrap"), 0.95).performance
            return [corrected.auroc.estimate, corrected.calibration_slope.estimate]

        (seconds, answer), theirs = best_time(ours, 3), run_peer(R_PEER, "optimism", run.folder / "train.csv")
        check_agreement("optimism", answer, theirs["answer"], 0.008)  # the resamples differ
        yield race(
            f"Optimism, 1,000 resamples, 17,845 × 6, {kind}",
            "rms::validate",
            theirs["seconds"],
            seconds,
            target,
        )


def logistic(run):
    random, arrays = run.random(2), run.folder / "arrays.npz"
    x = random.normal(size=(1_000_000, 50))
    y = linear_cohort(x, random.normal(0, 0.2, 50), random)["y"].to_numpy()
    np.savez(arrays, x=x, y=y)
    design = np.column_stack([np.ones(len(x)), x])
    (seconds, fit), theirs = (
        best_time(lambda: fit_logistic(design, y), 3),
        run_peer(PYTHON_PEER, "fit", arrays),
    )
    check_agreement("fit", fit.coefficients, theirs["answer"], 5e-3)  # glum stops sooner than we do
    yield race("Logistic fit, 1M × 50, ours with standard errors", "glum", theirs["seconds"], seconds, 2)

    x = (random.random((11_219, 45)) < random.uniform(0.08, 0.4, 45)).astype(np.float64)
    table = linear_cohort(x, np.where(np.arange(45) < 6, 1.0, 0), random)
    np.savez(arrays, x=x, y=table["y"].to_numpy())
    seconds, fit = best_time(lambda: LogisticMethod(eliminate=0.05).fit(as_data(table)), 3)
    theirs = run_peer(PYTHON_PEER, "elimination", arrays)
    check_agreement("elimination", fit.selection.fit.coefficients, theirs["answer"], 1e-6)
    yield race("Backward elimination, 11,219 × 45", "statsmodels", theirs["seconds"], seconds, 10)


def gam(run):
    """Our held-out AUROC may be at most 0.003 below bam's. Each row shows the difference."""
    for rate, target in ((0.014, 10), (0.2, 5)):
        random, size = run.random(3), 51_250 + 100_000
        smooth, flags = (
            random.normal(size=(30, size)),
            random.random((100, size)) < random.uniform(0.05, 0.3, (100, 1)),
        )
        log_odds = (
            0.5 * np.sin(2 * smooth[:3]).sum(0)
            + 0.15 * (smooth[3:6] ** 2).sum(0)
            + 0.35 * smooth[6:12].sum(0)
        )
        columns = {f"s{i}": each.round(4) for i, each in enumerate(smooth)}
        columns |= {f"x{i}": each.astype(np.int64) for i, each in enumerate(flags)}
        table = with_outcome(columns, log_odds + random.normal(0, 0.5, 20) @ flags[:20], random, rate)
        train, test = table.head(41_000), table.tail(100_000)
        train.write_csv(run.folder / "train.csv")
        test.write_csv(run.folder / "test.csv")
        theirs, tested = (
            run_peer(R_PEER, "gam", run.folder / "train.csv", run.folder / "test.csv"),
            as_data(test),
        )
        for method, title in ((GamMethod(), "default"), (GamMethod(shrink=False), "no shrinkage")):
            seconds, fit = best_time(lambda method=method, train=train: method.fit(as_data(train)), 3)
            gain = stats.auroc(tested.outcome, fit.log_odds(tested)).estimate - theirs["answer"]
            check_agreement("GAM", min(gain, 0), 0, 0.003)
            work = f"GAM, 41,000 × (30 splines + 100), {rate:.1%} events, {title}, AUROC {gain:+.4f}"
            yield race(work, "mgcv::bam", theirs["seconds"], seconds, target)
        if rate == 0.014:
            whole, scheme = as_data(table.head(51_250)), Scheme("cv", repeats=2)
            seconds, _ = best_time(
                lambda whole=whole, scheme=scheme: validate_internally(
                    GamMethod(), whole, None, scheme, 0.95
                ),
                2,
            )
            yield race(
                "The default GAM, per fold of a cross-validation, with scoring",
                "mgcv::bam",
                theirs["seconds"],
                seconds / 10,
                15,
            )


def tables(run):
    yield Table("fitting", RACE, [*optimism(run), *logistic(run), *gam(run)])
