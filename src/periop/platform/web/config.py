"""The platform's ``--config`` file."""

from pathlib import Path

from fastapi import Request
from pydantic import Field, ValidationError

from periop.errors import InputError
from periop.platform.scoring.rules import RecordOptions
from periop.platform.web.access.issuers import Issuer
from periop.platform.web.smart.record_system import ORIGIN, Origin, RecordSystem
from periop.vocabulary.documents import read_toml
from periop.vocabulary.schema import Schema, faults_in


class Config(Schema):
    """Without ``records``, those that the database was last given stand. With no issuer, there is one user."""

    records: RecordOptions | None = None
    public_url: str | None = Field(None, pattern=ORIGIN + r"(/[\w.~/-]*)?$")
    cds_origins: tuple[Origin, ...] = ()
    issuers: tuple[Issuer, ...] = Field((), alias="issuer")
    record_systems: tuple[RecordSystem, ...] = Field((), alias="record_system")

    def address(self, request: Request) -> str:
        """Where users reach periop, with no slash at the end."""
        return (self.public_url or str(request.base_url)).rstrip("/")

    @property
    def launchers(self) -> list[RecordSystem]:
        return [each for each in self.record_systems if each.client_id]

    @property
    def sign_ons(self) -> list[Issuer]:
        return [each for each in self.issuers if each.client_id]


def read_config(path: Path | None) -> Config:
    """Paths in it are taken from its own folder."""
    if path is None:
        return Config()
    try:
        config = Config.model_validate(read_toml(path))
    except ValidationError as error:
        raise InputError(
            "config.malformed", "{file}: {faults}.", file=path, faults=faults_in(error), field="config"
        ) from error
    folder = path.absolute().parent
    issuers = tuple(each.within(folder) for each in config.issuers)
    if len({(each.issuer, each.audience) for each in issuers}) < len(issuers):
        raise InputError(
            "config.issuer_twice",
            "{file}: two issuers have the same issuer and audience.",
            file=path,
            field="config",
        )
    for issuer in (each for each in issuers if each.keys):
        issuer.public_keys()
    return config.model_copy(
        update={
            "records": config.records and config.records.within(folder),
            "issuers": issuers,
            "record_systems": tuple(each.within(folder) for each in config.record_systems),
        }
    )
