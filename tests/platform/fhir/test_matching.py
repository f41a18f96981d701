"""Bundles as interface engines send them: conditional, with a new urn:uuid for everything in each message."""

import json
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from checks import refused
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from periop.platform.db import schema
from periop.platform.db.database import Database
from periop.platform.fhir.bundles import read_bundle
from periop.platform.fhir.ingestion import ingest
from periop.platform.fhir.loading import load
from periop.platform.fhir.references import NHS_NUMBER, ResourceSearch, Token
from tests.platform.live import FEED, appointment, at, booking, haemoglobin, patient, procedure

NHS = {"system": NHS_NUMBER, "value": "9434765919"}
MRN = {"system": "urn:mrn", "value": "A 1/7"}
ORDER = {"system": "urn:orders", "value": "55"}
BY_NHS, BY_MRN = f"identifier={NHS_NUMBER}|9434765919", "identifier=urn%3Amrn%7CA%201%2F7"
BY_ORDER = "identifier=urn:orders|55"


def entry(resource, query=None, method="PUT", repeats_url=False):
    name, kind = str(uuid.uuid4()), resource["resourceType"]
    sent = {key: value for key, value in resource.items() if key != "id"} | (
        {"id": name} if repeats_url else {}
    )
    request = {"method": method, "url": f"{kind}?{query}" if query and method == "PUT" else kind}
    request |= {"ifNoneExist": query} if query and method == "POST" else {}
    return {"fullUrl": f"urn:uuid:{name}", "resource": sent} | ({"request": request} if method else {})


def message(*resources, query=BY_NHS, **style):
    """The patient, and these about them."""
    who = entry(patient(identifier=[NHS, MRN]), query, **style)
    about = [each | {"subject": {"reference": who["fullUrl"]}} for each in resources]
    return [
        who,
        *(
            entry(each, BY_ORDER if "identifier" in each else None, "PUT" if "identifier" in each else "POST")
            for each in about
        ),
    ]


def only_patient(ward):
    (row,) = ward.rows(schema.patients)
    return row.id


def statuses(ward):
    return [row.status for row in ward.rows(schema.operations)]


@pytest.mark.parametrize(
    "style",
    [{}, {"query": BY_MRN, "repeats_url": True}, {"method": "POST"}, {"query": None, "method": None}],
    ids=["update", "update with a passing id", "ifNoneExist", "no request"],
)
def test_an_engines_messages_make_one_patient_and_one_booking_that_can_be_revoked(ward, style):
    ward.post(entry=message(booking(identifier=[ORDER]), **style))
    ward.post(entry=message(haemoglobin(7.9), **style)[::-1])
    assert ward.inputs(only_patient(ward))["lab_haemoglobin_last"] == 7.9
    for status, expected in (("on-hold", "on hold"), ("active", "planned"), ("revoked", "cancelled")):
        ward.post(entry=message(booking(identifier=[ORDER], status=status), **style))
        assert statuses(ward) == [expected]


def test_if_none_exist_leaves_what_it_finds_and_a_conditional_delete_withdraws_it(ward):
    ward.post(patient(identifier=[NHS]), booking(identifier=[ORDER]))
    assert ward.post(entry=[entry(patient(birthDate="1930-01-01"), BY_NHS, "POST")]) == ["exists"]
    assert ward.inputs()["age"] == 74
    deletions = [
        {"request": {"method": "DELETE", "url": f"ServiceRequest?{BY_ORDER}{more}"}} for more in ("5", "")
    ]
    assert (ward.post(entry=deletions), statuses(ward)) == (["absent", "updated"], ["withdrawn"])
    ward.post(entry=[entry(booking(identifier=[ORDER]), BY_ORDER, "POST")])
    assert statuses(ward) == ["planned"]


@pytest.mark.parametrize("has_id", [True, False])
def test_records_that_name_their_patient_by_number_wait_for_them(ward, has_id):
    spaced = {"identifier": NHS | {"value": "943 476 5919"}}
    ward.post(haemoglobin(7, subject=spaced), booking(subject={"reference": f"Patient?{BY_MRN}"}), id="early")
    ward.post(patient("other", identifier=[NHS | {"system": "urn:elsewhere"}]))
    ward.post(entry=[{"resource": patient(identifier=[NHS, MRN])}] if has_id else message())
    (name,) = {row.id for row in ward.rows(schema.patients)} - {"other"}
    assert ward.inputs(name)["lab_haemoglobin_last"] == 7
    assert ward.rows(schema.awaited) == []
    assert {row.patient_id for row in ward.rows(schema.accesses)} == {None, "other", name}
    ward.post(booking(subject=spaced, status="revoked"))
    ward.post(haemoglobin(7, subject=spaced), booking(subject={"reference": f"Patient?{BY_MRN}"}), id="early")
    assert statuses(ward) == ["cancelled"]


