"""The lab's Janus with an H.264 room, and participants for it that need no browser."""

import contextlib
import json
import sys
import urllib.request

from lab import janus as server
from lab.janus import (
    ADMIN_KEY,
    API,
    API_PORT,
    API_SECRET,
    EVENTS_PORT,  # noqa: F401
    EVENTS_SECRET,  # noqa: F401
    ROOM,
    ROOM_SECRET,
)
from tests.support import needs
from tests.support.daemon import wait_for


def janus(host, folder, combine=False):
    needs.program("janus")
    return server.janus(host, folder, "h264", combine=combine)


@contextlib.contextmanager
def participant(host, gateway, *arguments):
    url = f"http://{gateway.address}:{API_PORT}/janus"
    command = (sys.executable, "-u", "-m", "tests.gateways.janus_client", url, *arguments)
    with host.started(*command, cwd=needs.ROOT) as client:
        wait_for(lambda: "connected" in client.log or client.process.poll() is not None, 60)
        assert client.process.poll() is None
        yield client


def ask_videoroom(**body):
    """Call it from inside Janus's host."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def post(path, **message):
        data = json.dumps(message | {"transaction": "t", "apisecret": API_SECRET}).encode()
        with opener.open(API + path, data, timeout=10) as response:
            return json.load(response)

    session = f"/{post('', janus='create')['data']['id']}"
    handle = post(session, janus="attach", plugin="janus.plugin.videoroom")["data"]["id"]
    body |= {"room": ROOM, "secret": ROOM_SECRET, "admin_key": ADMIN_KEY}
    answer = post(f"{session}/{handle}", janus="message", body=body)
    post(session, janus="destroy")
    return answer["plugindata"]["data"]


def forwards():
    publishers = ask_videoroom(request="listforwarders")["publishers"]
    return [each for publisher in publishers for each in publisher["forwarders"]]
