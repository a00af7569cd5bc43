"""Makes a scenario's call, and writes what each way in would have seen of it."""

import contextlib
import gzip
import json
import os
import socket
import struct
import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from lab.browser import Browser
from lab.janus import EVENTS_PORT, ROOM
from lab.link import BASE_DELAY_SECONDS, Trouble
from lab.meeting import meeting
from lab.netns import INTERFACE, Host
from lab.phones import HEP_PORT, Phone, exchange
from lab.scenarios import PHONES, SUBSCRIBER, Scenario, Step
from lab.switch import Switch
from lab.web import serving

_SNAP_BYTES = 128
_UDP_PAYLOAD_AT, _RTP_HEADER_BYTES = 42, 12
_MEDIASOUP_MODULE = Path(__file__).parents[1] / "qoemon/sources/mediasoup/qoemon.cjs"

Schedule = dict[str, Any]


def _write_lines(path: Path, lines: Iterable[object]) -> None:
    with gzip.open(path, "wt") as file:
        file.writelines(json.dumps(line, separators=(",", ":")) + "\n" for line in lines)


def _without_sound(pcap: bytes) -> Iterator[bytes]:
    """Cuts RTP to its header, and leaves SIP and RTCP whole."""
    yield pcap[: (at := 24)]
    while at < len(pcap):
        *when, kept, size = struct.unpack_from("<4I", pcap, at)
        frame, at = pcap[at + 16 : at + 16 + kept], at + 16 + kept
        start = frame[_UDP_PAYLOAD_AT:].ljust(2)
        if start[0] >> 6 == 2 and not 192 <= start[1] <= 223:
            frame = frame[: _UDP_PAYLOAD_AT + _RTP_HEADER_BYTES]
        yield struct.pack("<4I", *when, len(frame), size) + frame


@contextlib.contextmanager
def _captured(host: Host, path: Path, selection: str, snap_bytes: int = 0) -> Iterator[None]:
    options = f"-n -Z root --immediate-mode -B 16384 -s {snap_bytes} {selection}".split()
    with host.started("tcpdump", "-w", path, *options) as tcpdump:
        tcpdump.wait_until(lambda: "listening" in tcpdump.log)
        yield
    pcap = path.read_bytes()
    path.write_bytes(gzip.compress(pcap if snap_bytes else b"".join(_without_sound(pcap))))


def _take(step: Step, switch: Switch, people: Mapping[str, Browser | Phone]) -> dict[str, Any]:
    began = time.time()
    if isinstance(step.change, str):
        people[step.by].run(step.change)
        return {"time": began, "kind": "action", "by": step.by, "set": step.change}
    switch.set(**step.change)
    usual = asdict(Trouble()).items()
    changes = {
        link: dict(item for item in asdict(each).items() if item not in usual)
        for link, each in step.change.items()
    }
    return {"time": began, "kind": "network", "set": changes}


def _cpu_ticks() -> tuple[int, int]:
    """Idle, and all."""
    ticks = [int(each) for each in Path("/proc/stat").read_text().split()[1:9]]
    return ticks[3] + ticks[4], sum(ticks)


def _play(scenario: Scenario, switch: Switch, people: Mapping[str, Browser | Phone]) -> Schedule:
    start, (idle_before, all_before) = time.time(), _cpu_ticks()
    steps, switch.longest_lag_seconds = [], 0
    for step in scenario.steps:
        time.sleep(max(0, start + step.at - time.time()))
        steps.append(_take(step, switch, people))
    time.sleep(max(0, start + scenario.seconds - time.time()))
    idle_after, all_after = _cpu_ticks()
    return {
        "name": scenario.name,
        "start": start,
        "end": time.time(),
        "impaired_from": steps[0]["time"] if steps else None,
        "impaired_to": steps[-1]["time"] if steps else None,
        "steps": steps,
        "participants": {name: each.host.address for name, each in people.items()},
        "programs": scenario.people,
        "base_rtt_seconds_each_leg": 4 * BASE_DELAY_SECONDS,
        "host_cpu_busy": round(1 - (idle_after - idle_before) / (all_after - all_before), 2),
        "host_load": round(os.getloadavg()[0], 1),
        "longest_lag_seconds": round(switch.longest_lag_seconds, 3),
    }


