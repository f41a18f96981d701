"""A record system from which periop is launched, as the configuration describes it."""

from collections.abc import Collection
from functools import partial
from typing import Annotated

import jwt
from pydantic import AfterValidator, Field

from periop.platform.web.access.issuers import Claims, Grantor, published_keys, verified
from periop.remote.discovery import Endpoints, openid_endpoints, smart_endpoints
from periop.remote.registration import Address

ORIGIN = r"^https?://[\w.\[\]:-]+"
Origin = Annotated[str, Field(pattern=ORIGIN + "$")]


class RecordSystem(Grantor):
    """Without a ``client_id`` it cannot launch periop, and is only asked for what a CDS Hooks call lacks.

    Whoever launches periop may see and assess that patient. ``read`` and ``write`` grant rights over all the others.
    """

    fhir_base: Annotated[Address, AfterValidator(lambda address: address.rstrip("/"))]
    embedded_in: tuple[Origin, ...] = ()
    write_back: bool = False
    scope: str | None = None
    """For the records, in place of reading each type for the patient."""
    seconds: float = Field(20, gt=0, le=50)
    """How long a patient's records may take to read."""

    @property
    def servers(self) -> list[str]:
        return [self.fhir_base, *self.other_servers]

    def is_at(self, address: object) -> bool:
        return str(address).rstrip("/") == self.fhir_base

    def endpoints(self) -> Endpoints:
        return smart_endpoints(self.fhir_base, self.servers)

    def scopes(self, kinds: Collection[str], *, is_standalone: bool) -> str:
        """No more than is needed."""
        endpoints = self.endpoints()
        records = [endpoints.reading("patient", each) for each in kinds]
        if self.write_back:
            records.append(endpoints.creating("patient", "RiskAssessment"))
            # A token may lapse while the form is being filled in.
            records += ["online_access"] * ("permission-online" in endpoints.capabilities)
        own = ["openid", "fhirUser", "launch/patient" if is_standalone else "launch"]
        return " ".join(dict.fromkeys([*own, *(self.scope.split() if self.scope else records)]))

    def user_in(self, id_token: str) -> Claims:
        """A server of SMART's first version names its issuer only in the token, which came straight from it."""
        endpoints = self.endpoints()
        issuer = endpoints.issuer or str(jwt.decode(id_token, options={"verify_signature": False}).get("iss"))
        address = endpoints.jwks_uri or openid_endpoints(issuer, self.servers).jwks_uri or ""
        keys = partial(published_keys, address, self.servers)
        return verified(id_token, keys, issuer, [str(self.client_id)], is_person=True)
