"""What SDP (RFC 8866) says of media, and the SIP messages (RFC 3261) that carry it."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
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
    formats: dict[int, Format] = field(default_factory=dict)
    """By payload type, the preferred first."""
    mid: str | None = None
    ssrcs: set[int] = field(default_factory=set)
    repair_ssrcs: set[int] = field(default_factory=set)
    """Those that carry only retransmissions or FEC."""
    has_nack: bool = False


_MEDIA_LINE = re.compile(r"(audio|video) (\d{1,5})(?:/\d+)? \S+((?: \d{1,3}){0,128})", re.ASCII)
_CONNECTION = re.compile(r"^c=IN IP[46] ([0-9a-fA-F.:]{2,45})", re.MULTILINE)
_FLAGS = re.MULTILINE | re.ASCII
_RTPMAP = re.compile(r"^a=rtpmap:(\d{1,3}) ([\w.-]{1,32})/([1-9]\d{2,6})\b", _FLAGS)
_FMTP = re.compile(rf"^a=fmtp:(\d{{1,3}}) ([ -~]{{1,{_LONGEST_FMTP}}})", _FLAGS)
_MID = re.compile(r"^a=mid:(\S{1,32})", _FLAGS)
_SSRC = re.compile(r"^a=ssrc:(\d{1,10})", _FLAGS)
_REPAIR_SSRC = re.compile(r"^a=ssrc-group:(?:FID|FEC-FR) \d{1,10} (\d{1,10})", _FLAGS)
_NACK = re.compile(r"^a=rtcp-fb:\S{1,3} nack$", _FLAGS)
_CALL_ID = re.compile(r"^(?:call-id|i)[ \t]*:[ \t]*(\S{1,256})", re.MULTILINE | re.IGNORECASE)


def parse_sdp(text: str) -> list[Media]:
    """The audio and video sections. Lines that cannot be read are passed over."""
    lines = "\n".join(" ".join(line.split()) for line in text.splitlines())
    session, *sections = ("\n" + lines).split("\nm=")
    session_host = _host(session)
    found = []
    for section in sections[:MOST_MEDIA]:
        if line := _MEDIA_LINE.match(section):
            kind: Kind = "audio" if line[1] == "audio" else "video"
            mid = _MID.search(section)
            media = Media(kind, int(line[2]), _host(section) or session_host, mid=mid and mid[1])
            media.formats = _formats(kind, [int(number) for number in line[3].split()], section)
            media.ssrcs = set(map(int, _SSRC.findall(section)[:_MOST_SSRCS]))
            media.repair_ssrcs = set(map(int, _REPAIR_SSRC.findall(section)[:_MOST_SSRCS]))
            media.has_nack = bool(_NACK.search(section))
            found.append(media)
    return found


def parse_sip(message: bytes) -> tuple[str | None, list[Media]]:
    """A SIP message's Call-ID, and the media of the SDP in its body, multipart or not."""
    headers, _, body = message.decode(errors="replace").partition("\r\n\r\n")
    call_id = _CALL_ID.search(headers)
    return call_id and call_id[1], parse_sdp(body)


def _host(text: str) -> int | None:
    if line := _CONNECTION.search(text):
        with suppress(ValueError):
            return host_number(line[1])
    return None


def _formats(kind: Kind, payload_types: list[int], section: str) -> dict[int, Format]:
    parameters = {int(number): fmtp for number, fmtp in _FMTP.findall(section)}
    mapped = STATIC_FORMATS | {
        int(number): Format(kind, name.lower(), int(rate), parameters.get(int(number), ""))
        for number, name, rate in _RTPMAP.findall(section)
    }
    return {number: mapped[number] for number in payload_types if number in mapped}
