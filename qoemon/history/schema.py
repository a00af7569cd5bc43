"""The tables. Whatever is searched, summed or erased is a plain column, for SQL to read too."""

import sqlalchemy as sql
from sqlalchemy import BigInteger, Boolean, Column, Double, Index, Integer, LargeBinary, Text

from qoemon.history.filters import DIMENSIONS

SUMS = (
    *("scored_seconds", "good_seconds", "poor_seconds", "frozen_seconds", "blamed_seconds"),
    *("failed_joins", "one_way_joins", "no_media_joins"),
)
"""Columns of `participants` that `daily` adds up."""
FIGURES = ("calls", "participants", *SUMS, "ratings", "stars")

metadata = sql.MetaData()

about = sql.Table(
    "qoemon_about",
    metadata,
    Column("version", Integer, nullable=False),
    Column("secret", LargeBinary, nullable=False),
)
# Which of a host's daemons last had which seat, and so which ids.
seats = sql.Table(
    "qoemon_seats",
    metadata,
    Column("host", Text, primary_key=True),
    Column("seat", Integer, primary_key=True, autoincrement=False),
    Column("listen", Text, nullable=False),
)
calls = sql.Table(
    "qoemon_calls",
    metadata,
    Column("id", Text, primary_key=True),
    Column("meeting", Text),
    Column("start_time", Double, nullable=False),
    Column("end_time", Double, nullable=False),
    Column("heard", Double, nullable=False),
    Column("closed", Boolean, nullable=False),
    Column("outcome", Text, nullable=False),
    Column("poor_seconds", Integer, nullable=False),
    Column("lowest_mos", Double),
    Column("gateways", Integer, nullable=False),
    Column("summed", Boolean, nullable=False),
    Column("summary_bytes", Integer, nullable=False),
    Column("window_bytes", BigInteger, nullable=False),
    Index("qoemon_calls_by_heard", "heard"),
    Index("qoemon_calls_by_poor", "poor_seconds", "id"),
    sqlite_with_rowid=False,
)
IS_UNSUMMED, HAS_MEETING = calls.c.summed == sql.false(), calls.c.meeting.is_not(None)
UNSUMMED_INDEX = Index(
    "qoemon_calls_unsummed",
    *(calls.c.closed, calls.c.heard),
    sqlite_where=IS_UNSUMMED,
)
Index(
    "qoemon_calls_by_meeting",
    *(calls.c.meeting, calls.c.id),
    sqlite_where=HAS_MEETING,
)
# What one gateway saw of a call, under the id that it gave the call. Number 0 has the streams that
# go on. Each later number has streams that have left, and is never written again.
parts = sql.Table(
    "qoemon_parts",
    metadata,
    Column("id", Text, primary_key=True),
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("call", Text, nullable=False),
    Column("daemon", Text, nullable=False),
    Column("shard", Integer, nullable=False),
    Column("heard", Double, nullable=False),
    Column("content", LargeBinary, nullable=False),
    Index("qoemon_parts_by_call", "call"),
)
participants = sql.Table(
    "qoemon_participants",
    metadata,
    Column("part", Text, primary_key=True),
    Column("id", Text, primary_key=True),
    Column("call", Text, nullable=False),
    Column("person", Text, nullable=False),
    # Of the name, the id and the numbers that the person had in this call.
    Column("hashes", Text, nullable=False),
    Column("start_time", Double, nullable=False),
    Column("end_time", Double, nullable=False),
    *(Column(name, Text, nullable=False) for name in DIMENSIONS),
    Column("tags", Text, nullable=False),
    Column("outcome", Text, nullable=False),
    Column("rating", Double),
    Column("mean_mos", Double),
    *(Column(name, Integer, nullable=False) for name in SUMS),
    # Poor time by whose link made it so: their own, an unknown one, or the gateway's.
    Column("own_seconds", Integer, nullable=False),
    Column("unexplained_seconds", Integer, nullable=False),
    Column("gateway_seconds", Integer, nullable=False),
    Index("qoemon_participants_by_call", "call"),
    Index("qoemon_participants_by_start", "start_time"),
    Index("qoemon_participants_by_person", "person", "start_time"),
)
WAS_POOR = participants.c.poor_seconds > sql.literal_column("0")
Index(
    "qoemon_participants_poor",
    *participants.c["person", "start_time", "poor_seconds"],
    sqlite_where=WAS_POOR,
)
people = sql.Table(
    "qoemon_people",
    metadata,
    Column("person", Text, primary_key=True),
    Column("name", Text),
    Column("user_id", Text),
    Column("address", Text),
    Column("heard", Double, nullable=False),
    sqlite_with_rowid=False,
)
incidents = sql.Table(
    "qoemon_incidents",
    metadata,
    Column("call", Text, nullable=False),
    Column("part", Text, nullable=False),
    Column("start_time", Double, nullable=False),
    Column("end_time", Double, nullable=False),
    Column("blame", Text, nullable=False),
    Column("culprit", Text),
    Column("causes", Text, nullable=False),
    Column("lowest_mos", Double, nullable=False),
    Index("qoemon_incidents_by_call", "call"),
)
# The outbox. A row outlives its sending, so that no event is raised twice.
events = sql.Table(
    "qoemon_events",
    metadata,
    Column("id", Text, primary_key=True),
    Column("receiver", Text, primary_key=True),
    Column("call", Text, nullable=False),
    Column("type", Text, nullable=False),
    Column("time", Double, nullable=False),
    Column("blame", Text),
    Column("due", Double),
    Index("qoemon_events_by_call", "call"),
    Index("qoemon_events_by_due", "receiver", "due"),
)
# The sums of each day: of everybody, by each key, and by each pair of keys, with key1 < key2.
# A key that is not used is empty. `calls` could not be added up from finer rows.
daily = sql.Table(
    "qoemon_daily",
    metadata,
    *(Column(name, Text, primary_key=True) for name in ("key1", "key2", "value1", "day", "value2")),
    *(Column(name, Double if name == "stars" else BigInteger, nullable=False) for name in FIGURES),
    Index("qoemon_daily_by_value2", "key1", "key2", "value2", "day"),
    sqlite_with_rowid=False,
)
terms = sql.Table(
    "qoemon_terms",
    metadata,
    Column("call", Text, primary_key=True),
    Column("term", LargeBinary, primary_key=True),
    Index("qoemon_terms_term", "term", "call"),
    sqlite_with_rowid=False,
)
# A row holds one window of many calls, so that keeping up costs few writes. Here and in `blocks`,
# calls go by the ids of their parts, and `gateway` is the daemon that wrote them.
journal = sql.Table(
    "qoemon_journal",
    metadata,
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
    metadata,
    Column("call", Text, nullable=False),
    Column("part", Integer, nullable=False),
    Column("latest", Double, nullable=False),
    Column("legend", BigInteger, nullable=False),
    Column("windows", LargeBinary, nullable=False),
    Index("qoemon_blocks_call", "call", "part"),
)
legends = sql.Table(
    "qoemon_legends",
    metadata,
    Column("id", BigInteger, primary_key=True, autoincrement=False),
    Column("used", Double, nullable=False),
    Column("legend", LargeBinary, nullable=False),
)
