"""Opens a store. All that differs between SQLite and PostgreSQL is here."""

import contextlib
import os
import re
import sqlite3
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
import sqlalchemy as sql
import zstandard

from qoemon.errors import UserError
from qoemon.history.migration import OlderSchema, secret_of
from qoemon.history.schema import calls, metadata
from qoemon.state import OFF, is_url

BAD_CONTENT = (sql.exc.DataError, sql.exc.IntegrityError, msgspec.MsgspecError, zstandard.ZstdError)
FAULTS = (*BAD_CONTENT, sql.exc.SQLAlchemyError, sqlite3.Error, OSError, UnicodeError, UserError)
_WAIT_SECONDS, _SPARE_PAGES = 5, 1000
_TEMPORARY = ""


def explain(fault: BaseException) -> str:
    """In one line, with no statement, value or password in it."""
    fault = getattr(fault, "orig", None) or fault
    text = fault.strerror if isinstance(fault, OSError) and fault.strerror else str(fault)
    cause = text.strip().partition("\n")[0].rpartition("failed: ")[2].rstrip(".")
    # What PostgreSQL quotes of a mistyped URL may be part of the password.
    return cause if isinstance(fault, UserError) else re.sub(r"""["'].*["']""", "…", cause)


class Database:
    def __init__(self, place: str, may_write: bool = True) -> None:
        self.shared, self._may_write = is_url(place), may_write
        self._engine = _postgresql(place) if self.shared else _sqlite(place, may_write)
        self.in_memory = place == OFF
        self._file = None if self.shared or self.in_memory else Path(place).absolute()
        # A store in memory is one connection.
        self._turn = threading.Lock() if self.in_memory else contextlib.nullcontext()
        try:
            self._opened = self._file and self._file.stat()
            self.secret = self._prepare()
        except BaseException:
            self._engine.dispose()
            raise

    def _prepare(self) -> bytes:
        if self._may_write:
            # A migration may take long.
            with self._transaction("BEGIN IMMEDIATE", "SET LOCAL statement_timeout = 0") as it:
                return secret_of(it, True)
        with contextlib.suppress(OlderSchema), self.reading() as connection:
            return secret_of(connection, False)
        # An older daemon may still be using the store, so only a copy of it is migrated.
        copy = _sqlite(_TEMPORARY, True)
        with self.reading() as connection, copy.begin() as into:
            into.exec_driver_sql("BEGIN")
            _copy_tables(connection, into)
            secret = secret_of(into, True)
        self._engine.dispose()
        self._engine, self.shared = copy, False
        return secret

    def is_in_place(self) -> bool:
        """SQLite would go on writing to a file that was deleted or replaced."""
        if not (self._file and self._opened):
            return True
        return self._file.exists() and os.path.samestat(self._file.stat(), self._opened)

    def writing(self) -> contextlib.AbstractContextManager[sql.Connection]:
        return self._transaction("BEGIN IMMEDIATE", "SET LOCAL statement_timeout = '60s'")

    def reading(self) -> contextlib.AbstractContextManager[sql.Connection]:
        """Of one moment, so that no window is met both settled and in the journal."""
        # Compiling a query takes PostgreSQL longer than it saves.
        begin = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SET LOCAL jit = off"
        return self._transaction("BEGIN", begin)

    @contextlib.contextmanager
    def _transaction(self, on_sqlite: str, on_postgresql: str) -> Iterator[sql.Connection]:
        with self._turn, self._engine.begin() as connection:
            connection.exec_driver_sql(on_postgresql if self.shared else on_sqlite)
            yield connection

    def used_bytes(self, connection: sql.Connection) -> int:
        if self.shared:
            # PostgreSQL's own figure does not fall when rows go.
            total = sql.func.sum(calls.c.summary_bytes + calls.c.window_bytes)
            return int(connection.scalar(sql.select(total)) or 0)
        pages, free, size = (
            connection.exec_driver_sql(f"PRAGMA {name}").scalar_one()
            for name in ("page_count", "freelist_count", "page_size")
        )
        return int((pages - free) * size)

    def shrink(self, connection: sql.Connection) -> None:
        """Gives some free pages back to the disk, but for those that will soon be used again."""
        if not self.shared:
            free = connection.exec_driver_sql("PRAGMA freelist_count").scalar_one()
            # The driver runs such a statement for one page only.
            for _ in range(min(free - _SPARE_PAGES, 10 * _SPARE_PAGES)):
                connection.exec_driver_sql("PRAGMA incremental_vacuum(1)").close()

    def rewrite(self, *tables: sql.Table) -> None:
        """So that nothing which was deleted from them stays in the files."""
        with self._engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
            run = connection.exec_driver_sql
            if self.shared:
                run(f"VACUUM (FULL, ANALYZE) {', '.join(table.name for table in tables)}")
                return
            run("PRAGMA busy_timeout = 60000")
            run("PRAGMA temp_store = FILE")
            run("VACUUM")
            if run("PRAGMA wal_checkpoint(TRUNCATE)").scalar():
                raise UserError("a reader keeps its old pages in use: run this again")

    def release(self) -> None:
        self._engine.dispose()

    def close(self) -> None:
        with self._turn:
            self.release()
        if self._may_write and not self.shared:
            # Left in WAL mode, the file could not be read where nothing may be written.
            with contextlib.suppress(*FAULTS), self._engine.connect() as connection:
                connection.exec_driver_sql("PRAGMA busy_timeout = 0")
                connection.exec_driver_sql("PRAGMA journal_mode = DELETE")
            self.release()


