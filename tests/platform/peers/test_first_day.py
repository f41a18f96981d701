"""A hospital's first day in Chromium: the manual's configuration, behind nginx, with other people's servers."""

# ruff: noqa: F401, F811 (the service's fixtures are shared by importing them)
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.parse import urlencode

import httpx2
import pytest
from playwright.sync_api import expect

import periop
from periop.cli.app import run
from tests.platform.live import asa, cancer, colectomy, empty_database, haemoglobin, patient, sort_risk
from tests.platform.web.test_running import server
from tests.service.conftest import PATIENCE_MS, browser, stop

HERE = Path(__file__).parent
MANUAL = (HERE.parents[2] / "docs/tasks/deployment.md").read_text(encoding="utf-8")
KINDS = ("sqlite", "postgresql", "none")
# ASA III, colorectal, extra major, cancer, aged 65 to 79.
RISK = sort_risk(1.411, 0.712, 0.381, 0.667, 0.777)


def block(language):
    return re.search(rf"```{language}\n(.*?)```", MANUAL, re.DOTALL)[1]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def records(name, *, has_grade):
    """The ASA grade comes last, on the third page of observations."""
    now = datetime.now(UTC).replace(microsecond=0)
    taken = {"effectiveDateTime": (now - timedelta(days=2)).isoformat(), "issued": None, "of": name}
    return [
        patient(name, birthDate=f"{now.year - 72}-01-01", name=[{"text": f"Test {name}"}]),
        colectomy(f"b-{name}", of=name, occurrenceDateTime=(now + timedelta(days=3)).isoformat()),
        cancer(f"c-{name}", subject={"reference": f"Patient/{name}"}, recordedDate=f"{now.year - 1}-06-01"),
        *(haemoglobin(12, f"o{n}-{name}", **taken) for n in range(11)),
        *[asa(name=f"asa-{name}", **taken)] * has_grade,
    ]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    made = tmp_path_factory.mktemp("first-day")
    periop.write_key(made / "periop.pem")
    (made / "sign-on-secret.txt").write_text("a secret\n")
    certificate = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -keyout tls.key -out tls.pem"
    subprocess.run(certificate.split(), cwd=made, check=True, capture_output=True)
    return made


@pytest.fixture(scope="module")
def addresses():
    return {kind: f"https://localhost:{free_port()}" for kind in KINDS}


