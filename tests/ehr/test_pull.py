"""``periop ehr pull``, against the stand-in record system and its faults."""

import json
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest
from checks import refused, warned
from fastapi import Response
from fastapi.responses import JSONResponse, RedirectResponse

import periop
from periop.cli.app import run
from periop.ehr.bulk import protocol
from periop.ehr.sources.fhir.files import fhir_files, resources_in
from periop.ehr.sources.fhir.shapes import SHAPES
from periop.platform.db import schema
from periop.platform.fhir.loading import files_in, load
from periop.remote.registration import OAuthRegistration
from periop.synthetic.hospital import synthetic_hospital
from tests.platform.live import FEED, Ward, cancer, colectomy, haemoglobin, patient
from tests.platform.record_system import hospital_in

RECORDS = (patient(), colectomy(), cancer(), haemoglobin(12), haemoglobin(9, "o2"))


@pytest.fixture(scope="module")
def running_hospital(tmp_path_factory):
    with hospital_in(tmp_path_factory.mktemp("hospital")) as made:
        yield made


@pytest.fixture
def ehr(running_hospital):
    running_hospital.reset()
    running_hospital.holds(*RECORDS)
    return running_hospital


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    monkeypatch.setattr(protocol, "sleep", (found := []).append)
    return found


@pytest.fixture
def out(tmp_path):
    return tmp_path / "records"


@pytest.fixture
def pull(ehr, out):
    return lambda **options: periop.pull(ehr.base, out, client_id="periop", key=ehr.key, **options)


def held_in(folder):
    return sorted(
        (json.loads(line) for path in folder.glob("*.ndjson") for line in path.read_bytes().splitlines()),
        key=str,
    )


def calls(ehr, part):
    return [each for each in ehr.requests if part in each.url.path]


def is_status(request):
    return (
        request.method == "GET"
        and request.url.path.startswith("/exports/")
        and request.url.path.count("/") == 2
    )


def exports(ehr, files, **more):
    """The next export is these files: for each list of the manifest, each file's resources."""

    async def fault(request, _):
        if is_status(request):
            lists = {
                name: [
                    {"type": each[0]["resourceType"], "url": f"{ehr.authoriser.address}/files/{name}/{n}"}
                    for n, each in enumerate(own)
                ]
                for name, own in files.items()
            }
            return JSONResponse(
                {"transactionTime": datetime.now(UTC).isoformat(), "requiresAccessToken": False}
                | lists
                | more
            )
        if request.url.path.startswith("/files/"):
            *_, name, position = request.url.path.split("/")
            return Response(
                "".join(json.dumps(each, ensure_ascii=False) + "\r\n" for each in files[name][int(position)])
            )
        return None

    ehr.fault = fault


def outcome(severity, code="processing"):
    return {
        "resourceType": "OperationOutcome",
        "issue": [{"severity": severity, "code": code, "diagnostics": "Skipped"}],
    }


def test_a_pulled_hospital_gives_the_cohort_that_its_own_files_do(ehr, out, tmp_path, capsys):
    synthetic_hospital(40, seed=3).write(tmp_path / "own", "fhir")
    ehr.holds(*(each for path in fhir_files((tmp_path / "own").iterdir()) for each in resources_in(path)))
    assert (
        run(["ehr", "pull", ehr.base, "--client-id", "periop", "--key", str(ehr.key), "--out", str(out)]) == 0
    )
    assert "Fetching file 1 of" in capsys.readouterr().err
    pulled, own = (
        periop.extract(each, deaths_until="2026-01-01").cohort.sort("patient_id")
        for each in (out, tmp_path / "own")
    )
    assert own.height == 40
    assert pulled.equals(own.drop("distance_km", "neighbourhood_percent_in_poverty"))


def test_an_export_that_has_lost_its_records_does_not_replace_the_folder(ehr, pull, out):
    pull()
    ehr.answers("/Observation", Response(f"{json.dumps(cancer())}\n" * 2))
    with refused("remote.malformed"):
        pull()
    exports(ehr, {"output": []})
    with refused("pull.incomplete"):
        pull(restart=True)
    assert all(each in held_in(out) for each in RECORDS)


def test_it_waits_as_long_as_it_is_told_and_says_how_far_the_server_is(ehr, pull, waits):
    soon = format_datetime(datetime.now(UTC) + timedelta(seconds=100), usegmt=True)
    answers = [
        Response(status_code=202, headers={"retry-after": "7", "x-progress": "40% done"}),
        Response(status_code=429, headers={"retry-after": soon}),
        JSONResponse(outcome("error", "transient"), 500),
        Response(status_code=401),
        Response(status_code=202),
    ]

    async def slow(request, _):
        return answers.pop(0) if answers and is_status(request) else None

    ehr.fault, said = slow, []
    assert pull(progress=said.append).resources == {
        "Patient": 1,
        "ServiceRequest": 1,
        "Condition": 1,
        "Observation": 2,
    }
    assert waits == [7, pytest.approx(100, abs=30), 1, 2]
    assert any("40% done" in each for each in said)
    assert len(calls(ehr, "/token")) == 2


