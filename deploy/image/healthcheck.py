"""Exits with 0 if the daemon that QOEMON_LISTEN or QOEMON_CONFIG describes is healthy."""

import os
import sys
from http.client import HTTPConnection
from pathlib import Path

from qoemon.config import load_settings

if __name__ == "__main__":
    config = os.environ.get("QOEMON_CONFIG")
    host, port = load_settings(Path(config) if config else None).listen
    connection = HTTPConnection({"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host), port, 5)
    try:
        connection.request("GET", "/-/healthy")
        response = connection.getresponse()
    except OSError as error:
        sys.exit(f"qoemon does not answer on port {port}: {error}")
    print(response.read().decode(), end="")
    sys.exit(response.status != 200)
