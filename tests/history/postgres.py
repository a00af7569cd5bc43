import itertools
import os
import shutil
import subprocess
from pathlib import Path

import psycopg

from tests.support import needs
from tests.support.daemon import free_port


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

    def new_database(self):
        server, name = f"postgresql://qoemon:hunter2@127.0.0.1:{self._port}", next(self._numbers)
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE calls{name}")
        return f"{server}/calls{name}"
