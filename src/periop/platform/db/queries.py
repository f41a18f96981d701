"""Statements that work on both databases, and on any number of values."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection
from sqlalchemy.dialects import postgresql, sqlite

from periop.platform.db import schema
from periop.platform.db.database import AnyRow

_VALUES_PER_QUERY = 5000
_SETTING = sa.select(schema.settings.c.value).where(schema.settings.c.name == sa.bindparam("name"))


def in_parts(values: Iterable[Any], size: int = _VALUES_PER_QUERY) -> Iterator[list[Any]]:
    items = list(values)
    return (items[start : start + size] for start in range(0, len(items), size))


def rows_among(connection: Connection, query: Any, column: Any, values: Iterable[Any]) -> list[AnyRow]:
    """The query's rows in which ``column`` is one of any number of values."""
    return [
        row for part in in_parts(values) for row in connection.execute(_among(query, column), {"among": part})
    ]


@lru_cache(maxsize=64)
def _among(query: Any, column: Any) -> Any:
    """Building a statement costs more than running it."""
    return query.where(column.in_(sa.bindparam("among", expanding=True)))


def put(
    connection: Connection, table: sa.Table, rows: Sequence[Mapping[str, Any]], replacing: Iterable[str] = ()
) -> None:
    """Insert rows. Where one is there already, only the columns in ``replacing`` change."""
    if not rows:
        return
    insert = _insert(connection, table)
    if changes := {name: insert.excluded[name] for name in replacing}:
        connection.execute(insert.on_conflict_do_update(index_elements=table.primary_key, set_=changes), rows)
    else:
        connection.execute(insert.on_conflict_do_nothing(), rows)


def put_plain(
    connection: Connection, table: sa.Table, rows: Iterable[tuple[Any, ...]], replacing: Iterable[str] = ()
) -> None:
    """`put`, for many whole rows. They go straight to the driver, so each value is text or comes from `as_stored`."""
    if not (rows := list(rows)):
        return
    marks = ", ".join(["?" if connection.dialect.name == "sqlite" else "%s"] * len(table.c))
    columns, key = ", ".join(table.c.keys()), ", ".join(table.primary_key.columns.keys())
    changes = ", ".join(f"{name} = excluded.{name}" for name in replacing)
    action = f"UPDATE SET {changes}" if changes else "NOTHING"
    connection.exec_driver_sql(
        f"INSERT INTO {table.name} ({columns}) VALUES ({marks}) ON CONFLICT ({key}) DO {action}", rows
    )


def as_stored(connection: Connection, column: sa.Column[Any], value: Any) -> Any:
    convert = column.type.dialect_impl(connection.dialect).bind_processor(connection.dialect)
    return convert(value) if convert else value


def put_new(connection: Connection, table: sa.Table, **row: Any) -> bool:
    """Insert a row unless it is there already, and say whether it was new."""
    insert = _insert(connection, table).on_conflict_do_nothing().returning(*table.primary_key)
    return connection.execute(insert, row).first() is not None


def _insert(connection: Connection, table: sa.Table) -> Any:
    return sqlite.insert(table) if connection.dialect.name == "sqlite" else postgresql.insert(table)


def setting(connection: Connection, name: str, default: Any = None) -> Any:
    value = connection.scalar(_SETTING, {"name": name})
    return default if value is None else value


def set_setting(connection: Connection, name: str, value: Any) -> None:
    put(connection, schema.settings, [{"name": name, "value": value}], ["value"])
