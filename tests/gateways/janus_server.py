"""Starts real Janus with one videoroom, every lock on, and participants for it."""

import contextlib
import json
import sys
import urllib.request
from pathlib import Path

from tests.support import needs
from tests.support.daemon import fetch, wait_for
from tests.support.netns import INTERFACE

ROOM, API_PORT, EVENTS_PORT = 1234, 8088, 9978
API_SECRET, ADMIN_KEY, ROOM_SECRET, EVENTS_SECRET = "api-s3", "admin-s3", "room-s3", "events-s3"
API = f"http://127.0.0.1:{API_PORT}/janus"
_MODULES = {"plugins": "videoroom", "transports": "http", "events": "sampleevh"}


def _configure(folder, combine):
    for kind, name in _MODULES.items():
        library = next(Path("/usr/lib").glob(f"*/janus/{kind}/libjanus_{name}.so"))
        (folder / kind).mkdir()
        (folder / kind / library.name).symlink_to(library)
    folders = "".join(f'{kind}_folder = "{folder / kind}"; ' for kind in _MODULES)
    files = {
        "janus": f"""
            general: {{ {folders} loggers_folder = "{folder}"; session_timeout = 0;
                        api_secret = "{API_SECRET}" }}
            nat: {{ ignore_mdns = true; ice_enforce_list = "{INTERFACE}" }}
            events: {{ broadcast = true; stats_period = 1; combine_media_stats = {combine} }}""",
        "janus.transport.http": f"""
            general: {{ base_path = "/janus"; http = true; port = {API_PORT} }}""",
        "janus.eventhandler.sampleevh": f"""
            general: {{ enabled = true; json = "compact"; grouping = true;
                        events = "core,sessions,handles,jsep,webrtc,media,plugins";
                        backend = "http://127.0.0.1:{EVENTS_PORT}/";
                        backend_user = "janus"; backend_pwd = "{EVENTS_SECRET}" }}""",
        "janus.plugin.videoroom": f"""
            general: {{ admin_key = "{ADMIN_KEY}"; lock_rtp_forward = true }}
            room-{ROOM}: {{ publishers = 6; secret = "{ROOM_SECRET}";
                            videocodec = "h264"; h264_profile = "42e01f" }}""",
    }
    for name, text in files.items():
        (folder / f"{name}.jcfg").write_text(text + "\n")


@contextlib.contextmanager
def janus(host, folder, combine=False):
    program = needs.program("janus")
    _configure(folder, combine)
    with host.started(program, "-o", "-F", folder, "-C", folder / "janus.jcfg") as server:
        with host.entered():
            wait_for(lambda: fetch(f"{API}/info")[0] == 200, what="Janus")
        yield server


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
