"""Payload types that the user declares, for tracks whose SDP qoemon never sees."""

import re
from collections.abc import Iterable
from pathlib import Path

from qoemon.errors import UserError
from qoemon.text_files import read_text
from qoemon.wire.sdp import STATIC_FORMATS, VIDEO_CLOCK_RATE, Format, parse_sdp
from qoemon.wire.video_payload import VIDEO_CODECS

LARGEST_SDP_FILE_MIB = 1
_KNOWN = {
    **{known.codec: known for known in STATIC_FORMATS.values()},
    **{codec: Format("video", codec, VIDEO_CLOCK_RATE) for codec in (*VIDEO_CODECS, "rtx")},
    "opus": Format("audio", "opus", 48_000),
    "amr": Format("audio", "amr", 8000),
    "amr-wb": Format("audio", "amr-wb", 16_000),
}


def parse_payload_type(text: str) -> tuple[int, Format]:
    match = re.fullmatch(r"\s*([0-9]{1,3})\s*=\s*(\S+)\s*", text)
    if match is None or int(match[1]) > 127:
        raise ValueError(f"{text!r} is not a payload type up to 127 and a codec, such as 96=h264")
    if (known := _KNOWN.get(match[2].lower())) is None:
        raise ValueError(f"{match[2]!r} is not one of the codecs {', '.join(sorted(_KNOWN))}")
    return int(match[1]), known


def declared_formats(payload_types: Iterable[str], sdp_files: Iterable[Path]) -> dict[int, Format]:
    formats: dict[int, Format] = {}
    for path in sdp_files:
        sections = parse_sdp(read_text(path, LARGEST_SDP_FILE_MIB))
        if not any(media.formats for media in sections):
            raise UserError(f"{path} has no m=audio or m=video section with a known codec")
        for media in sections:
            formats |= media.formats
    try:
        return formats | dict(map(parse_payload_type, payload_types))
    except ValueError as error:
        raise UserError(str(error)) from error
