"""The three congenital commands, small and large, beside a plain copy of the same file.

    python benchmarks/congenital.py [UCL_TABLES]

There is no open peer, so the yardstick is Polars reading and writing the extract. Risks are checked against those
from which the synthetic deaths were drawn. Given UCL's tables, it also scores records of random real codes with
long labels, in which hardly a cell repeats.
"""

import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import polars as pl
from timing import PERIOP, best_time, check_agreement, print_table, time_command

from periop import PeriopWarning, congenital
from periop.congenital.code_tables import QUALIFYING_RANK, read_code_tables
from periop.synthetic.congenital import CENTRES, synthetic_extract, write_synthetic_tables

CHILDREN = (2_000, 90_000, 900_000)


def with_random_codes(extract, tables):
    random, known = np.random.default_rng(1), read_code_tables(tables)

    def cells(codes, count):
        drawn = (
            pl.Series(codes).gather(random.integers(len(codes), size=len(extract))) for _ in range(count)
        )
        return pl.concat_str(
            [pl.lit(each + ". A label of about the usual length") for each in drawn], separator=";"
        )

    return extract.with_columns(
        cells(known.ranked(*range(1, QUALIFYING_RANK)), 4).alias("2.01 Diagnosis"),
        cells(list(known.risk_factors), 1).alias("2.07 Comorbid conditions"),
        cells(known.ranked(QUALIFYING_RANK), 2).alias("3.09 Operation performed"),
    )


def check_risks(path, tables):
    scored = congenital.score(path, tables).filter(pl.col("prais4_note").is_null(), centre=CENTRES[0])
    faultless = scored.filter(pl.col("true_risk").is_not_null())
    # A few slipped decimal points leave a weight that is still plausible.
    agree = (faultless["prais4_risk"] - faultless["true_risk"].cast(float)).abs() < 1e-12
    check_agreement("the share of risks that are the true ones", agree.mean(), 1, 0.002)


def timings(label, path, tables, jobs):
    rows = pl.scan_csv(path).select(pl.len()).collect().item()
    repeats, out = 3 if rows < 500_000 else 1, path.with_name("out.csv")
    copy, _ = best_time(lambda: pl.read_csv(path, infer_schema=False).write_csv(out), repeats)
    for job in jobs:
        library, _ = best_time(lambda job=job: getattr(congenital, job)(path, tables), repeats)
        extra = ["--out", out] if job == "score" else []
        seconds, _ = time_command(
            PERIOP, "congenital", job, path, "--tables", tables, *extra, repeats=repeats
        )
        yield [job, label, f"{rows:,}", copy, library, seconds]


def main(ucl_tables=None):
    warnings.simplefilter("ignore", PeriopWarning)
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        path, tables = Path(folder) / "extract.csv", Path(folder) / "tables"
        write_synthetic_tables(tables)
        for children in CHILDREN:
            extract = synthetic_extract(children)
            extract.write_csv(path)
            check_risks(path, tables)
            rows += timings("synthetic", path, tables, ["score", "monitor", "develop"])
            if ucl_tables:
                with_random_codes(extract, ucl_tables).write_csv(path)
                rows += timings("random codes", path, ucl_tables, ["score"])
    print_table(["Job", "Extract", "Records", "Plain copy, s", "Library, s", "Command, s"], rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
