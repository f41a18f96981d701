"""Every model that has been live or could be, and the history of which one is."""

import hashlib
import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from sqlalchemy import Connection, insert, select

from periop.ehr.columns import OUTCOMES
from periop.errors import ModelError, listed
from periop.messages import Setting
from periop.models.catalogue import load_model, published_names
from periop.models.files import model_json
from periop.models.model import Model
from periop.platform.db.access import Caller, log_access
from periop.platform.db.database import AnyRow, Database
from periop.platform.db.queries import put_new
from periop.platform.db.schema import deployments, models, operations, patients
from periop.platform.fhir.ingestion import mark_stale
from periop.vocabulary.inputs import CategoryInput

_SHORTEST_PREFIX = 4
RETIRED = "retired"
_DEPLOYMENTS = select(deployments).order_by(deployments.c.id)


@dataclass(frozen=True, eq=False)
class Version:
    """A model, and the start of its file's SHA-256."""

    id: str
    model: Model

    @property
    def label(self) -> str:
        return f"{self.model.name}, version {self.id}"

    @cached_property
    def ahead(self) -> "Version | None":
        """A panel's form for a patient who has not been admitted."""
        form = self.model.ahead if self.model.panel else None
        synthetic = {"synthetic": self.model.synthetic}
        return Version(self.id, form.model_copy(update=synthetic)) if form else None

    def form_of(self, gaps: Mapping[str, object]) -> "Version":
        """The one that made a prediction with these gaps."""
        return self.ahead if self.ahead and gaps.get("ahead") else self

    @cached_property
    def code_systems(self) -> frozenset[str]:
        """Those of the procedures that it was trained on."""
        procedure = self.model.questions.get("procedure")
        levels = procedure.level_names if isinstance(procedure, CategoryInput) else ()
        return frozenset(level.partition(":")[0].casefold() for level in levels if ":" in level)


# A version's text never changes, so that this is right for any database.
_loaded: dict[str, Version] = {}


def version_of(connection: Connection, name: str) -> Version:
    if name not in _loaded:
        body = connection.execute(select(models.c.body).where(models.c.version == name)).scalar_one()
        _loaded.setdefault(name, Version(name, Model.model_validate_json(body)))
    return _loaded[name]


def _last_deployments(connection: Connection) -> dict[str | None, AnyRow]:
    """For each score, and under None for the panel, in the order in which they were first made live."""
    return {row.score: row for row in connection.execute(_DEPLOYMENTS)}


def live_models(connection: Connection) -> tuple[Version | None, dict[str, Version]]:
    """The panel, and the scores."""
    last = _last_deployments(connection).items()
    live = {name: version_of(connection, row.model_version) for name, row in last if row.action != RETIRED}
    return live.get(None), {name: version for name, version in live.items() if name is not None}


def live_version(connection: Connection) -> Version | None:
    """The panel."""
    return live_models(connection)[0]


def is_score(model: Model) -> bool:
    """Whether it is filled in on a form. A panel, and any model of a panel's outcomes, is given the features."""
    return not model.panel and not all(each.name in OUTCOMES for each in model.reported)


def base_name(model: Model) -> str:
    """That of the model which it was made from, if any."""
    return str(model.provenance.details.get("base", "")).partition(":")[0] if model.provenance else ""


def score_name(connection: Connection, model: Model) -> str | None:
    """The score whose place a model takes: that of the model it was made from, or else its own."""
    if not is_score(model):
        return None
    base = base_name(model)
    placed = (
        select(models.c.name, deployments.c.score).join(deployments).where(deployments.c.score.is_not(None))
    )
    places = {row.name: row.score for row in connection.execute(placed)}
    return str(places.get(model.name) or places.get(base) or base or model.name)


def model_history(database: Database) -> tuple[Sequence[AnyRow], Sequence[AnyRow]]:
    """The stored models, and each change of the live one, oldest first."""
    stored = select(*models.c["version", "name", "origin", "added_at"]).order_by(models.c.added_at)
    with database.reading() as connection:
        return connection.execute(stored).all(), connection.execute(select(deployments).order_by("id")).all()


