"""Opening the database, and its transactions."""

import os
import secrets
import sqlite3
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from datetime import UTC, datetime
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import URL, Connection, Row

from periop.errors import PeriopError
from periop.messages import Setting

VERSION_TABLE = "periop_schema"
_WRITERS_LOCK = int.from_bytes(b"periop")
_SECONDS_TO_WAIT = 60
_OWNER_ONLY = 0o600
_PRAGMAS = ("foreign_keys = ON", "synchronous = FULL", "secure_delete = ON")

AnyRow = Row[*tuple[Any, ...]]


class StoreError(PeriopError):
    """A database that cannot be opened or used."""


def wall_clock() -> datetime:
    return datetime.now(UTC)


class Database:
    """An SQLite file or a PostgreSQL database, brought up to this release's schema.

    ``address`` is a URL or the path of a file. Unless ``create`` is set, it must already be periop's.
    """

    def __init__(
        self, address: str | Path, *, create: bool = False, now: Callable[[], datetime] = wall_clock
    ) -> None:
        self.now = now
        self.url = _url_of(str(address))
        self.path = Path(self.url.database or "") if self.url.get_backend_name() == "sqlite" else None
        self.name = str(self.path or self.url.set(query={}).render_as_string().replace("+psycopg", "", 1))
        if self.path and not create and not self.path.is_file():
            raise StoreError(
                "database.absent",
                "There is no database {path}.",
                "periop serve {option} makes one.",
                path=self.path,
                option=Setting("database", str(self.path)),
            )
        if self.path and not self.path.exists():
            create_private(self.path)
        # SQLite's own writers poll for their turn, which is slow and unfair.
        self._turn = threading.Lock() if self.path else nullcontext()
        self._engine = _engine(self.url)
        try:
            self._migrate(create=create)
            if self.path:
                _keep_private(self.path)
                self.outside_transaction("PRAGMA journal_mode = WAL")
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def files(self) -> tuple[Path, ...]:
        """What no output may replace."""
        return (self.path,) if self.path else ()

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """Every query sees the database as it was at the first."""
        with self._connected() as connection:
            if self.path:
                connection.exec_driver_sql("BEGIN")
            else:
                connection.execution_options(isolation_level="REPEATABLE READ")
            yield connection

    @contextmanager
    def writing(self, *, alone: bool = True) -> Iterator[Connection]:
        """All or nothing, and on disk when it returns. Writers take turns, but for those that only add rows."""
        with self._turn, self._connected() as connection:
            if self.path:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            elif alone:
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_WRITERS_LOCK)))
            yield connection
            connection.commit()

    def outside_transaction(self, statement: str, *values: object) -> Sequence[AnyRow]:
        """For SQLite's housekeeping."""
        with self._turn, self._connected() as connection:
            result = connection.exec_driver_sql(statement, values)
            return result.all() if result.returns_rows else []

    def back_up(self, copy: Path) -> None:
        """Write a consistent, private copy of an SQLite database, which may be in use.

        It is made under another name, so that one cut short is never taken for a backup.
        """
        if not self.path:
            raise StoreError("backup.postgresql", "Back up PostgreSQL with pg_dump.")
        _check_absent(copy)
        draft = copy.absolute().with_name(f".{secrets.token_hex(6)}.periop-draft")
        create_private(draft, copy)
        try:
            with self._connected() as connection:
                connection.exec_driver_sql("VACUUM INTO ?", (str(draft),))
            with draft.open("r+b") as written:
                os.fsync(written)
            _check_absent(copy)
            draft.rename(copy)
        except OSError as error:
            raise _cannot_create(copy, error) from error
        finally:
            draft.unlink(missing_ok=True)

    @contextmanager
    def _connected(self) -> Iterator[Connection]:
        try:
            with self._engine.connect() as connection:
                yield connection
        except sa.exc.DBAPIError as error:
            # Only the first line: PostgreSQL's later ones quote values.
            cause = str(error.orig).partition("\n")[0].rstrip(".")
            raise StoreError(
                "database.failed", "Cannot use the database {name}: {cause}.", name=self.name, cause=cause
            ) from None

    def _migrate(self, *, create: bool) -> None:
        config = Config()
        config.set_main_option("script_location", "periop.platform.db:migrations")
        scripts = ScriptDirectory.from_config(config)
        with self.writing() as connection:
            context = MigrationContext.configure(connection, opts={"version_table": VERSION_TABLE})
            found = context.get_current_revision()
            if found is None and sa.inspect(connection).get_table_names():
                raise StoreError(
                    "database.foreign",
                    "{name} holds tables that are not periop's.",
                    "Name an empty database.",
                    name=self.name,
                )
            if found is None and not create:
                raise StoreError(
                    "database.empty",
                    "{name} is empty.",
                    "periop serve {option} sets it up.",
                    name=self.name,
                    option=Setting("database"),
                )
            if found and found not in {script.revision for script in scripts.walk_revisions()}:
                raise StoreError(
                    "database.newer",
                    "{name} was last used by a newer periop than this one.",
                    "Upgrade periop.",
                    name=self.name,
                )
            if found != scripts.get_current_head():
                config.attributes.update(connection=connection, version_table=VERSION_TABLE)
                command.upgrade(config, "head")


