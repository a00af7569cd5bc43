import tempfile

import pytest

from tests.history.gateway import Gateway
from tests.history.postgres import Postgres


@pytest.fixture(scope="session")
def postgres():
    with tempfile.TemporaryDirectory() as folder:
        server = Postgres(folder)
        yield server
        server.stop()


@pytest.fixture(params=["sqlite", "postgresql"])
def place(request, tmp_path):
    if request.param == "sqlite":
        return str(tmp_path / "state/history.db")
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture
def start(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
    started = []

    def start(*arguments, **options):
        started.append(Gateway(*arguments, **options))
        return started[-1]

    yield start
    for gateway in started:
        gateway.history_service.close()


@pytest.fixture
def gateway(start, place):
    return start(place)