def usable_version(database: Database, written: str, features: Collection[str]) -> Version:
    """The stored model whose version starts so, or the model of this name or file, which is then stored."""
    known = [row.version for row in model_history(database)[0]]
    found = [name for name in known if len(written) >= _SHORTEST_PREFIX and name.startswith(written.lower())]
    if len(found) == 1:
        with database.reading() as connection:
            version = version_of(connection, found[0])
        check_usable(version.model, features)
        return version
    if written not in published_names() and not os.path.isfile(written):  # noqa: PTH113 (pathlib raises on a long name)
        raise ModelError(
            "platform.unknown_model",
            '"{written}" is not a published model, a model file or one of the versions: {versions}.',
            written=written,
            versions=listed(known) or "none",
        )
    model = load_model(written)
    check_usable(model, features)
    return add_model(database, model, "file")


def check_usable(model: Model, features: Collection[str]) -> None:
    """Refuse a model that could not be given, live, what it was trained on."""
    if model.retrospective:
        raise ModelError(
            "platform.retrospective_model",
            "{model} was trained on diagnoses that are coded after discharge, so it cannot run live.",
            "Extract the cohort again without {option}.",
            model=model.name,
            option=Setting("retrospective", True),
        )
    if is_score(model):
        return
    if lacking := [name for name in model.questions if name not in features and name not in model.optional]:
        raise ModelError(
            "platform.model_needs_more",
            "{model} needs {inputs}, which the platform does not work out.",
            "It takes a panel from periop ehr train.",
            "Its {config} needs the tables and zip_tables that ehr extract was given.",
            model=model.name,
            inputs=listed(lacking, 5),
            config=Setting("config"),
        )
    if strange := [outcome.name for outcome in model.reported if outcome.name not in OUTCOMES]:
        raise ModelError(
            "platform.unknown_outcome",
            "{model} predicts {outcomes}, which is not one of {known}.",
            model=model.name,
            outcomes=listed(strange),
            known=listed(OUTCOMES),
        )


def version_for(model: Model) -> Version:
    name = hashlib.sha256(model_json(model).encode()).hexdigest()[:12]
    return _loaded.setdefault(name, Version(name, model))


def add_model(database: Database, model: Model, origin: str) -> Version:
    """Keep a model. It does not go live."""
    version = version_for(model)
    with database.writing() as connection:
        put_new(
            connection,
            models,
            version=version.id,
            name=model.name,
            body=model_json(model),
            added_at=database.now(),
            origin=origin,
        )
    return version


def promote(database: Database, version: Version, caller: Caller, *, only_if_first: bool = False) -> bool:
    """Make a model the live one, and say whether that changed anything."""
    with database.writing() as connection:
        score = score_name(connection, version.model)
        last = _last_deployments(connection).get(score)
        is_live = last is not None and last.action != RETIRED
        if last is not None and is_live and (only_if_first or last.model_version == version.id):
            return False
        _deploy(
            database, connection, caller, "promoted", version.id, last.id if last and is_live else None, score
        )
    return True


def retire(database: Database, name: str, caller: Caller) -> Version:
    """Stop assessing with the live score of this name. What it has stored stays, and is still followed."""
    with database.writing() as connection:
        live = live_models(connection)[1]
        for score, version in live.items():
            if name in (score, version.model.name):
                _deploy(
                    database,
                    connection,
                    caller,
                    RETIRED,
                    version.id,
                    _last_deployments(connection)[score].id,
                    score,
                )
                return version
    raise ModelError(
        "platform.not_live",
        '"{name}" is not one of the live scores: {live}.',
        name=name,
        live=listed(live) or "none",
    )


def undo(database: Database, caller: Caller, features: Collection[str]) -> Version:
    """Go back to the model that was live before the last promotion. Doing so again goes further back."""
    with database.writing() as connection:
        changed = (row for row in _last_deployments(connection).values() if row.undo_to is not None)
        if (last := max(changed, key=lambda row: row.id, default=None)) is None:
            raise ModelError("platform.nothing_to_undo", "There is no earlier model to go back to.")
        earlier = connection.execute(select(deployments).where(deployments.c.id == last.undo_to)).one()
        version = version_of(connection, earlier.model_version)
        check_usable(version.model, features)
        _deploy(database, connection, caller, "restored", version.id, earlier.undo_to, last.score)
    return version


def _deploy(
    database: Database,
    connection: Connection,
    caller: Caller,
    action: str,
    version: str,
    undo_to: int | None,
    score: str | None,
) -> None:
    now = database.now()
    row = {"model_version": version, "action": action, "undo_to": undo_to, "at": now, "actor": caller.actor}
    connection.execute(insert(deployments), row | {"score": score})
    waiting = select(operations.c.patient_id).where(operations.c.status == "planned")
    mark_stale(connection, now, patients.c.id.in_(waiting))
    log_access(connection, now, caller, f"{action} model {version}")
