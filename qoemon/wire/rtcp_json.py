"""RTCP as the JSON that rtpengine, Asterisk, heplify and captagent send by HEP."""

import json
from typing import Any

from qoemon.wire.rejected import Rejected
from qoemon.wire.rtcp import Compound, ReportBlock, SenderReport, signed_24

_UNIX_EPOCH_IN_NTP = 2_208_988_800
_LONGEST_CNAME = 255

# Objects are kept as tuples of pairs, since rtpengine repeats keys for each report of a compound.
_Pairs = tuple[tuple[str, Any], ...]
_DECODER = json.JSONDecoder(object_pairs_hook=tuple, strict=False)


def parse_rtcp_json(payload: bytes) -> Compound:
    """Neither `type` nor `report_count` is read, since agents get both wrong."""
    compound = Compound()
    try:
        pairs, _ = _DECODER.raw_decode(payload.decode(errors="replace").lstrip())
        for report in _reports(pairs):
            _read_report(compound, report)
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError) as error:
        raise Rejected("hep_bad_json") from error
    return compound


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


def _read_report(compound: Compound, report: dict[str, Any]) -> None:
    ssrc = _word(report.get("ssrc", 0))
    sender = dict(report.get("sender_information") or ())
    if _word(sender.get("ntp_timestamp_sec", 0)):
        counts = (_word(sender[key]) for key in ("rtp_timestamp", "packets", "octets"))
        compound.sender_reports.append(SenderReport(ssrc, _ntp_time(sender), *counts))
    for block in map(dict, report.get("report_blocks") or ()):
        compound.blocks.append(
            ReportBlock(
                ssrc,
                _word(block["source_ssrc"]),
                signed_24(_word(block["packets_lost"])),
                _word(block["highest_seq_no"]),
                *(_word(block.get(key, 0)) for key in ("ia_jitter", "lsr", "dlsr")),
            )
        )
    for item in map(dict, report.get("sdes_information") or ()):
        if item.get("type") == 1 and isinstance(text := item.get("text"), str):
            # JSON can spell half a surrogate pair, which no output could encode.
            cname = text[:_LONGEST_CNAME].encode(errors="replace").decode()
            compound.cnames[_word(item.get("sdes_chunk_ssrc", ssrc))] = cname


def _ntp_time(sender: dict[str, Any]) -> int:
    seconds, fraction = _word(sender["ntp_timestamp_sec"]), _word(sender["ntp_timestamp_usec"])
    if isinstance(sender["ntp_timestamp_sec"], str):  # Asterisk: Unix time, true microseconds
        seconds, fraction = seconds + _UNIX_EPOCH_IN_NTP, (fraction << 32) // 1_000_000
    return _word(seconds) << 32 | _word(fraction)