@settings(max_examples=6, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(st.permutations(range(4)))
def test_the_order_of_arrival_does_not_matter(ward, order):
    run = uuid.uuid4().hex
    nhs, number = ({"identifier": each | {"value": run}} for each in (NHS, ORDER))
    sent = [
        patient(run, identifier=[nhs["identifier"]]),
        booking(run, subject=nhs, identifier=[number["identifier"]]),
        haemoglobin(8, run, subject=nhs),
        appointment(run, hours=30, basedOn=[number], participant=[{"actor": nhs}]),
    ]
    for position in order:
        ward.post(sent[position])
    assert (ward.inputs(run)["lab_haemoglobin_last"], ward.planned(run)[0].booked_for.isoformat()) == (
        8,
        at(30),
    )


def test_a_number_that_fits_several_is_refused_until_they_are_merged(ward):
    ward.post(patient(identifier=[NHS]), patient("p2", identifier=[NHS]), booking())
    for entries in (message(), [{"resource": haemoglobin(7, subject={"identifier": NHS})}]):
        with refused("fhir.several_matches", field="Bundle.entry[0]"):
            ward.post(entry=entries)
    ward.post(patient("p2", identifier=[NHS], link=[{"type": "replaced-by", "other": {"identifier": NHS}}]))
    ward.post(entry=message(haemoglobin(7)))
    assert ward.inputs()["lab_haemoglobin_last"] == 7


def test_one_patient_is_never_written_over_another(ward):
    ward.post(patient(identifier=[NHS]))
    other = patient(identifier=[NHS | {"value": "2"}])
    for code, sent, query in (
        ("fhir.id_differs", patient("p9"), BY_NHS),
        ("fhir.id_taken", other, "identifier=2"),
    ):
        with refused(code):
            ward.post(entry=[{"resource": sent, "request": {"method": "PUT", "url": f"Patient?{query}"}}])
    # A template that uses one urn:uuid for everybody.
    for number in "34":
        ward.post(entry=[entry(patient(), f"identifier=urn:mrn|{number}") | {"fullUrl": "urn:uuid:patient"}])
    assert len(ward.rows(schema.patients)) == 3


def test_results_of_one_specimen_stay_apart(ward):
    ward.post(patient(), booking())
    results = [haemoglobin(value, hours=hours, identifier=[ORDER]) for value, hours in ((7, -3), (9, -2.5))]
    for _ in range(2):
        ward.post(entry=[entry(each, method="POST") for each in results])
    assert ward.inputs()["lab_haemoglobin_count"] == 2


def test_a_search_may_be_narrowed_to_the_patient(ward):
    ward.post(patient("p2"), booking("b2", "p2", identifier=[ORDER]))
    for status in ("active", "revoked"):
        who, order = message(booking(identifier=[ORDER], status=status))
        order["request"]["url"] += f"&patient={who['fullUrl']}"
        ward.post(entry=[who, order])
    assert sorted(statuses(ward)) == ["cancelled", "planned"]


@pytest.mark.parametrize("query", ["family=Smith", "identifier=", "identifier=urn:mrn|", "status=active"])
def test_a_search_that_could_find_the_wrong_resource_is_refused(query):
    with refused("fhir.unsupported_search"):
        read_bundle({"resourceType": "Bundle", "entry": [entry(patient(), query)]})


@given(st.none() | st.text("a|,&=%+:? ", max_size=5), st.from_regex(r"[a|,&=%+?]{1,5}", fullmatch=True))
def test_a_search_survives_being_written_down(system, value):
    search = ResourceSearch.by_identifier("Patient", Token(system, value))
    assert ResourceSearch.parse(search.url) == search


def test_messages_that_arrive_together_make_one_patient(ward):
    def post(_):
        with Database(ward.address) as database:  # as another process would
            ingest(
                database,
                read_bundle({"resourceType": "Bundle", "entry": message(booking(identifier=[ORDER]))}),
                FEED,
            )

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(post, range(6)))
    assert [row.kind for row in ward.rows(schema.resources)] == ["Patient", "ServiceRequest"]


def test_the_entries_of_a_batch_are_independent(ward):
    who, result = message(haemoglobin(6))
    who["resource"]["name"] = "not a list"
    entries = [
        {"resource": each} for each in (patient(), booking("b0", status="booked"), booking(), haemoglobin(9))
    ]
    fates = ward.post(entry=[*entries, "text", who, result], type="batch")
    assert fates == ["created", "refused", "created", "created", "refused", "refused", "refused"]
    assert ward.inputs()["lab_haemoglobin_last"] == 9


def test_files_of_messages_load_as_if_posted_and_load_again_unchanged(ward, tmp_path):
    file = tmp_path / "messages.ndjson"
    sent = [message(booking(identifier=[ORDER], status=each)) for each in ("active", "on-hold", "active")]
    file.write_text("\n".join(json.dumps({"resourceType": "Bundle", "entry": each}) for each in sent))
    assert load(ward.database, [file], FEED) == {"created": 2, "updated": 2, "unchanged": 2}
    assert load(ward.database, [file], FEED).keys() == {"unchanged", "outdated"}
    ward.rescorer.catch_up()
    assert statuses(ward) == ["planned"]


def test_a_procedure_may_name_its_booking_by_number(ward):
    ward.post(patient(), booking(identifier=[ORDER], hours=500), procedure(basedOn=[{"identifier": ORDER}]))
    assert statuses(ward) == ["performed"]
