"""Makes a scenario's call, and writes what each way in would have seen of it."""

import contextlib
import gzip
import json
import os
import time
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from lab.browser import Browser
from lab.janus import EVENTS_PORT, ROOM
from lab.link import BASE_DELAY_SECONDS, Trouble
from lab.meeting import Meeting, meeting
from lab.netns import INTERFACE, Host
from lab.scenarios import PUBLISHER, SUBSCRIBER, Scenario, Step
from lab.web import serving

_SNAP_BYTES = 128
_LEGS = {"Bob_up": "up", "Bob_down": "pub_return", "Alice_down": "down", "Alice_up": "sub_return"}


def _write_lines(path: Path, lines: Iterable[object]) -> None:
    with gzip.open(path, "wt") as file:
        file.writelines(json.dumps(line, separators=(",", ":")) + "\n" for line in lines)


@contextlib.contextmanager
def _watched(gateway: Host, folder: Path) -> Iterator[None]:
    events = []

    def keep(_: str, body: bytes) -> bytes:
        events.append({"time": time.time(), "body": json.loads(body)})
        return b""

    capture = folder / "gateway.pcap"
    options = f"-n -Z root --immediate-mode -B 16384 -i {INTERFACE} -s {_SNAP_BYTES} udp".split()
    with (
        serving(gateway, EVENTS_PORT, keep),
        gateway.started("tcpdump", "-w", capture, *options) as tcpdump,
    ):
        tcpdump.wait_until(lambda: "listening" in tcpdump.log)
        yield
    _write_lines(folder / "janus-events.jsonl.gz", events)
    (folder / "gateway.pcap.gz").write_bytes(gzip.compress(capture.read_bytes()))
    capture.unlink()


def _connect(people: dict[str, Browser]) -> list[dict[str, Any]]:
    """Gives each path from a sender to a viewer, with the SSRCs that the viewer gets."""
    senders = [name for name in people if name != SUBSCRIBER]
    feeds = {name: people[name].call("publish") for name in senders}
    paths: dict[tuple[str, str], dict[str, Any]] = {}
    for name, browser in people.items():
        others = [feed for sender, feed in feeds.items() if sender != name]
        for track in browser.call("watch", others) if others else []:
            path = paths.setdefault((track["from"], name), {"from": track["from"], "to": name})
            path[f"{track['kind']}_ssrc"] = track["ssrc"]
        browser.call("collectStatistics")
    return list(paths.values())


def _take(step: Step, room: Meeting, people: dict[str, Browser]) -> dict[str, Any]:
    told: dict[str, Any] = {"time": time.time(), "kind": step.kind, "set": step.change}
    if isinstance(step.change, str):
        people[PUBLISHER].run(step.change)
    elif step.kind == "subscriber_request":
        people[SUBSCRIBER].call("configureWatching", step.change)
    else:
        troubles = {name: each for name, each in step.change.items() if isinstance(each, Trouble)}
        room.switch.set(**troubles)
        usual = asdict(Trouble()).items()
        told["set"] = {
            _LEGS.get(name, name): dict(item for item in asdict(each).items() if item not in usual)
            for name, each in troubles.items()
        }
    return told


def _cpu_ticks() -> tuple[int, int]:
    """Idle, and all."""
    ticks = [int(each) for each in Path("/proc/stat").read_text().split()[1:9]]
    return ticks[3] + ticks[4], sum(ticks)


def _play(scenario: Scenario, room: Meeting, people: dict[str, Browser]) -> dict[str, Any]:
    start, (idle_before, all_before) = time.time(), _cpu_ticks()
    steps = []
    for step in scenario.steps:
        time.sleep(max(0, start + step.at - time.time()))
        steps.append(_take(step, room, people))
    time.sleep(max(0, start + scenario.seconds - time.time()))
    idle_after, all_after = _cpu_ticks()
    return {
        "start": start,
        "end": time.time(),
        "impaired_from": steps[0]["time"] if steps else None,
        "impaired_to": steps[-1]["time"] if steps else None,
        "steps": steps,
        "host_cpu_busy": round(1 - (idle_after - idle_before) / (all_after - all_before), 2),
        "host_load": round(os.getloadavg()[0], 1),
    }


def _uplink_ssrcs(lines: list[dict[str, Any]]) -> dict[str, int]:
    sent = (each for line in lines for each in line["stats"] if each["type"] == "outbound-rtp")
    return {f"{each['kind']}_ssrc": each["ssrc"] for each in sent}


def record(scenario: Scenario, folder: Path) -> None:
    with meeting(scenario.media) as room, _watched(room.gateway, folder):
        people = {name: room.join(name, kind) for name, kind in scenario.browsers.items()}
        paths = _connect(people)
        played = _play(scenario, room, people)
        statistics = {name: browser.run("statistics") for name, browser in people.items()}
    addresses = {name: browser.host.address for name, browser in people.items()}
    schedule = {"name": scenario.name, "gateway": room.gateway.address, "room": ROOM, **played}
    if PUBLISHER in people:
        _write_lines(folder / "pub-stats.jsonl.gz", statistics[PUBLISHER])
        _write_lines(folder / "sub-stats.jsonl.gz", statistics[SUBSCRIBER])
        for role, name in (("publisher", PUBLISHER), ("subscriber", SUBSCRIBER)):
            schedule |= {role: addresses[name], f"{role}_name": name}
    else:
        lines = [line for each in statistics.values() for line in each]
        _write_lines(folder / "stats.jsonl.gz", sorted(lines, key=lambda line: line["time"]))
        schedule |= {
            "participants": addresses,
            "at_fault": scenario.at_fault,
            "side": scenario.side,
            "paths": paths,
            "uplinks": {name: _uplink_ssrcs(each) for name, each in statistics.items()},
        }
    schedule |= {
        "base_rtt_seconds_each_leg": 4 * BASE_DELAY_SECONDS,
        "media": asdict(scenario.media),
        "browsers": scenario.browsers,
        "snaplen": _SNAP_BYTES,
    }
    (folder / "schedule.json").write_text(json.dumps(schedule, indent=1) + "\n")