@pytest.fixture(scope="module")
def hospital(folder, addresses, stop):
    if not (node := os.environ.get("PERIOP_TEST_NODE")) or not shutil.which("nginx"):
        pytest.skip(
            "install nginx, run npm ci in tests/platform/peers, and set PERIOP_TEST_NODE to Node.js 22"
        )
    resources = [each for kind in KINDS for each in records(f"p-{kind}", has_grade=False)]
    setup = {"periop": list(addresses.values()), "resources": [*resources, *records("p2", has_grade=True)]}
    (folder / "setup.json").write_text(
        json.dumps(setup | json.loads((folder / "periop.public.json").read_text()))
    )
    with subprocess.Popen(
        [node, HERE / "hospital.js", folder / "setup.json"], stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            yield re.match(r"http\S+", process.stdout.readline())[0]
        finally:
            stop(process)


@contextmanager
def nginx(folder, address, upstream, stop):
    port = address.rpartition(":")[2]
    site = block("nginx")
    for theirs, ours in {
        "listen 443": f"listen 127.0.0.1:{port}",
        "/etc/ssl/risk.example.org.pem": f"{folder}/tls.pem",
        "/etc/ssl/private/risk.example.org.key": f"{folder}/tls.key",
        "http://127.0.0.1:8000": upstream,
    }.items():
        assert theirs in site
        site = site.replace(theirs, ours)
    scratch = "".join(
        f"{each}_temp_path {folder}/{each};" for each in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    main = f"daemon off; master_process off; pid {folder}/nginx.pid; events {{}} http {{ {scratch} {site} }}"
    (folder / "nginx.conf").write_text(main)
    with subprocess.Popen(["nginx", "-e", folder / "nginx.log", "-c", folder / "nginx.conf"]) as process:
        try:
            while not (folder / "nginx.pid").exists():
                assert process.poll() is None
                time.sleep(0.05)
            yield
        finally:
            stop(process)


@pytest.fixture
def deployed(kind, folder, hospital, addresses, stop, browser):
    """A page in the browser, periop's address, and its database."""
    config = block("toml").replace("https://risk.example.org", addresses[kind])
    config = re.sub(r"https://(ehr|sign-on)\.example\.org", hospital, config)
    with ExitStack() as held:
        if kind == "none":
            database, options = None, []
            config = config.partition("[[issuer]]")[0]
        else:
            database = held.enter_context(empty_database(kind, folder))
            options = ["--database", database, "--workers", 2 if kind == "postgresql" else 1]
        (folder / "periop.toml").write_text(config)
        _, client, _ = held.enter_context(
            server(stop, *options, "--model", "sort", "--config", folder / "periop.toml")
        )
        held.enter_context(nginx(folder, addresses[kind], str(client.base_url).rstrip("/"), stop))
        page = held.enter_context(browser.new_context(ignore_https_errors=True)).new_page()
        page.set_default_timeout(PATIENCE_MS)
        yield page, addresses[kind], database


def allow(page, user, patient_id=None):
    page.locator("[name=user]").fill(user)
    if patient_id:
        page.locator("[name=patient]").fill(patient_id)
    page.get_by_text("Allow").click()


@pytest.mark.parametrize("kind", KINDS)
def test_from_the_chart_to_a_risk_on_record(kind, deployed, hospital, folder):
    page, address, database = deployed
    launch = urlencode({"iss": f"{hospital}/fhir", "launch": f"p-{kind}"})
    page.goto(f"{hospital}/chart?{urlencode({'app': f'{address}/smart/launch?{launch}'})}")
    allow(frame := page.frame_locator("iframe"), "anaesthetist")
    expect(frame.locator("h1")).to_have_text(f"Test p-{kind}")
    expect(frame.locator("#score-sort")).to_contain_text("It is a range until")
    frame.locator("[name='answer:asa'][value=III]").check()
    frame.get_by_text("Confirm these answers").click()
    expect(frame.locator("#score-sort .figure b")).to_have_text(f"{RISK:.1%}")
    frame.get_by_text("Write this to the patient").click()
    expect(frame.locator("#written")).to_be_visible()
    written = httpx2.get(f"{hospital}/written", trust_env=False).json()
    (own,) = (each for each in written if each["subject"]["reference"] == f"Patient/p-{kind}")
    assert own["prediction"][0]["probabilityDecimal"] == pytest.approx(100 * RISK)
    assert own["performer"] == {"reference": "Practitioner/anaesthetist"}

    page.goto(f"{address}/smart/launch")
    allow(page, "anaesthetist", "p2")
    expect(page.locator("#score-sort .figure b")).to_have_text(f"{RISK:.1%}")
    assert page.goto(f"{address}/worklist").status == (401 if database else 404)
    if not database:
        return

    pulled = folder / f"records-{kind}"
    key = ["--client-id", "periop-pull", "--key", str(folder / "periop.pem")]
    assert run(["ehr", "pull", f"{hospital}/fhir", *key, "--since", "last", "--out", str(pulled)]) == 0
    assert run(["platform", "load", str(pulled), "--database", database]) == 0
    page.get_by_text("Sign in at").click()
    allow(page, "anaesthetist")
    expect(page.locator(".booking")).to_have_count(len(KINDS) + 1)
    expect(page.locator(".booking", has_text=f"Test p-{kind}")).to_contain_text(f"{RISK:.1%}")
    expect(page.locator("footer")).to_contain_text("You are The anaesthetist")
    page.get_by_text("Sign out").click()
    page.context.clear_cookies()
    page.get_by_text("Sign in at").click()
    allow(page, "porter")
    expect(page.locator(".notice")).to_contain_text("have not been given the use of periop")
