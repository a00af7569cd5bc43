"""The calls that the lab makes. A seed picks them, with their codecs, browsers and troubles."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from lab.link import Trouble
from lab.media import Media

PUBLISHER, SUBSCRIBER = "Bob", "Alice"
PHONES = "kamailio"
_ROOM = ("Ann", "Ben", "Cy")
_UP, _PUB_RETURN, _DOWN, _SUB_RETURN = "Bob_up", "Bob_down", "Alice_down", "Alice_up"
_BEGIN, _END, _SECONDS = 7, 20, 26
_RECOVERY_SECONDS = 21
"""A call goes on for so long after an outage, to show that its score comes back."""
_SET_UP_SECONDS = 8
_FIREFOX_SHARE = 0.3
_LAYERED = ("thumbnail", "simulcast-down")


class Step(NamedTuple):
    at: float
    by: str
    """`network`, or the person whose page or phone acts."""
    change: dict[str, Trouble] | str
    """The troubles by link, or else JavaScript or a phone's command."""


Steps = tuple[Step, ...]


@dataclass(frozen=True)
class Scenario:
    name: str
    steps: Steps
    media: Media = field(default_factory=Media)
    people: dict[str, str] = field(default_factory=dict)
    """Each one's browser, or each phone's codec. All send but Alice."""
    seconds: float = _SECONDS
    gateway: str = "janus"


def _network(troubles: dict[str, Trouble], seconds: float = _END - _BEGIN) -> Steps:
    return Step(_BEGIN, "network", troubles), Step(_BEGIN + seconds, "network", {})


def _by(person: str, *lines: tuple[float, str]) -> Steps:
    return tuple(Step(at, person, line) for at, line in lines)


def _calm(gateway: str) -> dict[str, Steps]:
    """By what they are called. Each gateway has the ones that it can do."""
    slides = (12, "nextSlide()"), (21, "nextSlide()")
    calls: dict[str, Steps] = dict.fromkeys(("clean", "low-rate", "audio-only", "room-clean"), ())
    calls["screen"] = _by(PUBLISHER, (5, "share()"), *slides)
    calls["mute"] = _by(
        PUBLISHER,
        (5, "cam.enabled = mic.enabled = false"),
        (12, "cam.enabled = mic.enabled = true"),
        (15, "videoSender.replaceTrack(null)"),
        (22, "videoSender.replaceTrack(cam)"),
    )
    if gateway != "mediamtx":
        layers = (5, "chooseLayers(0, 2)"), (12, "chooseLayers(0, 0)"), (21, "chooseLayers(1, 2)")
        calls["thumbnail"] = _by(SUBSCRIBER, *layers)
        calls["hidden"] = _by(
            SUBSCRIBER, (6, "receive('video', false)"), (17, "receive('video', true)")
        )
    if gateway == "mediasoup":
        calls["screen-beside"] = _by(PUBLISHER, (4, "shareBeside()"), *slides)
        calls["pause"] = _by(
            PUBLISHER,
            (5, "changeProducer('audio', 'pause')"),
            (9, "changeProducer('video', 'pause')"),
            (16, "changeProducer('audio', 'resume')"),
            (20, "changeProducer('video', 'resume')"),
        )
        calls["room-camera-cycle"] = _by(
            "Ben", (6, "changeProducer('video', 'close')"), (15, "openCamera()")
        )
    return calls


def _hurt(draw: random.Random, gateway: str) -> dict[str, Steps]:
    def within(low: float, high: float) -> float:
        return round(draw.uniform(low, high), 2)

    def blackout(*links: str) -> Steps:
        return _network(dict.fromkeys(links, Trouble(loss=1)), within(4, 11))

    calls = {"outage-sub": blackout(_DOWN, _SUB_RETURN)}
    for leg, link in (("up", _UP), ("down", _DOWN)):
        troubles = {
            "stalls": Trouble(stall=(within(0.1, 0.3), within(0.4, 1.2))),
            "bursts": Trouble(loss=within(0.08, 0.25), burst=within(5, 25)),
            "loss": Trouble(loss=within(0.04, 0.2), delay=within(0, 0.06)),
            "queue": Trouble(kbps=round(within(110, 220)), queue=within(0.15, 0.8)),
        }
        calls[f"blackout-{leg}"] = blackout(link)
        calls |= {f"{name}-{leg}": _network({link: each}) for name, each in troubles.items()}
    far = Trouble(delay=within(0.1, 0.3), loss=within(0.01, 0.04))
    far_links = draw.choice([(_UP, _PUB_RETURN), (_DOWN, _SUB_RETURN)])
    calls["far"] = _network(dict.fromkeys(far_links, far))
    if gateway != "mediamtx":
        calls["simulcast-down"] = _network({_DOWN: Trouble(kbps=round(within(200, 350)))})
    in_rooms = [
        Trouble(stall=(0.4, 1.0), loss=0.1),
        Trouble(loss=0.3, burst=30),
        Trouble(stall=(0.3, 0.9), loss=0.2, burst=4),
    ]
    links = {"room-sender": "Ben_up", "room-viewer": "Cy_down", "room-gateway": "gateway_up"}
    for (name, link), trouble in zip(links.items(), draw.sample(in_rooms, 3), strict=True):
        calls[name] = _network({link: trouble})
    return calls


