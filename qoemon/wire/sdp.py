"""What SDP (RFC 8866) says of media."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal, NamedTuple

from qoemon.wire.datagrams import host_number

Kind = Literal["audio", "video"]
VIDEO_CLOCK_RATE = 90_000
MOST_MEDIA = 64
_LONGEST_FMTP = 2048
_MOST_SSRCS = 64
_SIDE_FORMATS = {"rtx", "red", "ulpfec", "flexfec-03", "telephone-event", "cn"}


class Format(NamedTuple):
    kind: Kind
    codec: str
    """The encoding's name, in lower case."""
    clock_rate: int
    fmtp: str = ""

    @property
    def is_codec(self) -> bool:
        """False for what only travels beside a codec: repairs, DTMF and comfort noise."""
        return self.codec not in _SIDE_FORMATS


# RFC 3551 §6
STATIC_FORMATS = {
    0: Format("audio", "pcmu", 8000),
    3: Format("audio", "gsm", 8000),
    4: Format("audio", "g723", 8000),
    8: Format("audio", "pcma", 8000),
    9: Format("audio", "g722", 8000),
    10: Format("audio", "l16", 44100),
    11: Format("audio", "l16", 44100),
    13: Format("audio", "cn", 8000),
    14: Format("audio", "mpa", 90000),
    15: Format("audio", "g728", 8000),
    18: Format("audio", "g729", 8000),
    26: Format("video", "jpeg", 90000),
    31: Format("video", "h261", 90000),
    32: Format("video", "mpv", 90000),
    34: Format("video", "h263", 90000),
}


@dataclass(slots=True)
class Media:
    """One m= section."""

    kind: Kind
    port: int
    host: int | None
    formats: Mapping[int, Format] = field(default_factory=dict)
    """By payload type, the preferred first."""
    mid: str | None = None
    ssrcs: set[int] = field(default_factory=set)
    repair_ssrcs: set[int] = field(default_factory=set)
    """Those that carry only retransmissions or FEC."""
    has_nack: bool = False
    direction: str = "sendrecv"
    rtcp_port: int = 0
    """0 unless it is given."""
    names_rtcp: bool = False
    """Some attribute of it is about RTCP, so that its author is known to take part in that."""


_MEDIA_LINE = re.compile(r"(audio|video) (\d{1,5})(?:/\d+)? \S+((?: \d{1,3}){0,128})", re.ASCII)
_LINE = re.compile(r"\n((c=IN|a=[rfsim][\w-]*)[: ]?([^\r\n]*))", re.ASCII)
_CONNECTION = re.compile(r"IP[46] ([0-9a-fA-F.:]{2,45})")
_RTPMAP = re.compile(r"(\d{1,3}) ([\w.-]{1,32})/([1-9]\d{2,6})\b", re.ASCII)
_FMTP = re.compile(rf"(\d{{1,3}}) ([ -~]{{1,{_LONGEST_FMTP}}})", re.ASCII)
_NUMBER = re.compile(r"\d{1,10}", re.ASCII)
_REPAIR_SSRC = re.compile(r"(?:FID|FEC-FR) \d{1,10} (\d{1,10})", re.ASCII)
_DIRECTIONS = {"a=sendrecv", "a=sendonly", "a=recvonly", "a=inactive"}


def parse_sdp(text: str) -> list[Media]:
    """The audio and video sections. Lines that cannot be read are passed over."""
    if "  " in text or "\t" in text or " \r" in text or " \n" in text or "\n " in text:
        text = "\n".join(" ".join(line.split()) for line in text.splitlines())
    session, *sections = ("\n" + text.lstrip()).split("\nm=", MOST_MEDIA + 1)
    defaults, found = Media("audio", 0, None), []
    _read_lines(defaults, session)
    for section in sections[:MOST_MEDIA]:
        if line := _MEDIA_LINE.match(section):
            kind: Kind = "audio" if line[1] == "audio" else "video"
            media = Media(kind, int(line[2]), defaults.host, direction=defaults.direction)
            media.formats = _formats(kind, line[3], _read_lines(media, section))
            found.append(media)
    return found


def _read_lines(media: Media, section: str) -> str:
    """Returns those that are about formats."""
    formats = []
    for line, name, value in _LINE.findall(section):
        if name in ("a=rtpmap", "a=fmtp"):
            formats.append(line)
        elif name == "c=IN":
            media.host = _host(value[:64]) or media.host
        elif name in _DIRECTIONS:
            media.direction = name[2:]
        elif name == "a=ssrc":
            if len(media.ssrcs) < _MOST_SSRCS and (number := _NUMBER.match(value)):
                media.ssrcs.add(int(number[0]))
            media.names_rtcp = media.names_rtcp or " cname:" in value
        elif name.startswith("a=rtcp"):
            media.names_rtcp = True
            if name == "a=rtcp" and (number := _NUMBER.match(value)):
                media.rtcp_port = int(number[0])
            elif name == "a=rtcp-fb" and value.partition(" ")[2] == "nack":
                media.has_nack = True
        elif name == "a=mid":
            media.mid = value.partition(" ")[0][:32] or None
        elif name == "a=ssrc-group" and len(media.repair_ssrcs) < _MOST_SSRCS:
            media.repair_ssrcs.update(map(int, _REPAIR_SSRC.findall(value)[:1]))
    return "\n".join(formats)


@lru_cache(8192)
def _host(text: str) -> int | None:
    if found := _CONNECTION.match(text):
        with suppress(ValueError):
            return host_number(found[1])
    return None


@lru_cache(64)  # Phones of one make all offer the same.
def _formats(kind: Kind, payload_types: str, lines: str) -> Mapping[int, Format]:
    names: dict[int, tuple[str, int]] = {}
    parameters: dict[int, str] = {}
    for line in lines.split("\n"):
        if line.startswith("a=rtpmap:") and (found := _RTPMAP.match(line, 9)):
            names[int(found[1])] = found[2].lower(), int(found[3])
        elif line.startswith("a=fmtp:") and (found := _FMTP.match(line, 7)):
            parameters[int(found[1])] = found[2]
    mapped = STATIC_FORMATS | {
        number: Format(kind, name, rate, parameters.get(number, ""))
        for number, (name, rate) in names.items()
    }
    return {
        number: mapped[number] for number in map(int, payload_types.split()) if number in mapped
    }
