"""The demo's stand-in record system, with faults that a test can give it, and a browser that follows a launch."""

import html
import re
from contextlib import contextmanager
from urllib.parse import urljoin

import httpx2
from joserfc.jwk import ECKey

from periop.platform.demo.authorisation import Authoriser
from periop.platform.demo.record_system import stand_in_app
from periop.remote.registration import OAuthRegistration
from tests.service.conftest import running

PERIOP = "http://localhost"


class Hospital:
    """``fault(request, usual)`` may answer in the server's place. ``await usual()`` gives the server's own answer."""

    def __init__(self, folder):
        self.folder, self.key, self.notes = folder, folder / "key.pem", {}
        self.key.write_bytes(ECKey.generate_key("P-384").as_pem(private=True))
        public = OAuthRegistration(client_id="periop", key=self.key).own_public_keys[0]
        self.authoriser = Authoriser("", f"{PERIOP}/smart/callback", public)
        self.app = stand_in_app(self.authoriser, self.notes, [])
        self.reset()

        @self.app.middleware("http")
        async def with_faults(request, usual):
            self.requests.append(request)
            return (self.fault and await self.fault(request, lambda: usual(request))) or await usual(request)

    def reset(self):
        self.notes.clear()
        self.fault, self.requests = None, []
        vars(self.authoriser).pop("claims", None)

    @property
    def base(self):
        return f"{self.authoriser.address}/fhir"

    def holds(self, *resources, of="p1"):
        self.notes[of] = list(resources)

    def answers(self, path, response):
        """In place of any request whose path and query have this in them."""

        async def fault(request, _):
            return response if path in f"{request.url.path}?{request.url.query}" else None

        self.fault = fault

    def vouches(self, **claims):
        self.authoriser.claims = lambda asked: Authoriser.claims(self.authoriser, asked) | claims

    def config(self, more=""):
        path = self.folder / "smart.toml"
        path.write_text(
            f'[[record_system]]\nfhir_base = "{self.base}"\nclient_id = "periop"\nkey = "key.pem"\n{more}'
        )
        return path

    def callback(self, client, patient_id="p1"):
        """The address to which the record system sends the browser back."""
        context = {"iss": self.base, "launch": self.authoriser.launch_for(patient_id)}
        asked = client.get("/smart/launch", params=context, follow_redirects=False)
        return httpx2.get(asked.headers["location"], trust_env=False).headers["location"]

    def launch(self, client, patient_id="p1"):
        return client.get(self.callback(client, patient_id))


@contextmanager
def hospital_in(folder):
    hospital = Hospital(folder)
    with running(hospital.app) as address:
        hospital.authoriser.address = address.rstrip("/")
        yield hospital


def words_of(page):
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", page.text)).split())


def submit(client, page, ending, **typed):
    """Send the form whose address ends so, as a browser would."""
    action, form = re.search(
        rf'<form[^>]* action="([^"]*{ending})"(.*?)</form>', page.text, re.DOTALL
    ).groups()
    fields = {}
    for tag in re.findall(r"<input[^>]*>", form):
        if "checked" in tag or not re.search("radio|checkbox", tag):
            fields[re.search(r'name="(.*?)"', tag)[1]] = html.unescape(re.search(r'value="(.*?)"', tag)[1])
    for name, options in re.findall(r'<select name="(.*?)"(.*?)</select>', form, re.DOTALL):
        fields |= dict.fromkeys([name], *re.findall(r'value="([^"]*)" selected', options)[:1] or [""])
    return client.post(urljoin(str(page.url), action), data=fields | typed)
