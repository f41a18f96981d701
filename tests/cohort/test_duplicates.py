"""Repeated rows are refused only where chance cannot explain them."""

import json

import numpy as np
import polars as pl
import pytest
from checks import refused

import periop
from periop.cli.app import run
from periop.cohort.load import load_cohort
from periop.cohort.repeats.duplicates import DUPLICATE
from periop.synthetic.cohort import synthetic_cohort

COARSE = ["asa", "urgency", "died"]
FINE = ["age", *COARSE]


@pytest.fixture(scope="module")
def export():
    return synthetic_cohort(1200)


def dropped(table):
    """Only the outcome is loaded, so that any identifier is in a column which the analysis does not ask for."""
    return load_cohort(table, {"duplicates": "drop"}, outcome="died").duplicates


JOBS = {
    "validate": lambda table, **more: periop.validate(table, "died", risk="true_risk", **more),
    "develop": lambda table, **more: periop.develop(
        table, "died", predictors=["age"], validation="none", **more
    ),
    "recalibrate": lambda table, **more: periop.recalibrate(
        table, "died", model="sort", validation="none", **more
    ),
    "plan": lambda table, **more: periop.plan(table, date="date", risk="true_risk", stay=2, **more),
    "monitor": lambda table, **more: periop.monitor(table, "died", date="date", risk="true_risk", **more),
}


@pytest.mark.parametrize("job", JOBS.values(), ids=JOBS)
def test_an_export_pasted_twice_is_refused_dropped_or_kept(export, job):
    twice, once = pl.concat([export, export]), job(export)
    with refused("cohort.duplicate_rows", rows=1200, row=1201, original=1):
        job(twice)
    result = job(twice, duplicates="drop")
    assert result.n == once.n
    assert [each.n for each in result.exclusions if each.reason == DUPLICATE] == [1200]
    assert job(twice, duplicates="keep").n == 2 * once.n


def test_the_command_line_names_and_takes_the_option(export, tmp_path, capsys):
    pl.concat([export, export]).write_csv(path := tmp_path / "twice.csv")
    command = ["validate", str(path), "--outcome", "died", "--risk", "true_risk", "--json"]
    assert run(command) == 2
    assert "--duplicates drop" in capsys.readouterr().err
    assert run([*command, "--duplicates", "drop"]) == 0
    assert json.loads(capsys.readouterr().out)["n"] == 1200


@pytest.mark.parametrize("columns", [["patient_id", *COARSE], FINE, COARSE])
def test_exports_that_overlap_are_found_with_or_without_identifiers(export, columns):
    table = pl.concat([export[:900], export[400:]])[columns]
    found = np.flatnonzero(dropped(table))
    # With so few columns, the row on either side of the overlap may match by chance.
    assert set(range(900, 1400)) <= set(found) <= set(range(897, 1403))


def test_a_doubled_table_is_found_after_it_is_sorted(export):
    assert dropped(pl.concat([export, export])[FINE].sort(FINE)).sum() == 1200


def test_a_programs_own_row_numbers_do_not_hide_a_doubled_table(export):
    assert dropped(pl.concat([export, export]).with_row_index("Unnamed: 0")).sum() == 1200


@pytest.mark.parametrize("name", ["MRN", "Case no.", "PatientID", "anything"])
def test_one_repeated_row_counts_if_it_has_an_identifier(export, name):
    table = export[:40][COARSE].with_columns(pl.format("RX{}", pl.int_range(1000, 1040)).alias(name))
    assert np.flatnonzero(dropped(pl.concat([table, table[7]]))).tolist() == [40]


@pytest.mark.parametrize("cells", [["S001", "S002", "S003"] * 100, [None, "unknown", "9999999999"] * 100])
def test_a_surgeons_identifier_or_a_stand_in_is_no_identifier(export, cells):
    assert not dropped(export[:300][COARSE].with_columns(surgeon_id=pl.Series(cells))).any()


def test_repeats_that_a_condition_leaves_out_do_not_matter(export):
    table = pl.concat([export, export.filter(pl.col("age") < 50)])
    assert load_cohort(table, {}, where="age>=50").ledger.used == (export["age"] >= 50).sum()


def test_cares_passes_with_any_of_its_columns_in_any_order(public_data):
    cares = pl.read_csv(public_data / "cares/cares.csv.gz", infer_schema=False)[:-3].drop("Indexno")
    assert cares.height - cares.n_unique() > 1000
    generator = np.random.default_rng(0)
    for size in (1, 2, 3, 5, 8, 12, 20, cares.width):
        columns, order = (list(generator.choice(cares.columns, each, replace=False)) for each in (size, 2))
        for table in (cares, cares.sort(order, maintain_order=True)):
            assert load_cohort(table[columns], {}, columns=columns[:1]).included.all()
