"""RTCP as the JSON that rtpengine, Asterisk, heplify and captagent send by HEP."""

import json
import struct
from collections.abc import Iterator
from typing import Any

from qoemon.wire.rejected import Rejected
from qoemon.wire.rtcp import RR, SDES, SR

_UNIX_EPOCH_IN_NTP = 2_208_988_800
_LONGEST_CNAME, _MOST_BLOCKS = 255, 31

# Objects are kept as tuples of pairs, since rtpengine repeats keys for each report of a compound.
_Pairs = tuple[tuple[str, Any], ...]
_DECODER = json.JSONDecoder(object_pairs_hook=tuple, strict=False)


def rtcp_of_json(payload: bytes) -> bytes:
    """The packet that was described. Agents get `type` and `report_count` wrong."""
    try:
        pairs, _ = _DECODER.raw_decode(payload.decode(errors="replace").lstrip())
        return b"".join(packet for report in _reports(pairs) for packet in _packets(report))
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError) as error:
        raise Rejected("hep_bad_json") from error


def _reports(pairs: _Pairs) -> list[dict[str, Any]]:
    several = sum(key == "ssrc" for key, _ in pairs) > 1
    reports: list[dict[str, Any]] = [{}]
    for key, value in pairs:
        # rtpengine writes a report's sender information before its SSRC, and its blocks after.
        if several and key in ("sender_information", "ssrc") and "ssrc" in reports[-1]:
            reports.append({})
        reports[-1][key] = value
    return reports


def _word(value: Any) -> int:
    return int(value) & 0xFFFFFFFF


def _packet(kind: int, count: int, ssrc: int, body: bytes) -> bytes:
    return struct.pack(">BBHI", 0x80 | count, kind, 1 + len(body) // 4, ssrc) + body


def _packets(report: dict[str, Any]) -> Iterator[bytes]:
    ssrc = _word(report.get("ssrc", 0))
    sender = dict(report.get("sender_information") or ())
    if _word(sender.get("ntp_timestamp_sec", 0)):
        counts = (_word(sender[key]) for key in ("rtp_timestamp", "packets", "octets"))
        yield _packet(SR, 0, ssrc, struct.pack(">QIII", _ntp_time(sender), *counts))
    elif report.get("report_blocks") == []:
        yield _packet(RR, 0, ssrc, b"")
    blocks = [
        struct.pack(
            ">6I",
            *(_word(block[key]) for key in ("source_ssrc", "packets_lost", "highest_seq_no")),
            *(_word(block.get(key, 0)) for key in ("ia_jitter", "lsr", "dlsr")),
        )
        for block in map(dict, report.get("report_blocks") or ())
    ]
    for first in range(0, len(blocks), _MOST_BLOCKS):
        some = blocks[first : first + _MOST_BLOCKS]
        yield _packet(RR, len(some), ssrc, b"".join(some))
    for item in map(dict, report.get("sdes_information") or ()):
        if item.get("type") == 1 and isinstance(text := item.get("text"), str):
            # JSON can spell half a surrogate pair, which no output could encode.
            cname = text.encode(errors="replace")[:_LONGEST_CNAME]
            chunk = bytes((1, len(cname))) + cname + bytes(4 - (len(cname) + 2) % 4)
            yield _packet(SDES, 1, _word(item.get("sdes_chunk_ssrc", ssrc)), chunk)


def _ntp_time(sender: dict[str, Any]) -> int:
    seconds, fraction = _word(sender["ntp_timestamp_sec"]), _word(sender["ntp_timestamp_usec"])
    if isinstance(sender["ntp_timestamp_sec"], str):  # Asterisk: Unix time, true microseconds
        seconds, fraction = seconds + _UNIX_EPOCH_IN_NTP, (fraction << 32) // 1_000_000
    return _word(seconds) << 32 | _word(fraction)
