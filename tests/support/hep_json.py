"""RTCP as each HEP agent writes it in JSON."""

import struct

from tests.wire import parsed


def as_json(rtcp, dialect):
    compound = parsed.compound(rtcp)
    text = str if dialect == "asterisk" else int
    report = {"ssrc": struct.unpack_from(">I", rtcp, 4)[0], "type": 202, "report_count": 0}
    if dialect in ("asterisk", "heplify"):
        zeros = ("ntp_timestamp_sec", "ntp_timestamp_usec", "rtp_timestamp", "packets", "octets")
        report["sender_information"] = dict.fromkeys(zeros, 0) if dialect == "heplify" else None
    for _, ntp_time, ticks, count, octets in compound.sender_reports:
        seconds, fraction = divmod(ntp_time, 2**32)
        if dialect == "asterisk":
            seconds, fraction = seconds - 2_208_988_800, round(fraction * 1e6 / 2**32)
        report["sender_information"] = {
            "ntp_timestamp_sec": text(seconds),
            "ntp_timestamp_usec": text(fraction),
            "rtp_timestamp": ticks,
            "packets": count,
            "octets": octets,
        }
    report["report_blocks"] = [
        {
            "source_ssrc": ssrc,
            "fraction_lost": 0,
            "packets_lost": lost % 2**24 if dialect != "captagent" else lost,
            "highest_seq_no": highest,
            "ia_jitter": jitter,
            "lsr": text(mark),
            "dlsr": delay,
        }
        for _, ssrc, lost, highest, jitter, mark, delay in compound.blocks
    ] or (None if dialect == "heplify" else [])
    return report
