import json
from pathlib import Path
from string import ascii_uppercase, digits

import numpy as np
import polars as pl
import pytest

from periop.ehr.features.comorbidity import charlson_columns, condition_columns, conditions_in
from periop.ehr.terminology.lookups import default_lookups

GOLD = json.loads((Path(__file__).parents[2] / "gold" / "comorbidity.json").read_text())
SYSTEMS = {"icd9": "icd9cm", "icd10": "icd10cm"}
PAIRS = [f"{number:02}" for number in range(100)]
UNIVERSE = {
    "icd9": [
        stem + ending
        for stem in [*(f"{number:03}" for number in range(1000)), *(f"V{pair}" for pair in PAIRS)]
        for ending in ["", *digits, *PAIRS]
    ],
    "icd10": [
        letter + pair + ending for letter in ascii_uppercase for pair in PAIRS for ending in ["", *digits]
    ],
}


def index_of(system, *codes):
    diagnoses, charlson = (
        pl.DataFrame({"case": 0, "system": system, "code": codes}),
        default_lookups().charlson,
    )
    return pl.DataFrame(charlson_columns(*conditions_in(diagnoses, 1, [charlson]))).row(0, named=True)


@pytest.mark.parametrize("version", SYSTEMS)
@pytest.mark.parametrize("index", ["charlson", "elixhauser"])
def test_every_possible_code_is_classed_as_in_r(index, version):
    codes = getattr(default_lookups(), index)
    masks = np.array([codes.bits(SYSTEMS[version], code) for code in UNIVERSE[version]])
    positions = {name: np.flatnonzero(masks & codes.bit(name)) + 1 for name in codes.names}
    ours = {name: [len(found), found.sum()] for name, found in positions.items()}
    assert ours == dict(zip(codes.names, GOLD[f"{index} {version}"]["members"], strict=True))


@pytest.mark.parametrize("version", SYSTEMS)
@pytest.mark.parametrize("index", ["charlson", "elixhauser"])
def test_patients_have_the_conditions_and_index_that_r_gives(index, version):
    patients, codes = GOLD[f"{index} {version}"]["patients"], getattr(default_lookups(), index)
    rows = [
        (at, SYSTEMS[version], code) for at, (written, *_) in enumerate(patients) for code in written.split()
    ]
    diagnoses = pl.DataFrame(rows, ["case", "system", "code"], orient="row")
    (found,) = conditions_in(diagnoses, len(patients), [codes])
    flags = pl.DataFrame(condition_columns(found))
    assert ["".join(map(str, each)) for each in flags.rows()] == [each[1] for each in patients]
    if index == "charlson":
        assert charlson_columns(found)[0].to_list() == [each[2] for each in patients]


def test_leading_zeros_and_dots_are_kept_in_mind():
    assert index_of("icd9cm", "016.72")["index"] == 0
    assert index_of("icd9cm", "16.22")["index"] == 0
    assert index_of("icd9cm", "042")["aids"] == index_of("icd9cm", "42")["aids"] == 1
    assert [index_of("icd10cm", code)["myocardial_infarction"] for code in ("I21.0", "I210", "i21.0 ")] == [
        1,
        1,
        1,
    ]


@pytest.mark.parametrize(
    ("codes", "index"),
    [(["I50.0", ""], 1), (["I50.0", None], 1), (["I21.0", "I21.4", "I25.2"], 1), (["E11.9", "E11.2"], 2)],
)
def test_blanks_and_repeats_add_nothing(codes, index):
    assert index_of("icd10cm", *codes)["index"] == index


def test_a_code_is_read_in_its_own_system():
    # V43.4 is a replaced blood vessel in ICD-9, and a car crash in ICD-10.
    assert [index_of(system, "V434")["index"] for system in SYSTEMS.values()] == [1, 0]
