"""Posting, posting again, and correcting."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest
from checks import refused
from hypothesis import given
from hypothesis import strategies as st

from periop.ehr.sources.fhir.revisions import replaces
from periop.errors import InputError
from periop.platform.db import schema
from periop.platform.fhir import ingestion
from periop.platform.fhir.bundles import read_bundle
from periop.platform.fhir.histories import read_entries
from periop.platform.fhir.loading import collection
from tests.platform.live import (
    FEED,
    appointment,
    at,
    booking,
    concept,
    diagnosis,
    haemoglobin,
    patient,
    procedure,
    stay,
)


def test_posting_again_changes_nothing(ward):
    bundle = [patient(), booking(), haemoglobin(9.5)]
    assert ward.post(*bundle) == ["created"] * 3
    before = [ward.rows(table) for table in schema.metadata.sorted_tables]
    ward.wait(minutes=1)
    assert ward.post(*bundle) == ["unchanged"] * 3
    assert [ward.rows(table) for table in schema.metadata.sorted_tables] == before


def test_corrections_replace_what_they_correct_and_predictions_are_kept(ward):
    ward.post(patient(), booking(), haemoglobin(9.5), diagnosis("428.0"))
    (first,) = ward.rows(schema.predictions)
    assert first.inputs["charlson_heart_failure"] == 1
    ward.post(haemoglobin(13, status="corrected"))
    assert ward.post(haemoglobin(9.5), id="sent-late") == ["outdated"]
    assert [ward.inputs()[f"lab_haemoglobin_{each}"] for each in ("min", "count")] == [13, 1]
    ward.post({"resourceType": "Observation", "id": "o1", "status": "entered-in-error"})
    assert "lab_haemoglobin_last" not in ward.inputs()
    ward.post(entry=[{"request": {"method": "DELETE", "url": "Condition/c1"}}])
    assert ward.inputs()["history"] == "unknown"
    assert len(ward.rows(schema.predictions)) == 4
    assert first in ward.rows(schema.predictions)


def test_a_retry_does_not_undo_a_later_change_but_a_new_bundle_may(ward):
    ward.post(patient(), booking(hours=5), id="one")
    ward.post(booking(hours=30), id="two")
    assert ward.post(patient(), booking(hours=5), id="one") == ["unchanged", "outdated"]
    assert ward.planned()[0].booked_for.isoformat() == at(30)
    ward.post(booking(hours=5), id="three")
    assert ward.planned()[0].booked_for.isoformat() == at(5)


@pytest.mark.parametrize(
    "versions",
    [
        [{"meta": {"versionId": number}} for number in ("2", "9", "10")],
        [
            {"meta": {"lastUpdated": f"2024-03-04T{time}"}}
            for time in ("09:00:00+02:00", "08:00:00Z", "04:00:00-05:00")
        ],
        [haemoglobin(9, status=status) for status in ("preliminary", "final", "amended", "entered-in-error")],
        [haemoglobin(9, status="corrected", issued=at(hours)) for hours in (-2, -1, 0)],
    ],
)
def test_the_last_version_stands_in_any_order(versions):
    for first, *later in itertools.permutations(versions):
        for each in later:
            first = each if replaces(each, first) else first
        assert first == versions[-1]


@pytest.mark.parametrize("versions", [(None, None), ({"versionId": "1"}, {"versionId": "3"})])
def test_what_was_deleted_can_be_posted_anew_but_not_by_a_retry(ward, versions):
    first, deletion = (
        haemoglobin(7, meta=versions[0]),
        [{"request": {"method": "DELETE", "url": "Observation/o1"}}],
    )
    ward.post(patient(), booking())
    fates = [ward.post(first, id="1"), ward.post(entry=deletion, id="2"), ward.post(first, id="1")]
    fates += [ward.post(haemoglobin(6, meta=versions[1])), ward.post(entry=deletion, id="2")]
    assert fates == [["created"], ["updated"], ["outdated"], ["updated"], ["outdated"]]
    assert ward.inputs()["lab_haemoglobin_last"] == 6


def test_a_result_that_was_filed_under_the_wrong_patient_leaves_them(ward):
    ward.post(patient(), booking(), patient("p2"), booking("b2", "p2"), haemoglobin(7))
    ward.post(haemoglobin(7, of="p2", status="corrected"))
    assert [ward.inputs(each).get("lab_haemoglobin_last") for each in ("p1", "p2")] == [None, 7]


def test_records_may_arrive_before_what_they_refer_to(ward):
    order = {"resourceType": "MedicationRequest", "id": "m1", "status": "active", "intent": "order"}
    order |= {"subject": {"reference": "Patient/p1"}, "authoredOn": at(-2)}
    ward.post(order | {"medicationReference": {"reference": "Medication/d1"}}, booking(), stay())
    assert "has not arrived" in ward.planned()[0].details["problem"]
    ward.post(patient())
    ward.post({"resourceType": "Medication", "id": "d1", "code": {"text": "Furosemide"}})
    ward.rescorer.catch_up()
    assert (ward.inputs()["drug_diuretic"], ward.inputs()["drug_statin"]) == (1, 0)


@pytest.mark.parametrize("link", ["replaced-by", "refer", "seealso"])
def test_merged_records_are_one_patient_until_the_merge_is_undone(ward, link):
    ward.post(patient(), booking(), patient("old"), haemoglobin(8, of="old"))
    ward.post(patient("old", link=[{"type": link, "other": {"reference": "Patient/p1"}}]))
    assert ward.inputs("p1")["lab_haemoglobin_last"] == ward.inputs("old")["lab_haemoglobin_last"] == 8
    ward.post(patient("old"))
    ward.rescorer.catch_up()
    assert "lab_haemoglobin_last" not in ward.inputs()
    assert ward.planned("old") == []


def test_references_within_a_transaction(ward):
    subject = {"subject": {"reference": "urn:uuid:11"}}
    nameless = {key: value for key, value in haemoglobin(8).items() if key != "id"}
    entries = [{"fullUrl": "urn:uuid:11", "resource": patient()}, {"resource": nameless | subject}]
    entries += [{"resource": booking() | subject}, {"resource": {"resourceType": "Claim", "id": "x"}}]
    assert ward.post(entry=entries) == ["created", "created", "created", "ignored"]
    assert ward.post(entry=entries, id="again")[:3] == ["unchanged"] * 3
    assert ward.inputs()["lab_haemoglobin_count"] == 1


def test_nothing_is_kept_where_erasure_could_not_find_it(ward):
    with refused("fhir.subject_not_in_bundle", field="Bundle.entry[1]"):
        ward.post(patient(), haemoglobin(5, subject={"reference": "urn:uuid:1111"}))
    ward.post(haemoglobin(5, status="entered-in-error", subject={"display": "A name"}))
    (row,) = ward.rows(schema.resources)
    assert row.body == '{"id":"o1","resourceType":"Observation","status":"entered-in-error"}'


def test_a_failure_part_way_writes_nothing(ward, monkeypatch):
    monkeypatch.setattr(ingestion, "log_access", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        ward.post(patient(), booking())
    assert ward.rows(schema.resources) == ward.rows(schema.patients) == ward.rows(schema.receipts) == []


def test_bundles_that_arrive_together_all_count(ward):
    ward.post(patient(), booking())
    with ThreadPoolExecutor(6) as pool:
        list(
            pool.map(lambda number: ward.post(haemoglobin(10, f"o{number}", hours=-2.1 - number)), range(12))
        )
    ward.rescorer.catch_up()
    assert ward.inputs()["lab_haemoglobin_count"] == 12


def test_work_on_records_that_changed_meanwhile_is_thrown_away(ward, monkeypatch):
    ward.post(patient(), booking())
    load = ward.rescorer.load

    def overtaken(*arguments):
        loaded = load(*arguments)
        monkeypatch.undo()
        ingestion.ingest(ward.database, read_bundle(collection([haemoglobin(12, status="corrected")])), FEED)
        return loaded

    monkeypatch.setattr(ward.rescorer, "load", overtaken)
    ward.post(haemoglobin(6))
    assert {row.inputs.get("lab_haemoglobin_last") for row in ward.rows(schema.predictions)} == {None, 12}


@pytest.mark.parametrize(
    ("resource", "code"),
    [
        (haemoglobin(9, subject=None), "no_subject"),
        (haemoglobin(9, subject={"display": "A name"}), "no_subject"),
        (haemoglobin(9, "a b"), "bad_id"),
        (haemoglobin(9, code="718-7"), "malformed"),
        (haemoglobin(float("inf")), "malformed"),
        (patient("p2", name="A name"), "malformed"),
        (procedure(status="not-done", basedOn="b1"), "malformed"),
        (patient("p2", link=[{"type": "replaced-by", "other": {"display": "p1"}}]), "link_names_nobody"),
        (booking(status="booked"), "bad_status"),
        (booking(occurrenceDateTime="04/03/2024"), "bad_time"),
        (booking(code=concept("urn:local", 12)), "malformed"),
        ("text", "malformed"),
    ],
)
def test_a_malformed_entry_refuses_the_bundle_and_is_named(resource, code):
    with refused(f"fhir.{code}", field="Bundle.entry[1]"):
        read_bundle(collection([patient(), resource]))


_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=4),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["coding", "code", "start"]), inner)
    ),
    max_leaves=4,
)


@given(
    st.sampled_from([patient(), booking(), appointment(), haemoglobin(9), stay(), diagnosis("412")]),
    st.data(),
)
def test_any_damage_is_either_read_or_refused(resource, data):
    damaged = resource | {
        data.draw(st.sampled_from([*resource, "meta", "link", "category"])): data.draw(_JSON)
    }
    try:
        found = len(read_bundle(collection([damaged])).entries)
    except InputError as error:
        found = error.field
    assert found in (1, "Bundle.entry[0]")


def test_a_bed_brings_its_ward_whenever_that_arrives(ward):
    bed = {"resourceType": "Location", "id": "bed", "partOf": {"reference": "Location/unit"}}
    ward.post(patient(), stay() | {"location": [{"location": {"reference": "Location/bed"}}]}, bed)
    (before,) = ward.rows(schema.patients)
    ward.post({"resourceType": "Location", "id": "unit", "name": "ICU"})
    with ward.database.reading() as connection:
        assert {each.id for each in read_entries(connection, ["p1"])[1]} == {"bed", "unit"}
    assert ward.rows(schema.patients)[0].revision != before.revision