def _media(draw: random.Random, gateway: str, kind: str) -> Media:
    """Each gateway's usual options are on in about half of its calls."""

    def toss(chance: float = 0.5) -> bool:
        return draw.random() < chance

    height, kbps = draw.choice([(180, 300), (180, 400), (270, 500)])
    codec = draw.choice(["vp8", "vp8", "vp9", "h264", "av1"])
    media = Media(codec, height, draw.choice([15, 20, 24]), kbps, dtx=toss())
    if gateway == "janus":
        media = replace(media, red=toss(0.25))
    elif gateway == "mediasoup":
        media = replace(media, ignore_dtx=media.dtx and toss(), audio_rtx=toss(), one_port=toss())
        media = replace(media, temporal_layers=codec in ("vp8", "vp9") and toss())
    if kind.startswith("room"):
        return replace(
            media, codec=draw.choice(["vp8", "vp9"]), height=180, frame_rate=15, kbps=250
        )
    if kind == "low-rate":
        rate, kbps = draw.choice([(8, 80), (10, 100), (15, 120)])
        return replace(media, height=180, frame_rate=rate, kbps=kbps)
    media = replace(media, video=kind != "audio-only")
    if kind in _LAYERED or (gateway == "mediasoup" and toss(0.3)):
        layered = replace(media, codec="vp8", height=360, frame_rate=20, kbps=700, simulcast=True)
        return replace(layered, temporal_layers=True)
    return media


def _browser_call(draw: random.Random, gateway: str, kind: str, steps: Steps) -> Scenario:
    media = _media(draw, gateway, kind)
    people = dict.fromkeys(
        _ROOM if kind.startswith("room") else (PUBLISHER, SUBSCRIBER), "chromium"
    )
    # Firefox downloads its H.264 codec, which it cannot do here, and has no RED for audio.
    for name in people if media.codec != "h264" and not media.red else ():
        if draw.random() < _FIREFOX_SHARE and "firefox" not in people.values():
            people[name] = "firefox"
    is_outage = kind.startswith(("blackout", "outage"))
    seconds = steps[-1].at + _RECOVERY_SECONDS if is_outage else _SECONDS
    return Scenario(f"{gateway}-{kind}", steps, media, people, seconds, gateway)


def _browser_calls(draw: random.Random, gateway: str) -> Iterator[tuple[Scenario, Scenario]]:
    """A calm one for each hurt one. The calm kinds are fewer, so some come again."""
    calm, hurt = (
        draw.sample(list(e.items()), len(e)) for e in (_calm(gateway), _hurt(draw, gateway))
    )
    for turn, hurt_kind in enumerate(hurt):
        again, place = divmod(turn, len(calm))
        call = _browser_call(draw, gateway, *calm[place])
        call = replace(call, name=f"{call.name}-{again + 1}") if again else call
        yield call, _browser_call(draw, gateway, *hurt_kind)


def _phone_calls(draw: random.Random) -> Iterator[Scenario]:
    def loss(link: str) -> Steps:
        return _network({link: Trouble(round(draw.uniform(0.06, 0.2), 2), draw.choice([1, 3]))}, 16)

    holder, end = draw.choice(["1001", "1002"]), draw.choice(["1001", "1002"])
    calls: dict[str, Steps] = {
        "clean": (),
        "hold": _by(holder, (8, "hold"), (20, "resume")),
        "mute": _by(holder, (8, "mute"), (20, "mute")),
        "transcoded-clean": (),
        "loss-up": loss(f"{holder}_up"),
        "loss-down": loss(f"{end}_down"),
        "blackout": _network({f"{end}_{draw.choice(['up', 'down'])}": Trouble(loss=1)}, 14),
        "transcoded-loss": loss(f"{holder}_{draw.choice(['up', 'down'])}"),
    }
    for kind, steps in calls.items():
        codecs = [draw.choice(["PCMU", "PCMA", "G722", "opus"])] * 2
        if kind.startswith("transcoded"):
            codecs = [draw.choice(["opus", "G722"]), draw.choice(["PCMU", "PCMA"])]
        people = dict(zip(("1001", "1002"), codecs, strict=True))
        yield Scenario(f"{PHONES}-{kind}", steps, people=people, seconds=32, gateway=PHONES)


def scenarios(seed: int, gateways: Sequence[str], minutes: float = 60) -> list[Scenario]:
    """As many as can be recorded in that time. The calls of phones come first, and run at once."""
    drawn = {each: random.Random(f"{seed} {each}") for each in gateways}
    chosen = list(_phone_calls(drawn.pop(PHONES))) if PHONES in drawn else []
    seconds = max((each.seconds + 2 * _SET_UP_SECONDS for each in chosen), default=0)
    for turn in zip(*(_browser_calls(draw, name) for name, draw in drawn.items()), strict=False):
        for pair in turn:
            seconds += sum(each.seconds + _SET_UP_SECONDS for each in pair)
            chosen += pair if seconds <= 60 * minutes else []
    return chosen
