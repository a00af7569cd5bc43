"""Starts real Janus with one videoroom and every lock on."""

import contextlib
import socket
from collections.abc import Iterator
from pathlib import Path

from lab.netns import INTERFACE, Host, Program

ROOM, API_PORT, EVENTS_PORT = 1234, 8088, 9978
API_SECRET, ADMIN_KEY, ROOM_SECRET, EVENTS_SECRET = "api-s3", "admin-s3", "room-s3", "events-s3"
API = f"http://127.0.0.1:{API_PORT}/janus"
ADMIN_API, ADMIN_SECRET = "http://127.0.0.1:7088/admin", "overlord-s3"
_MODULES = {"plugins": "videoroom", "transports": "http", "events": "sampleevh"}


def _configure(folder: Path, codec: str, bitrate: int, combine: bool) -> None:
    for kind, name in _MODULES.items():
        library = next(Path("/usr/lib").glob(f"*/janus/{kind}/libjanus_{name}.so"))
        (folder / kind).mkdir()
        (folder / kind / library.name).symlink_to(library)
    folders = "".join(f'{kind}_folder = "{folder / kind}"; ' for kind in _MODULES)
    files = {
        "janus": f"""
            general: {{ {folders} loggers_folder = "{folder}"; session_timeout = 0;
                        api_secret = "{API_SECRET}"; admin_secret = "{ADMIN_SECRET}" }}
            nat: {{ ignore_mdns = true; ice_enforce_list = "{INTERFACE}" }}
            events: {{ broadcast = true; stats_period = 1; combine_media_stats = {combine} }}""",
        "janus.transport.http": f"""
            general: {{ base_path = "/janus"; http = true; port = {API_PORT} }}
            admin: {{ admin_base_path = "/admin"; admin_http = true; admin_port = 7088 }}""",
        "janus.eventhandler.sampleevh": f"""
            general: {{ enabled = true; json = "compact"; grouping = true;
                        events = "core,sessions,handles,jsep,webrtc,media,plugins";
                        backend = "http://127.0.0.1:{EVENTS_PORT}/";
                        backend_user = "janus"; backend_pwd = "{EVENTS_SECRET}" }}""",
        "janus.plugin.videoroom": f"""
            general: {{ admin_key = "{ADMIN_KEY}"; lock_rtp_forward = true }}
            room-{ROOM}: {{ publishers = 6; secret = "{ROOM_SECRET}"; bitrate = {bitrate};
                            videocodec = "{codec}"; h264_profile = "42e01f" }}""",
    }
    for name, text in files.items():
        (folder / f"{name}.jcfg").write_text(text + "\n")


def _listens(host: Host) -> bool:
    with host.entered(), socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", API_PORT)) == 0


@contextlib.contextmanager
def janus(
    host: Host, folder: Path, codec: str, bitrate: int = 0, combine: bool = False
) -> Iterator[Program]:
    """It posts events to EVENTS_PORT of its own host. A `bitrate` caps each publisher."""
    _configure(folder, codec, bitrate, combine)
    with host.started("janus", "-o", "-F", folder, "-C", folder / "janus.jcfg") as server:
        server.wait_until(lambda: _listens(host))
        yield server
