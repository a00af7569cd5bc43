"""The tables, and the steps that bring a store of any age up to them."""

import secrets
from collections.abc import Callable

import sqlalchemy as sql
from sqlalchemy import BigInteger, Boolean, Column, Double, Index, Integer, LargeBinary, Text

from qoemon.errors import UserError

_tables = sql.MetaData()

about = sql.Table(
    "qoemon_about",
    _tables,
    Column("version", Integer, nullable=False),
    Column("secret", LargeBinary, nullable=False),
)
# Thin, so that searches read little. The story has the exact figures.
calls = sql.Table(
    "qoemon_calls",
    _tables,
    Column("id", Text, primary_key=True),
    Column("gateway", Text, nullable=False),
    Column("heard", Double, nullable=False),
    Column("closed", Boolean, nullable=False),
    Column("poor_seconds", Integer, nullable=False),
    Column("story_bytes", Integer, nullable=False),
    Column("window_bytes", BigInteger, nullable=False),
    Index("qoemon_calls_heard", "heard"),
    Index("qoemon_calls_poor", "poor_seconds", "id"),
    sqlite_with_rowid=False,
)
stories = sql.Table(
    "qoemon_stories",
    _tables,
    Column("call", Text, primary_key=True),
    Column("story", LargeBinary, nullable=False),
)
terms = sql.Table(
    "qoemon_terms",
    _tables,
    Column("call", Text, primary_key=True),
    Column("term", LargeBinary, primary_key=True),
    Index("qoemon_terms_term", "term", "call"),
    sqlite_with_rowid=False,
)
# A row holds one window of many calls, so that keeping up costs few writes.
journal = sql.Table(
    "qoemon_journal",
    _tables,
    Column("gateway", Text, nullable=False),
    Column("shard", Integer, nullable=False),
    Column("latest", Double, nullable=False),
    Column("calls", Text, nullable=False),
    Column("windows", LargeBinary, nullable=False),
    Index("qoemon_journal_shard", "shard", "gateway", "latest"),
)
# A row holds two minutes of some streams of one call, settled from the journal.
blocks = sql.Table(
    "qoemon_blocks",
    _tables,
    Column("call", Text, nullable=False),
    Column("part", Integer, nullable=False),
    Column("latest", Double, nullable=False),
    Column("legend", BigInteger, nullable=False),
    Column("windows", LargeBinary, nullable=False),
    Index("qoemon_blocks_call", "call", "part"),
)
legends = sql.Table(
    "qoemon_legends",
    _tables,
    Column("id", BigInteger, primary_key=True, autoincrement=False),
    Column("used", Double, nullable=False),
    Column("legend", LargeBinary, nullable=False),
)

MIGRATIONS: list[Callable[[sql.Connection], None]] = []
"""The first takes schema 1 to 2. Each needs a fixture of the schema before it, in the tests."""


def version() -> int:
    return len(MIGRATIONS) + 1


def secret_of(connection: sql.Connection, may_write: bool) -> bytes:
    """First makes or migrates the tables, in the caller's transaction."""
    if not sql.inspect(connection).has_table(about.name):
        if not may_write:
            raise UserError("it holds no history of qoemon's")
        _tables.create_all(connection)
        connection.execute(about.insert().values(version=version(), secret=secrets.token_bytes(32)))
    found, secret = connection.execute(about.select()).one()
    if found > version():
        raise UserError(f"a newer qoemon wrote it, with schema {found}: upgrade this one")
    if found < version():
        if not may_write:
            raise UserError(f"it has the older schema {found}, which `qoemon run` will migrate")
        for migrate in MIGRATIONS[found - 1 :]:
            migrate(connection)
        connection.execute(about.update().values(version=version()))
    return bytes(secret)