def _paths(people: dict[str, Browser]) -> list[dict[str, Any]]:
    """From each sender to each viewer, with the SSRCs that the viewer got."""
    paths: dict[tuple[str, str], dict[str, Any]] = {}
    for name, browser in people.items():
        for track in browser.run("received"):
            path = paths.setdefault((track["from"], name), {"from": track["from"], "to": name})
            again = "2" * (f"{track['label']}_ssrc" in path)
            path[f"{track['label']}{again}_ssrc"] = track["ssrc"]
    return list(paths.values())


def _browser_call(scenario: Scenario, folder: Path) -> Schedule:
    events = []

    def keep(_: str, body: bytes) -> bytes:
        events.append({"time": time.time(), "body": json.loads(body)})
        return b""

    posts = folder.absolute() / "mediasoup-posts.jsonl"
    module, options = map(json.dumps, (str(_MEDIASOUP_MODULE), {"url": None, "file": str(posts)}))
    setup = f"require({module}).watch(mediasoup, {options})"
    with (
        meeting(scenario.media, scenario.gateway, setup) as room,
        serving(room.gateway, EVENTS_PORT, keep),
        _captured(room.gateway, folder / "gateway.pcap.gz", f"-i {INTERFACE} udp", _SNAP_BYTES),
    ):
        people = {name: room.join(name, kind) for name, kind in scenario.people.items()}
        feeds = {name: people[name].call("publish") for name in people if name != SUBSCRIBER}
        for name, browser in people.items():
            if others := [feed for sender, feed in feeds.items() if sender != name]:
                browser.call("watch", others)
        for browser in people.values():
            browser.call("collectStatistics")
        schedule = _play(scenario, room.switch, people) | {"paths": _paths(people)}
        lags = [browser.run("longestLag") for browser in people.values()]
        lines = [line for browser in people.values() for line in browser.run("statistics")]
    _write_lines(folder / "stats.jsonl.gz", sorted(lines, key=lambda line: line["time"]))
    if events:
        _write_lines(folder / "janus-events.jsonl.gz", events)
    if posts.exists():
        Path(f"{posts}.gz").write_bytes(gzip.compress(posts.read_bytes()))
        posts.unlink()
    schedule["longest_lag_seconds"] = max(schedule["longest_lag_seconds"], *lags)
    return schedule | {
        "gateway": room.gateway.address,
        "room": ROOM,
        "media": asdict(scenario.media),
    }


def _phone_call(scenario: Scenario, folder: Path) -> Schedule:
    first, second = scenario.people.values()
    with exchange(second if second != first else None) as pbx, contextlib.ExitStack() as stack:
        host = pbx.gateway
        # rtpengine stops sending HEP to a port that is closed.
        with host.entered():
            stack.enter_context(socket.socket(type=socket.SOCK_DGRAM)).bind(("", HEP_PORT))
        stack.enter_context(_captured(host, folder / "gateway.pcap.gz", f"-i {INTERFACE} udp"))
        stack.enter_context(_captured(host, folder / "hep.pcap.gz", f"-i lo udp port {HEP_PORT}"))
        phones = {number: pbx.phone(number, codec) for number, codec in scenario.people.items()}
        caller, callee = phones.values()
        caller.dial(callee)
        schedule = _play(scenario, pbx.switch, phones)
        caller.run("hangup")
        callee.program.wait_until(lambda: "terminated" in callee.program.log)
        time.sleep(0.2)  # The answer to the BYE is still on its way.
    paths = [{"from": a, "to": b} for a in phones for b in phones if a != b]
    return schedule | {"gateway": host.address, "paths": paths}


def record(scenario: Scenario, folder: Path) -> Schedule:
    schedule = (_phone_call if scenario.gateway == PHONES else _browser_call)(scenario, folder)
    (folder / "schedule.json").write_text(json.dumps(schedule, indent=1) + "\n")
    return schedule
