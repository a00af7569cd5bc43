"""Makes the tables, or brings a store of any age up to them."""

import secrets

import sqlalchemy as sql
from msgspec.structs import asdict

from qoemon.errors import UserError
from qoemon.export.ids import began_and_place
from qoemon.history import blobs, saving, schema
from qoemon.history.batch import entries_of, shard_of
from qoemon.history.call_summary import CallSummary
from qoemon.history.dimensions import UNKNOWN
from qoemon.history.parts import Part
from qoemon.history.saving import OpenPart
from qoemon.history.schema import journal, parts
from qoemon.history.statements import for_each, insert, take_turn

_CALLS_A_STEP = 1000


class OlderSchema(UserError):
    pass


def secret_of(connection: sql.Connection, may_write: bool) -> bytes:
    """First makes or migrates the tables, all or nothing, in the caller's transaction."""
    about = schema.about
    if may_write:
        take_turn(connection)
    if not sql.inspect(connection).has_table(about.name):
        if not may_write:
            raise UserError("it holds no history of qoemon's")
        schema.metadata.create_all(connection)
        connection.execute(about.insert().values(version=version(), secret=secrets.token_bytes(32)))
    found, secret = connection.execute(about.select()).one()
    if found > version():
        raise UserError(f"a newer qoemon wrote it, with schema {found}: upgrade this one")
    if found < version():
        if not may_write:
            raise OlderSchema(f"it has the older schema {found}")
        for migrate in MIGRATIONS[found - 1 :]:
            migrate(connection)
        connection.execute(about.update().values(version=version()))
    return bytes(secret)


def version() -> int:
    return len(MIGRATIONS) + 1


def _to_schema_2(connection: sql.Connection) -> None:
    """Windows stay where they are. The daemon adds the calls to the daily sums afterwards."""
    run = connection.exec_driver_sql
    # The copy frees the names of the table and of its indexes.
    run("CREATE TABLE qoemon_calls_1 AS SELECT * FROM qoemon_calls")
    run("CREATE INDEX qoemon_calls_1_id ON qoemon_calls_1 (id)")
    run("DROP TABLE qoemon_calls")
    run("DROP TABLE qoemon_terms")
    schema.metadata.create_all(connection)
    query = sql.text(f"""SELECT id, gateway, poor_seconds, window_bytes,
        (SELECT story FROM qoemon_stories WHERE call = id) FROM qoemon_calls_1
        WHERE id > :after ORDER BY id LIMIT {_CALLS_A_STEP}""")
    after = ""
    while rows := connection.execute(query, {"after": after}).all():
        by_daemon: dict[str, list[OpenPart]] = {}
        for call, daemon, _, window_bytes, content in rows:
            summary = blobs.load(content, CallSummary)
            part = Part(summary, summary.server or UNKNOWN, float(began_and_place(call)[0]))
            by_daemon.setdefault(daemon, []).append(
                OpenPart(call, call, part, True, 1, window_bytes)
            )
        for daemon, opened in by_daemon.items():
            saving.save_rows(connection, opened)
            saving.save_parts(connection, opened, daemon)
            saving.add_terms(
                connection, [(it.id, t) for it in opened for t in saving.terms_of(it.part)]
            )
        poor = [(row.poor_seconds, row.id) for row in rows if row.poor_seconds]
        for_each(connection, "UPDATE qoemon_calls SET poor_seconds = ? WHERE id = ?", poor)
        after = rows[-1].id
    run("DROP TABLE qoemon_calls_1")
    run("DROP TABLE qoemon_stories")


def _to_schema_3(connection: sql.Connection) -> None:
    """Calls fall into other shards, and the index of those that go on has another column."""
    schema.UNSUMMED_INDEX.drop(connection)
    schema.UNSUMMED_INDEX.create(connection)
    place = sql.func.substr(parts.c.id, 9, 2)
    shards = {digits: shard_of("0" * 8 + digits) for digits in map("{:02x}".format, range(256))}
    connection.execute(parts.update().values(shard=sql.case(shards, value=place, else_=0)))
    taken = connection.execute(journal.delete().returning(journal.c.gateway, journal.c.windows))
    for daemon, data in taken.all():
        entries = entries_of(blobs.load_entry(data))
        insert(connection, journal, [asdict(each) | {"gateway": daemon} for each in entries])


MIGRATIONS = [_to_schema_2, _to_schema_3]
"""Each needs a fixture of the schema before it, in the tests."""
