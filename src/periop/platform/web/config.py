"""The platform's ``--config`` file."""

from pathlib import Path
from typing import Annotated

from pydantic import Field, ValidationError

from periop.errors import InputError
from periop.platform.scoring.rules import RecordOptions
from periop.platform.web.issuers import Issuer
from periop.vocabulary.documents import read_toml
from periop.vocabulary.schema import Schema, faults_in

_ORIGIN = r"^https?://[\w.\[\]:-]+"


class Config(Schema):
    """Without ``records``, those that the database was last given stand. With no issuer, there is one user."""

    records: RecordOptions | None = None
    public_url: str | None = Field(None, pattern=_ORIGIN + r"(/[\w.~/-]*)?$")
    cds_origins: tuple[Annotated[str, Field(pattern=_ORIGIN + "$")], ...] = ()
    issuers: tuple[Issuer, ...] = Field((), alias="issuer")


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
    issuers = tuple(each.model_copy(update={"keys": folder / each.keys}) for each in config.issuers)
    if len({(each.issuer, each.audience) for each in issuers}) < len(issuers):
        raise InputError(
            "config.issuer_twice",
            "{file}: two issuers have the same issuer and audience.",
            file=path,
            field="config",
        )
    for issuer in issuers:
        issuer.public_keys()
    return config.model_copy(
        update={"records": config.records and config.records.within(folder), "issuers": issuers}
    )