def types_asked(ehr):
    return set(calls(ehr, "$export")[-1].query_params["_type"].split(","))


def test_it_asks_for_every_type_that_extraction_reads(ehr, pull):
    pull()
    assert types_asked(ehr) == {*SHAPES, "Appointment"}


@pytest.mark.parametrize(("said", "has_specimens"), [("No MedicationDispense here", True), ("Bad", False)])
def test_a_server_that_refuses_a_rare_type_is_asked_without_it(ehr, pull, said, has_specimens):
    async def narrow(request, _):
        refusal = {"resourceType": "OperationOutcome", "issue": [{"diagnostics": said}]}
        return JSONResponse(refusal, 400) if "MedicationDispense" in request.url.query else None

    ehr.fault = narrow
    for _ in range(2):
        with warned("pull.types_left_out"):
            pull(since="last")
        assert ("Specimen" in types_asked(ehr)) == has_specimens
    assert len(calls(ehr, "$export")) == 3


def test_a_server_may_skip_a_rare_type_and_no_other(ehr, pull):
    def skipping(kind):
        issue = {"severity": "error", "code": "not-supported", "diagnostics": f"{kind} is not supported"}
        exports(ehr, {"output": [[patient()]], "error": [[outcome("error") | {"issue": [issue]}]]})

    skipping("Specimen")
    with warned("pull.types_left_out"):
        pull()
    skipping("Condition")
    with refused("pull.incomplete"):
        pull()


def test_a_client_that_may_not_read_a_rare_type_asks_without_it(ehr, pull):
    async def narrow(request, _):
        if "/token" in request.url.path and len(calls(ehr, "/token")) == 1:
            return JSONResponse({"error": "invalid_scope"}, 400)
        return None

    ehr.fault = narrow
    with warned("pull.types_left_out"):
        assert pull().resources["Observation"] == 2


def test_a_server_that_takes_only_a_post_is_asked_so(ehr, pull):
    async def posts_only(request, _):
        if "$export" in request.url.path and request.method == "POST":
            asked.extend((await request.json())["parameter"])
            return JSONResponse(outcome("error"), 400)
        return Response(status_code=405) if "$export" in request.url.path else None

    ehr.fault, asked = posts_only, []
    with refused("pull.not_started"):
        pull(types=["observation"], since="2024-01-31", group="g1")
    assert calls(ehr, "/fhir/Group/g1/$export")
    assert [list(each.values()) for each in asked] == [
        ["_type", "Encounter"],
        ["_type", "Observation"],
        ["_type", "Patient"],
        ["_since", "2024-01-31T00:00:00+00:00"],
    ]


@pytest.mark.parametrize(
    "answer",
    [
        Response(status_code=503),
        Response(status_code=404),
        Response("<html>"),
        Response(json.dumps(RECORDS[3])),
        Response(""),
    ],
    ids=["down", "expired", "a page", "short", "empty"],
)
def test_a_pull_that_is_cut_short_cannot_be_read_and_goes_on_where_it_stopped(ehr, pull, out, answer):
    async def broken(request, _):
        return answer if request.url.path.endswith("/Observation") else None

    ehr.fault = broken
    with pytest.raises(periop.PeriopError):
        pull()
    for read in (periop.extract, lambda folder: files_in([folder])):
        with refused("records.incomplete_export"):
            read(out)
    ehr.fault = None
    pull()
    assert held_in(out) == sorted(RECORDS, key=str)
    assert len(calls(ehr, "$export")) == len(calls(ehr, "/Condition")) == 1


def test_an_export_that_the_server_has_forgotten_is_begun_again(ehr, pull, out):
    ehr.answers("/Observation", Response(status_code=404))
    with refused("remote.refused"):
        pull()
    ehr.holds(patient(), haemoglobin(12))
    ehr.answers(calls(ehr, "/exports/")[0].url.path, Response(status_code=404))
    pull()
    assert held_in(out) == sorted([patient(), haemoglobin(12)], key=str)


@pytest.mark.parametrize(
    ("name", "severity"), [("error", "error"), ("outcome", "warning"), ("output", "fatal")]
)
def test_errors_make_the_export_incomplete_until_they_are_accepted(ehr, pull, out, name, severity):
    files = {"output": [[patient()]]}
    files.setdefault(name, []).append([outcome(severity)])
    exports(ehr, files)
    with refused("pull.incomplete"):
        pull()
    assert "Skipped" in (out / "INCOMPLETE.ndjson").read_text()
    with refused("records.incomplete_export"):
        periop.extract(out)
    with warned("pull.errors_accepted"):
        pull(accept_errors=True)
    assert held_in(out) == [patient()]


