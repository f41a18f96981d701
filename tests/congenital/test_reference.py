"""Against the audit's own R program and UCL's, on invented records that cannot be committed."""

import shutil

import numpy as np
import polars as pl
import pytest
from checks import warned

import periop
from periop import congenital

INPUTS = ["id", "age_years", "weight_kg", "procedure_type", "diagnoses", "comorbidities", "procedures"]
REASONS = {
    "age_18_or_over": "age 18 or over",
    "procedure_type": "procedure type",
    "lung_transplant": "lung transplant",
    "no_qualifying_procedure": "no qualifying procedure code",
    "age_or_weight_invalid": "^(age|weight) (missing|.* is implausible)",
}


@pytest.fixture(scope="module")
def expected(public_data):
    folder = public_data.parent / "reference" / "congenital"
    return lambda name: pl.read_csv(folder / f"{name}-expected.csv", infer_schema=False)


def test_every_allocation_is_the_audits(expected, ucl_tables):
    wanted = expected("allocation")
    given = wanted.drop("allocation").with_columns(age=1.5, weight=10, comorbidities=pl.lit(""))
    assert (len(wanted), wanted["allocation"].n_unique()) == (2000, 74)
    assert (
        congenital.score(given, ucl_tables, as_given=True)["allocation"].to_list()
        == wanted["allocation"].to_list()
    )


def test_every_risk_group_flag_and_exclusion_is_ucls(expected, ucl_tables, tmp_path):
    wanted = expected("prais4")
    wanted[INPUTS].write_csv(tmp_path / "extract.csv")
    with warned("columns.not_understood"):
        found = congenital.score(tmp_path / "extract.csv", ucl_tables)
    included = wanted["excluded"].is_null()
    assert (len(found), included.sum()) == (400, 370)
    np.testing.assert_allclose(found["prais4_risk"], wanted["risk"].cast(float), rtol=0, atol=1e-12)
    for name in wanted.columns[8:-2]:
        assert found[name].cast(str).filter(included).to_list() == wanted[name].filter(included).to_list(), (
            name
        )
    for reason, words in REASONS.items():
        notes = found["prais4_note"].filter(wanted["excluded"] == reason)
        assert len(notes)
        assert notes.str.contains(words).all(), reason


def test_prais4_scores_rows_that_already_have_their_groups(expected):
    wanted = expected("prais4").filter(pl.col("excluded").is_null())
    found = periop.score(wanted, "prais4")
    np.testing.assert_allclose(found["prais4_risk"], wanted["risk"].cast(float), rtol=0, atol=1e-12)


def test_the_coefficients_are_those_in_ucls_file(ucl_tables):
    published = pl.read_csv(ucl_tables / "PRAIS_model_coefficients.txt", separator="\t")["coefficient"]
    formula = periop.load_model("prais4").outcome().formula
    ours = [
        each for term in formula.terms for each in getattr(term, "coefficients", ()) or term.values.values()
    ]
    assert [*ours, formula.intercept] == published.to_list()


def test_the_tables_are_found_in_a_download_of_the_whole_repository(expected, ucl_tables, tmp_path):
    for path in ucl_tables.glob("*.txt"):
        part = "05 Risk models" if "broad" in path.name else "03 Diagnosis and comorbidity identification"
        folder = tmp_path / "CHD-research-code-main" / part / "mapping files"
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, folder)
    wanted = expected("prais4").head(5)
    found = congenital.score(wanted[INPUTS], tmp_path)
    np.testing.assert_allclose(found["prais4_risk"], wanted["risk"].cast(float), rtol=0, atol=1e-12)


def test_a_spreadsheet_that_dropped_the_zero_of_a_code_changes_nothing(ucl_tables):
    baby = {"age_days": 5, "weight_g": 3200, "procedure_type": 1, "comorbidities": None, "procedures": 121000}
    found = congenital.score(pl.DataFrame([baby | {"diagnoses": 10109}]), ucl_tables)
    assert found["prais4_risk"][0] == pytest.approx(0.052553, abs=5e-7)