def _postgresql(url: str) -> sql.Engine:
    import psycopg

    # Naming this dialect in the schema would load it for SQLite's users too.
    for index in (each for table in metadata.tables.values() for each in table.indexes):
        index.dialect_options["postgresql"]["where"] = index.dialect_options["sqlite"]["where"]

    def connect() -> psycopg.Connection[Any]:
        patience = {"connect_timeout": _WAIT_SECONDS, "tcp_user_timeout": 4000 * _WAIT_SECONDS}
        # Behind PgBouncer, the next transaction may not find a statement that was prepared.
        return psycopg.connect(url, prepare_threshold=None, **patience)  # type: ignore[arg-type]

    return sql.create_engine(
        "postgresql+psycopg://", creator=connect, pool_pre_ping=True, hide_parameters=True
    )


def _sqlite(place: str, may_write: bool) -> sql.Engine:
    path = Path(place).absolute()
    is_file = place not in (OFF, _TEMPORARY)
    if is_file and may_write:
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        # SQLite gives its other files this one's mode.
        if not path.exists():
            os.close(os.open(path, os.O_CREAT, 0o600))
        elif path.is_file() and not path.stat().st_size:
            path.chmod(0o600)
    elif is_file:
        path.stat()
    uri = f"{path.as_uri()}?mode={'rw' if may_write else 'ro'}"
    uri = {OFF: "file::memory:", _TEMPORARY: ""}.get(place, uri)

    def connect() -> sqlite3.Connection:
        connection = sqlite3.connect(
            uri, _WAIT_SECONDS, isolation_level=None, check_same_thread=False, uri=True
        )
        if may_write:
            connection.executescript(
                "PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL;"
                "PRAGMA synchronous = NORMAL; PRAGMA journal_size_limit = 4000000;"
                "PRAGMA cache_size = -16000;"
                "PRAGMA temp_store = MEMORY; PRAGMA secure_delete = FAST"
            )
        return connection

    pool = sql.QueuePool if is_file else sql.StaticPool
    return sql.create_engine("sqlite://", creator=connect, poolclass=pool, hide_parameters=True)


def _copy_tables(source: sql.Connection, target: sql.Connection) -> None:
    tables = sql.MetaData()
    sql.event.listen(tables, "column_reflect", _use_generic_type)
    tables.reflect(source, only=lambda name, _: name.startswith("qoemon_"))
    tables.create_all(target)
    for table in tables.sorted_tables:
        rows = source.execute(table.select(), execution_options={"yield_per": 1000}).mappings()
        for step in rows.partitions():
            target.execute(table.insert(), list(map(dict, step)))


def _use_generic_type(_inspector: object, _table: object, column: dict[str, Any]) -> None:
    column["type"] = column["type"].as_generic()


def is_damage(fault: BaseException, place: str) -> bool:
    """Whether a SQLite store is corrupt. A file that may be something else is not a store."""
    code = getattr(getattr(fault, "orig", fault), "sqlite_errorcode", 0) & 0xFF
    named_as_one = place.endswith((".db", ".sqlite", ".sqlite3"))
    return code == sqlite3.SQLITE_CORRUPT or (code == sqlite3.SQLITE_NOTADB and named_as_one)


def set_aside(place: str, now: float) -> Path:
    """Renames a damaged store, which `sqlite3 FILE .recover` may still save calls from."""
    aside = f"{place}.damaged-{now:.0f}"
    for suffix in ("-wal", "-shm", "-journal", ""):
        with contextlib.suppress(FileNotFoundError):
            Path(place + suffix).rename(aside + suffix)
    return Path(aside)
