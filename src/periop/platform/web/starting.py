"""Starting the platform: its database, its model, the rescoring that runs behind it, and its workers."""

import gc
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from pathlib import Path
from socket import socket
from tempfile import TemporaryDirectory

from fastapi import FastAPI
from sqlalchemy import select
from uvicorn.supervisors import Multiprocess

from periop.errors import InputError
from periop.messages import Command, Message, Setting
from periop.models.model import Model
from periop.platform.db import schema
from periop.platform.db.access import command_line
from periop.platform.db.database import Database, StoreError
from periop.platform.db.models import add_model, check_usable, is_score, live_models, promote
from periop.platform.db.silence import is_silent, set_silent
from periop.platform.db.tokens import forget_expired_tokens, new_owner_token
from periop.platform.scoring.rules import RecordRules, adopt, kept_rules
from periop.platform.web.app import create_platform_app
from periop.platform.web.config import Config, read_config
from periop.platform.web.plumbing import Platform
from periop.service.log import log, without_values
from periop.service.server import server_for
from periop.service.settings import Settings

_SECONDS_BETWEEN_ROUNDS = 1.0
_ROUNDS_BETWEEN_SWEEPS = 600
# A request scores its own patients, so the background leaves them for a moment.
_GRACE = timedelta(seconds=1)

Say = Callable[[str], None]


@dataclass(frozen=True)
class ReadyPlatform:
    """``token`` is the single user's, if one has just been made."""

    platform: Platform
    token: str | None

    def run(self, make_settings: Callable[[], Settings], listener: socket, workers: int) -> None:
        """Serve until stopped. ``make_settings`` is pickled for each worker."""
        with _rescoring(self.platform):
            if workers == 1:
                server_for(_settled(create_platform_app(make_settings(), self.platform))).run([listener])
                return
            address = self.platform.database.url.render_as_string(hide_password=False)
            factory = partial(_worker_app, make_settings, address, self.platform.config)
            Multiprocess(server_for(factory, workers).config, [listener]).run()


def _worker_app(make_settings: Callable[[], Settings], address: str, config: Config) -> FastAPI:
    database = Database(address)
    return _settled(create_platform_app(make_settings(), Platform.of(database, kept_rules(database), config)))


def _settled(app: FastAPI) -> FastAPI:
    """What starting has made lasts for good, and collecting it again would stall every request for a while."""
    gc.freeze()
    gc.set_threshold(20_000)
    return app


@contextmanager
def prepared(
    address: str | None,
    config_file: Path | None,
    models: Sequence[Model],
    *,
    demo_at: str | None,
    workers: int,
    say: Say,
    silent: bool = False,
    procedures: Path | None = None,
) -> Iterator[ReadyPlatform]:
    """With no ``address``, the database lasts only as long as the server. ``demo_at`` is the demo's own address."""
    config, demo = read_config(config_file), demo_at is not None
    if len(config.launchers) > 1:
        raise InputError(
            "config.several_record_systems",
            "A database holds one record system's patients, so only one record_system may have a client_id.",
            field="config",
        )
    if sum(not is_score(model) for model in models) + demo > 1:
        raise InputError(
            "platform.several_panels",
            "The platform runs one panel.",
            "Give {options}, once.",
            options=[Setting("model", "PANEL.json"), Setting("demo", True)],
            field="model",
        )
    with ExitStack() as held:
        if address is None:
            address = str(Path(held.enter_context(TemporaryDirectory(prefix="periop-")), "demo.db"))
        database = held.enter_context(Database(address, create=True))
        if workers > 1 and database.path:
            raise InputError(
                "platform.workers_on_sqlite",
                "Several workers need PostgreSQL.",
                "With SQLite, leave out {option}.",
                option=Setting("workers"),
                field="workers",
            )
        if demo_at:
            config = held.enter_context(_demo(database, config, demo_at, say))
        rules = RecordRules.load(config.records) if config.records and not demo else kept_rules(database)
        if procedures:
            rules = RecordRules.load(rules.options.model_copy(update={"procedures": procedures.absolute()}))
        _choose_models(database, rules, models, say)
        adopt(database, rules)
        if silent:
            set_silent(database, command_line(), silent=True)
        if is_silent(database):
            say("Silent mode is on: risks are stored, and none is shown. periop platform silent off ends it.")
        token = None if config.issuers else new_owner_token(database, unless_there_is_one=not demo)
        yield ReadyPlatform(Platform.of(database, rules, config), token)


@contextmanager
def _demo(database: Database, config: Config, address: str, say: Say) -> Iterator[Config]:
    """With the stand-in as its record system, unless another is configured."""
    from periop.platform.demo.hospital import fill_with_demo
    from periop.platform.demo.record_system import standing_in

    with database.reading() as connection:
        if any(
            connection.execute(select(table).limit(1)).first() for table in (schema.patients, schema.models)
        ):
            raise InputError(
                "platform.demo_needs_empty",
                "{name} is in use, and the demo needs an empty database.",
                "Leave out {option}.",
                name=database.name,
                option=Setting("demo", True),
            )
    say("Making up a hospital and training its panel...")
    notes, waiting = fill_with_demo(database)
    if config.record_systems:
        yield config
        return
    with (
        TemporaryDirectory(prefix="periop-") as folder,
        standing_in(config.public_url or address, notes, waiting, Path(folder)) as system,
    ):
        say(f"Open periop from a patient's chart in the stand-in record system: {system.embedded_in[0]}")
        pull = f"{system.fhir_base} --client-id {system.client_id} --key {system.key} --out records"
        say(f"Pull its records with: {Command('ehr pull', pull)}")
        yield config.model_copy(update={"record_systems": (system,)})


def _choose_models(database: Database, rules: RecordRules, models: Sequence[Model], say: Say) -> None:
    """A model goes live here only if none is in its place, so that a restart never undoes a promotion."""
    for model in models:
        check_usable(model, rules.features)
    given = [add_model(database, model, "file" if model.provenance else "published") for model in models]
    for version in given:
        promote(database, version, command_line(), only_if_first=True)
    with database.reading() as connection:
        panel, scores = live_models(connection)
    if not (live := [*scores.values(), *filter(None, [panel])]):
        say(
            Message(
                "platform.no_live_model",
                "No model is live, so records are kept but not scored.",
                "Add {option}, or a panel from periop ehr train.",
                option=Setting("model", "sort"),
            )
        )
        return
    for version in live:
        check_usable(version.model, rules.features)
    say(f"The live model{'s are' if live[1:] else ' is'} {'; '.join(each.label for each in live)}.")
    for version in given:
        if version not in live:
            say(
                Message(
                    "platform.not_promoted",
                    "To put {model} in the place of the live one: periop platform promote {version} {option}",
                    model=version.model.name,
                    version=version.id,
                    option=Setting("database", "URL"),
                )
            )


@contextmanager
def _rescoring(platform: Platform) -> Iterator[None]:
    """Finishes what a crash interrupted, and follows promotions and the passing of time."""
    stopping = threading.Event()

    def work() -> None:
        rounds = 0
        while not stopping.wait(_SECONDS_BETWEEN_ROUNDS):
            try:
                platform.rescorer.catch_up(stopping.is_set, _GRACE)
                if (rounds := rounds + 1) % _ROUNDS_BETWEEN_SWEEPS == 0:
                    forget_expired_tokens(platform.database)
            except Exception as error:
                log.error("%s", error if isinstance(error, StoreError) else without_values(error))
                stopping.wait(10 * _SECONDS_BETWEEN_ROUNDS)

    thread = threading.Thread(target=work, name="rescoring", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        thread.join()
