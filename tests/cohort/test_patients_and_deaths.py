import numpy as np
import polars as pl
import pytest
from checks import refused

import periop
from periop.cohort.calendar import Calendar
from periop.cohort.deaths import read_deaths
from periop.cohort.load import load_cohort
from periop.cohort.patients import read_patients


def patients(*cells):
    return read_patients(
        load_cohort(pl.DataFrame({"id": cells}), {"duplicates": "keep"}, columns=["id"]).data, "id"
    )


@pytest.mark.parametrize(
    "spellings",
    [
        (
            "999 000 0018",
            "9990000018",
            "999-000-0018",
            "9990000018.0",
            "'9990000018",
            "999\u00a0000\u00a00018",
        ),
        ("rx 123", "RX123", " Rx123 "),
    ],
)
def test_spellings_of_one_identifier_are_one_patient(spellings):
    assert set(patients(*spellings).codes) == {0}


def test_leading_zeros_and_punctuation_tell_patients_apart():
    assert len(set(patients("123", "0123", "1-23", "12-3", "12.3", "12.30").codes)) == 6


def test_a_stand_in_is_nobody():
    found = patients("7", "999 999 9999", "0000000000", "TBC", "xxxx", "#REF!", "unknown", None)
    assert (found.codes.tolist(), tuple(found.labels)) == ([0, *[-1] * 7], ("7",))


def test_a_death_is_not_counted_twice_for_the_spaces_in_an_identifier(tmp_path):
    path = tmp_path / "id-spacing.csv"
    path.write_text("id,date,risk,died\n999 000 0018,2024-01-02,0.3,1\n9990000018,2024-01-05,0.3,1\n")
    assert periop.monitor(path, "died", date="date", risk="risk", patient="id").observed == 1


def vital(cells, **section):
    table = pl.DataFrame({"dod": ["2024-01-05", *cells]})
    data = load_cohort(table, {"mapping": {"dod": section}}, columns=["dod"]).data
    day, unknown = read_deaths(data, "dod", Calendar())
    return np.select([unknown, np.isnan(day)], ["unknown", "alive"], "dead").tolist()[1:]


def test_only_an_empty_cell_or_null_is_alive():
    assert vital([None, " ", "NULL", "unknown", "NK", "?", "#REF!", "NA"]) == ["alive"] * 3 + ["unknown"] * 5


def test_r_writes_an_empty_cell_as_na():
    assert vital(["NA", "NA", "unknown"]) == ["alive", "alive", "unknown"]


def test_a_word_that_most_patients_have_must_be_explained():
    cells = [None, *["N/A"] * 6]
    with refused("deaths.alive_or_unknown", value="N/A"):
        vital(cells)
    assert vital(cells, values={"N/A": ""}) == vital(cells, missing=["N/A"]) == ["alive"] * 7


def test_a_placeholder_that_is_listed_as_missing_is_alive_only_if_it_is_the_rule():
    assert vital(["1900-01-01"] * 3, missing=["1900-01-01"]) == ["alive"] * 3
    assert vital(["1900-01-01", None, None], missing=["1900-01-01"]) == ["unknown", "alive", "alive"]
