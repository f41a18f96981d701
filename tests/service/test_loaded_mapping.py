"""A mapping file means on the spreadsheet page what it means at the command line."""

import polars as pl
import pytest
from checks import refused

import periop
from periop.models.catalogue import choose
from periop.service.settings import Settings
from periop.service.uploads import jobs
from periop.service.uploads.orders import Brief, Order
from periop.service.uploads.survey import look_over

TABLE = (
    "ASA grade,urgency,severity,weight,Op date,surgeon,Specialty,died\n4,Urgent,major,180,2024-01-05,A,x,0\n"
)


@pytest.fixture
def slots(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "t.csv").write_text(TABLE)

    def of(model, mapping, **more):
        order = Order(
            step="inspect", job="monitor", file_name="t.csv", models=[model], mapping=mapping, **more
        )
        return {slot.name: slot for slot in look_over(tmp_path / "t.csv", order, [choose(model)], 100).slots}

    return of


def test_a_section_needs_no_column_and_may_be_named_after_one(slots):
    mapping = '[asa]\nmissing = ["4"]\n[weight]\nunit = "lb"\n[surgeon]\nvalues = { A = "B" }\n'
    found = slots("srs", mapping, roles={"unit": {"column": "surgeon"}})
    assert (found["asa"].choice.column, found["asa"].choice.meaning_of("4")) == ("ASA grade", "unknown")
    assert found["asa"].unshown == {}
    assert found["unit"].choice.values == {"A": "B"}
    (weight,) = (slot for slot in slots("euroscore2", mapping).values() if slot.choice.column == "weight")
    assert weight.choice.unit == "lb"


def test_a_mapped_column_that_is_absent_is_not_replaced_by_another(slots):
    asa = slots("srs", '[asa]\ncolumn = "ASA_preop"\n')["asa"]
    assert (asa.choice.source, "ASA_preop" in asa.fault) == ({}, True)


def test_a_column_with_an_inputs_name_is_not_exchanged_for_that_input(tmp_path):
    roles = {"outcome": {"column": "died"}, "unit": {"column": "Specialty"}}
    inputs = {"specialty": {"constant": "other"}}
    order = Order(step="run", job="funnel", file_name="t.csv", models=["sort"], roles=roles, inputs=inputs)
    with refused("upload.column_shadowed"):
        jobs.run(tmp_path / "t.csv", order, [choose("sort")], Brief.of(Settings.load(["sort"])))


def test_an_event_that_the_mapping_turns_round_is_refused():
    table = pl.DataFrame({"alive": [0, 1, 1, 1], "risk": [0.4, 0.1, 0.2, 0.3]})
    mapping = {"alive": {"values": {"0": "yes", "1": "no"}}}
    with refused("outcome.event_recoded"):
        periop.validate(table, "alive", risk="risk", event="0", mapping=mapping)
    assert periop.validate(table, "alive", risk="risk", mapping=mapping).events == 1