def test_information_is_no_error_and_every_page_of_a_manifest_counts(ehr, pull, out):
    named = patient(name=[{"text": "A line\u2028separator"}])
    exports(
        ehr,
        {"output": [[named]], "outcome": [[outcome("information")]]},
        link=[{"relation": "next", "url": "/more"}],
    )
    first = ehr.fault

    async def paged(request, usual):
        more = {
            "transactionTime": "2024-01-01T00:00:00Z",
            "output": [{"url": f"{ehr.authoriser.address}/last"}],
        }
        own = {"/more": JSONResponse(more), "/last": Response(json.dumps(cancer()))}
        return own.get(request.url.path) or await first(request, usual)

    ehr.fault = paged
    pull()
    assert held_in(out) == sorted([named, cancer()], key=str)
    assert not any("authorization" in each.headers for each in calls(ehr, "/files/"))


def test_changes_take_the_place_of_what_they_supersede_here_and_on_the_platform(ehr, pull, out, tmp_path):
    first = pull(since="last")
    ward = Ward(str(tmp_path / "periop.db"), "sort")
    load(ward.database, files_in([out]), FEED)
    deleted = {
        "resourceType": "Bundle",
        "type": "transaction",
        "entry": [{"request": {"method": "DELETE", "url": "Condition/c1"}}],
    }
    exports(ehr, {"output": [[haemoglobin(10, "o2"), haemoglobin(8, "o3")]], "deleted": [[deleted]]})
    assert pull(since="last").deleted == {"Condition": 1}
    assert [each.query_params.get("_since") for each in calls(ehr, "$export")] == [
        None,
        first.until.isoformat(),
    ]
    now = [patient(), colectomy(), haemoglobin(12), haemoglobin(10, "o2"), haemoglobin(8, "o3")]
    assert held_in(out) == sorted([*now, deleted], key=str)
    with ward.database:
        load(ward.database, files_in([out]), FEED)
        bodies = {each.id: json.loads(each.body) for each in ward.rows(schema.resources)}
    assert (bodies["c1"]["status"], bodies["o2"]) == ("entered-in-error", now[3])
    ehr.fault = None
    pull()
    assert held_in(out) == sorted(RECORDS, key=str)


def test_changes_alone_or_with_a_gap_before_them_never_pass_for_whole_histories(ehr, pull, out):
    pull(since="2024-01-31")
    assert files_in([out])
    with refused("records.only_changes"):
        periop.extract(out)
    with refused("pull.leaves_a_gap"):
        pull(since="2999-01-01")


def test_a_groups_new_patient_needs_their_older_records(ehr, pull):
    async def of_group(request, usual):
        request.scope["path"] = request.scope["path"].replace("Group/g1", "Patient")
        return await listing(request, usual) if listing else None

    ehr.fault, listing = of_group, None
    pull(group="g1")
    exports(ehr, {"output": [[haemoglobin(8, "o3", of="p2")]]})
    ehr.fault, listing = of_group, ehr.fault
    with refused("pull.incomplete"):
        pull(group="g1", since="last")


def test_another_server_is_called_only_if_allowed_and_is_not_given_the_token(ehr, pull, out, tmp_path):
    with hospital_in(tmp_path) as store:
        store.answers("/", Response(json.dumps(cancer())))
        ehr.answers("/Condition", RedirectResponse(f"{store.authoriser.address}/signed"))
        with refused("remote.not_allowed"):
            pull()
        assert store.requests == []
        pull(other_servers=[store.authoriser.address])
        assert ["authorization" in each.headers for each in store.requests] == [False]
    assert held_in(out) == sorted(RECORDS, key=str)


def test_other_files_are_never_mixed_in_or_replaced(pull, out):
    out.mkdir()
    (out / "notes.txt").write_text("mine")
    pull()
    with refused("pull.other_export"):
        pull(types=["Patient"])
    (out / "Patient.ndjson").write_text("mine")
    with refused("output.not_ours"):
        pull()
    assert (out / "notes.txt").read_text() == (out / "Patient.ndjson").read_text() == "mine"


def test_a_new_key_signs_in_once_its_public_half_is_registered(ehr, out, tmp_path, monkeypatch):
    public = json.loads(periop.write_key(key := tmp_path / "periop.pem").read_text())["keys"]
    assert ("d" in public[0], public[0]["alg"], key.stat().st_mode & 0o077) == (False, "RS384", 0)
    assert OAuthRegistration(client_id="a", key=key, key_id="one").private_key["kid"] == "one"
    with refused("remote.no_token"):
        periop.pull(ehr.base, out, client_id="periop", key=key)
    monkeypatch.setattr(ehr.authoriser, "client_key", public[0])
    assert periop.pull(ehr.base, out, client_id="periop", key=key).resources["Patient"] == 1
    with refused("key.exists"):
        periop.write_key(key)


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"fhir_base": "http://ehr.example.org/fhir"}, "pull.bad_option"),
        ({"client_id": "periop"}, "pull.no_key"),
        ({"since": "31/01/2024"}, "pull.bad_since"),
        ({"group": "../x"}, "pull.bad_group"),
        ({"types": ["Claim"]}, "pull.bad_type"),
    ],
)
def test_bad_options_are_refused_before_any_call(ehr, out, options, code):
    with refused(code):
        periop.pull(**{"fhir_base": ehr.base, "out": out} | options)
    assert (ehr.requests, out.exists()) == ([], False)
