"""End-to-end encryption, as applications do it: all but the first bytes of each coded unit."""

import random

from aiortc.codecs.vpx import VpxPayloadDescriptor

from qoemon.wire.video_payload import NAL_FORMATS, av1_elements, vp9_data_offset


def encrypted(codec, packets, clear=(10, 3), mask=None, seed=0):
    """`clear` is the bytes left of a keyframe and of others. With `mask`, the cipher is its XOR."""
    rng, result, timestamp = random.Random(seed), [], None
    for packet in packets:
        payload = bytearray(packet.payload)
        for starts, key, start, end in _spans(codec, packet.payload, packet.timestamp != timestamp):
            for at in range(start + starts * clear[not key], end):
                payload[at] = payload[at] ^ mask if mask else rng.randrange(1, 256)
        result.append(packet._replace(payload=bytes(payload)))
        timestamp = packet.timestamp
    return result


def _spans(codec, payload, first):
    """Each run of picture data: whether it starts a unit, of a keyframe, and where it lies."""
    if codec == "vp8":
        start = len(payload) - len(VpxPayloadDescriptor.parse(payload)[1])
        yield first, not payload[start] & 1, start, len(payload)
    elif codec == "vp9":
        start = vp9_data_offset(payload)
        yield first, not payload[start] & 4, start, len(payload)
    elif codec == "av1":
        for index, element in enumerate(av1_elements(payload, len(payload))):
            starts, start = index > 0 or payload[0] < 0x80, payload.index(element)
            if not (starts and element[0] >> 3 == 1):
                yield starts, payload[0] & 8, start, start + len(element)
    elif (nal := NAL_FORMATS[codec]).kind(payload) == nal.fragment:
        flags = payload[nal.header_size]
        yield flags > 127, nal.keys >> (flags & nal.mask) & 1, nal.header_size + 1, len(payload)
    else:
        for unit in filter(nal.is_slice, nal.units(payload, len(payload))):
            start = payload.index(unit)
            yield True, nal.keys >> nal.kind(unit) & 1, start + nal.header_size, start + len(unit)
