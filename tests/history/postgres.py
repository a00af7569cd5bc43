import contextlib
import itertools
import os
import shutil
import socket
import subprocess
from pathlib import Path

import psycopg

from tests.support import needs
from tests.support.daemon import free_port, wait_for


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Postgres:
    """A real server of the tests' own, on loopback."""

    def __init__(self, folder):
        self._programs = max(Path("/usr/lib/postgresql").glob("*/bin"), default=None)
        if self._programs is None:
            needs.missing("PostgreSQL")
        self._folder, self._port, self._numbers = folder, free_port(), itertools.count()
        # It refuses to run as root.
        self._user = "postgres" if os.geteuid() == 0 else None
        if self._user:
            shutil.chown(folder, self._user)
        self._run("initdb", "--auth=trust", "--username=qoemon", "--no-sync", "--encoding=UTF8")
        self.start()

    def _run(self, program, *arguments):
        line = [self._programs / program, "-D", f"{self._folder}/data", *arguments]
        subprocess.run(line, check=True, user=self._user, cwd="/", stdout=subprocess.DEVNULL)

    def start(self):
        options = f"-h 127.0.0.1 -p {self._port} -k {self._folder} -F"
        self._run("pg_ctl", "start", "-o", options, "-l", f"{self._folder}/log")

    @property
    def pid(self):
        return int(Path(self._folder, "data/postmaster.pid").read_text().split()[0])

    def stop(self):
        self._run("pg_ctl", "stop", "-m", "fast")

    @contextlib.contextmanager
    def pooled(self, url):
        """The URL by way of PgBouncer, which gives each transaction another connection."""
        port, settings = free_port(), Path(self._folder, "pgbouncer.ini")
        settings.write_text(
            f"[databases]\n* = host=127.0.0.1 port={self._port} user=qoemon\n[pgbouncer]\n"
            f"listen_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\n"
            "pool_mode = transaction\nserver_reset_query_always = 1\n"
        )
        line = [needs.program("pgbouncer"), "-q", settings]
        with subprocess.Popen(line, user=self._user, cwd="/") as process:
            try:
                wait_for(lambda: _listens(port))
                yield url.replace(f":{self._port}/", f":{port}/")
            finally:
                process.kill()

    def new_database(self):
        server, name = f"postgresql://qoemon:hunter2@127.0.0.1:{self._port}", next(self._numbers)
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE calls{name}")
        return f"{server}/calls{name}"
