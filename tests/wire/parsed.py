"""The tables of the RTP and RTCP parsers, as records that a test can compare."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np

from qoemon.wire.datagrams import Datagrams, Flow
from qoemon.wire.demux import Content
from qoemon.wire.rtcp import Item, Rtcp, parse_rtcp


def datagrams(*payloads):
    return Datagrams.of([0.0] * len(payloads), payloads, [Flow()], [0] * len(payloads))


def compound(data, wire_size=None):
    rows = replace(datagrams(data), size=np.array([wire_size or len(data)]))
    items = parse_rtcp(rows, np.array([Content.RTCP])).tolist()

    def of(kind, count):
        wanted = [item for item in items if item[Rtcp.ITEM] == kind]
        return [(item[Rtcp.OWNER], *item[Rtcp.SSRC :][: 1 + count]) for item in wanted]

    spans = {item[Rtcp.OWNER]: divmod(item[Rtcp.NAME], 256) for item in items if item[Rtcp.NAME]}
    return SimpleNamespace(
        refusal=next((Item(i[Rtcp.ITEM]) for i in items if i[Rtcp.ITEM] >= Item.ENCRYPTED), None),
        sender_reports=[(r[1], r[2] % 2**64, *r[3:]) for r in of(Item.SENDER_REPORT, 4)],
        blocks=of(Item.BLOCK, 5),
        cnames={
            ssrc: data[at : at + size].decode(errors="replace")
            for ssrc, (at, size) in spans.items()
        },
        goodbyes=[ssrc for ssrc, _ in of(Item.GOODBYE, 0)],
        nacks=[
            (reporter, ssrc, (first + distance) % 2**16)
            for reporter, ssrc, first, following in of(Item.NACK_ENTRY, 2)
            for distance in range(17)
            if (following << 1 | 1) >> distance & 1
        ],
        keyframe_requests=of(Item.KEYFRAME_REQUEST, 0),
    )