def _url_of(address: str) -> URL:
    try:
        url = sa.make_url(address) if "://" in address else URL.create("sqlite", database=address)
    except (sa.exc.ArgumentError, ValueError):
        url = URL.create("unknown")
    backend = url.get_backend_name()
    if backend == "sqlite" and url.database not in (None, "", ":memory:"):
        return URL.create("sqlite", database=url.database)
    if backend not in ("postgresql", "postgres"):
        raise StoreError(
            "database.bad_address",
            "The database is a file, such as periop.db, or postgresql://user@host/name.",
        )
    if find_spec("psycopg") is None:
        raise StoreError(
            "database.no_driver", "PostgreSQL needs the postgres extra: pip install 'psycopg[binary]'"
        )
    return url.set(drivername="postgresql+psycopg")


def _engine(url: URL) -> sa.Engine:
    options: dict[str, Any] = {"hide_parameters": True, "pool_size": 8, "pool_timeout": _SECONDS_TO_WAIT}
    if url.get_backend_name() != "sqlite":
        return sa.create_engine(url, pool_pre_ping=True, connect_args={"connect_timeout": 10}, **options)
    # The driver's own transactions leave out reads and changes to the schema.
    engine = sa.create_engine(
        url, connect_args={"isolation_level": None, "timeout": _SECONDS_TO_WAIT}, **options
    )

    @sa.event.listens_for(engine, "connect")
    def prepare(connection: sqlite3.Connection, _: object) -> None:
        for pragma in _PRAGMAS:
            connection.execute(f"PRAGMA {pragma}")

    return engine


def create_private(path: Path, known_as: Path | None = None) -> None:
    """A new, empty file that only its owner can read."""
    try:
        os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, _OWNER_ONLY))
    except OSError as error:
        raise _cannot_create(known_as or path, error) from error


def _cannot_create(path: Path, error: OSError) -> StoreError:
    return StoreError(
        "database.cannot_create", "Cannot create {path}: {cause}.", path=path, cause=error.strerror
    )


def _check_absent(copy: Path) -> None:
    if os.path.lexists(copy):
        raise StoreError(
            "backup.exists", "{path} exists, and a backup replaces nothing.", "Choose a new name.", path=copy
        )


def _keep_private(path: Path) -> None:
    """A copy, such as a restored backup, may have lost its permissions."""
    for file in (Path(f"{path.resolve()}{suffix}") for suffix in ("", "-wal", "-shm")):
        try:
            if file.exists() and file.stat().st_mode & 0o077:
                file.chmod(_OWNER_ONLY)
        except OSError as error:
            raise StoreError(
                "database.not_private",
                "Cannot make {file} private to its owner: {cause}.",
                file=file,
                cause=error.strerror,
            ) from error
