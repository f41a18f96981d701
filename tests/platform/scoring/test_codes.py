"""The platform's own codes, written out, filled in and given back."""

import polars as pl

from periop.cli.app import run
from periop.platform.scoring.codes import stored_unread_codes
from tests.platform.live import booking, concept, haemoglobin, patient


def test_local_codes_once_filled_in_give_the_same_risk(ward, tmp_path):
    test = {"coding": [{"system": "urn:lab", "code": "007", "display": "Hb"}]}
    ward.post(patient(), booking(), haemoglobin(7.9))
    ward.post(
        patient("p2"),
        booking("b2", "p2", code=concept("urn:theatre", "CABG")),
        haemoglobin(7.9, "o2", "p2", code=test),
    )
    tables = tmp_path / "tables"
    assert run(["ehr", "codes", "--database", str(ward.address), "--out", str(tables)]) == 0
    for name, meaning in (("tests", "accept"), ("operations", "icd9proc 36.12")):
        path = tables / f"local_{name}.csv"
        pl.read_csv(path, infer_schema=False).with_columns(meaning=pl.lit(meaning)).write_csv(path)
    assert stored_unread_codes(str(ward.address), out=tables).is_empty()

    ward.configure(tables=tables)
    ward.rescorer.catch_up()
    standard, local = (ward.planned(name)[0].prediction.risks for name in ("p1", "p2"))
    assert local == standard
