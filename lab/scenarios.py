"""The calls that the lab makes. A seed picks each one's codec, browsers and degree of trouble."""

import random
from dataclasses import dataclass, replace
from typing import NamedTuple

from lab.link import Trouble
from lab.media import Media

PUBLISHER, SUBSCRIBER = "Bob", "Alice"
_ROOM = ("Ann", "Ben", "Cy")
_UP, _PUB_RETURN, _DOWN, _SUB_RETURN = "Bob_up", "Bob_down", "Alice_down", "Alice_up"
_CODECS = ("vp9", "h264", "av1", "vp8")
_IN_FIREFOX = (SUBSCRIBER, None, PUBLISHER, SUBSCRIBER, None)
_BEGIN, _END, _SECONDS = 7, 20, 27
_RECOVERY_SECONDS = 21
"""A call goes on for so long after an outage, to show that its score comes back."""


class Step(NamedTuple):
    at: float
    kind: str
    """`network`, `publisher_javascript` or `subscriber_request`."""
    change: dict[str, Trouble] | dict[str, int] | str


@dataclass(frozen=True)
class Scenario:
    name: str
    steps: tuple[Step, ...]
    media: Media
    browsers: dict[str, str]
    """By the person's name. In a room of three, all send and all watch."""
    seconds: float = _SECONDS
    at_fault: str | None = None
    side: str | None = None


def _network(troubles: dict[str, Trouble], seconds: float = _END - _BEGIN) -> tuple[Step, ...]:
    return Step(_BEGIN, "network", troubles), Step(_BEGIN + seconds, "network", {})


def _script(*lines: tuple[float, str]) -> tuple[Step, ...]:
    return tuple(Step(at, "publisher_javascript", line) for at, line in lines)


def _call_steps(draw: random.Random) -> dict[str, tuple[Step, ...]]:
    def within(low: float, high: float) -> float:
        return round(draw.uniform(low, high), 2)

    def blackout(*links: str) -> tuple[Step, ...]:
        return _network(dict.fromkeys(links, Trouble(loss=1)), within(3, 11))

    steps = {"clean": (), "outage-sub": blackout(_DOWN, _SUB_RETURN)}
    for leg, link in (("up", _UP), ("down", _DOWN)):
        troubles = {
            "stalls": Trouble(stall=(within(0.1, 0.3), within(0.4, 1.2))),
            "bursts": Trouble(loss=within(0.08, 0.25), burst=within(5, 25)),
            "loss": Trouble(loss=within(0.05, 0.25), delay=within(0, 0.06)),
            "queue": Trouble(kbps=round(within(130, 330)), queue=within(0.15, 0.8)),
        }
        steps[f"blackout-{leg}"] = blackout(link)
        steps |= {f"{name}-{leg}": _network({link: each}) for name, each in troubles.items()}
    far = Trouble(delay=within(0.1, 0.3), loss=within(0.01, 0.04))
    throttled, healed = _network({_DOWN: Trouble(kbps=round(within(280, 400)))})
    return steps | {
        "far": _network(
            dict.fromkeys(draw.choice([(_UP, _PUB_RETURN), (_DOWN, _SUB_RETURN)]), far)
        ),
        "simulcast": (throttled, Step(13, "subscriber_request", {"substream": 0}), healed),
        "mute": _script(
            (6, "cam.enabled = mic.enabled = false"),
            (13, "cam.enabled = mic.enabled = true"),
            (16, "videoSender.replaceTrack(null)"),
            (23, "videoSender.replaceTrack(cam)"),
        ),
        "screen": _script(
            (5, "share()"), (11, "nextSlide()"), (19, "nextSlide()"), (26, "nextSlide()")
        ),
    }


def _calls(draw: random.Random, seed: int) -> list[Scenario]:
    calls = []
    for turn, (name, steps) in enumerate(_call_steps(draw).items(), seed):
        height, kbps = draw.choice([(180, 400), (270, 550), (360, 700)])
        dtx, red = draw.random() < 0.3, draw.random() < 0.25
        media = Media(_CODECS[turn % 4], height, draw.choice([15, 24, 30]), kbps, False, dtx, red)
        if name == "simulcast":
            media = Media(draw.choice(["vp8", "h264"]), 360, 20, 900, simulcast=True)
        browsers = dict.fromkeys((PUBLISHER, SUBSCRIBER), "chromium")
        # Firefox downloads its H.264 codec, which it cannot do here, and has no RED for audio.
        if media.codec != "h264" and (person := _IN_FIREFOX[turn % len(_IN_FIREFOX)]):
            browsers[person] = "firefox"
            media = replace(media, red=False)
        outage = name.startswith(("blackout", "outage"))
        seconds = steps[-1].at + _RECOVERY_SECONDS if outage else _SECONDS
        calls.append(Scenario(name, steps, media, browsers, seconds))
    return calls


def _rooms(draw: random.Random) -> list[Scenario]:
    troubles = [
        Trouble(stall=(0.4, 1.0), loss=0.1),
        Trouble(loss=0.3, burst=30),
        Trouble(stall=(0.3, 0.9), loss=0.2, burst=4),
    ]
    draw.shuffle(troubles)
    faults = {
        "room-sender": ("Ben_up", "Ben", "uplink"),
        "room-viewer": ("Cy_down", "Cy", "downlink"),
        "room-gateway": ("gateway_up", "gateway", "gateway"),
    }
    rooms = []
    for (name, (link, at_fault, side)), trouble in zip(faults.items(), troubles, strict=True):
        media = Media(draw.choice(["vp8", "h264"]), 180, 15, 300)
        browsers = dict.fromkeys(_ROOM, "chromium")
        steps = _network({link: trouble}, 16)
        rooms.append(Scenario(name, steps, media, browsers, 30, at_fault, side))
    return rooms


def scenarios(seed: int) -> list[Scenario]:
    draw = random.Random(seed)
    return _calls(draw, seed) + _rooms(draw)
