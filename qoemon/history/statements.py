"""Statements over many rows, which both databases run alike."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any, TypeVar

import sqlalchemy as sql

Row = dict[str, Any]
KEEP, REPLACE, ADD = "keep", "replace", "add"
"""What an insert does where the row is there already."""
_Item = TypeVar("_Item")
_CALLS_A_STEP, _ROWS_A_STATEMENT = 200, 32
_CHORES_LOCK = int.from_bytes(b"qoemon")


def in_steps(items: Iterable[_Item], size: int = _CALLS_A_STEP) -> Iterator[list[_Item]]:
    remaining = iter(items)
    while step := list(islice(remaining, size)):
        yield step


def take_turn(connection: sql.Connection) -> None:
    """Until the transaction ends, no other daemon passes here. SQLite has one writer anyway."""
    if connection.dialect.name == "postgresql":
        connection.execute(sql.select(sql.func.pg_advisory_xact_lock(_CHORES_LOCK)))


def insert(
    connection: sql.Connection, table: sql.Table, rows: Sequence[Row], on_conflict: str = ""
) -> None:
    """No two of the rows may have one key.

    It goes straight to the driver, since SQLAlchemy's work on each row costs more than the
    database's. Both drivers are faster with many rows in a statement.
    """
    if not rows:
        return
    names, key = list(rows[0]), [column.name for column in table.primary_key]
    old = f'{table.name}."{{0}}" + ' * (on_conflict == ADD)
    changes = ", ".join(f'"{{0}}" = {old}excluded."{{0}}"'.format(n) for n in names if n not in key)
    action = "NOTHING" if on_conflict == KEEP else f"UPDATE SET {changes}"
    tail = f" ON CONFLICT ({_listed(key)}) DO {action}" if on_conflict else ""
    one = f"({', '.join([_mark(connection)] * len(names))})"
    head = f"INSERT INTO {table.name} ({_listed(names)}) VALUES "
    whole = len(rows) - len(rows) % _ROWS_A_STATEMENT
    for share in filter(None, (rows[:whole], rows[whole:])):
        size = min(len(share), _ROWS_A_STATEMENT)
        values = [tuple(chain(*map(dict.values, step))) for step in in_steps(share, size)]
        connection.exec_driver_sql(head + ", ".join([one] * size) + tail, values)


def for_each(connection: sql.Connection, statement: str, rows: list[tuple[Any, ...]]) -> None:
    """The statement has a question mark for each value."""
    if rows:
        connection.exec_driver_sql(statement.replace("?", _mark(connection)), rows)


def _mark(connection: sql.Connection) -> str:
    return "%s" if connection.dialect.name == "postgresql" else "?"


def _listed(names: list[str]) -> str:
    return ", ".join(f'"{name}"' for name in names)
