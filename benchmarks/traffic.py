"""The RTP of many calls as rows of Ethernet frames, made with numpy to be quick."""

import numpy as np

FRAME = np.dtype(
    [
        *(("macs", "V12"), ("ether_type", ">u2")),
        *(("version", ">u2"), ("ip_size", ">u2"), ("fragment", ">u4"), ("ttl", "u1")),
        *(("protocol", "u1"), ("ip_sum", ">u2"), ("source", ">u4"), ("destination", ">u4")),
        *(("source_port", ">u2"), ("destination_port", ">u2"), ("udp_size", ">u2")),
        *(("udp_sum", ">u2"), ("flags", "u1"), ("type", "u1"), ("sequence", ">u2")),
        *(("timestamp", ">u4"), ("ssrc", ">u4"), ("payload", "u1", 42)),
    ]
)
"""The first 96 bytes of a frame."""
HEADER_BYTES = 54
PACKETS_A_SECOND = 150
"""Of each call: 50 of audio, and 25 video frames of 4 packets, 800 kb/s."""
LOSS_RATIO = 0.01
"""In every tenth call."""


def second_of_calls(calls, second, rng):
    """The times within that second, the frames, and their sizes on the wire."""
    call, number = np.divmod(np.arange(calls * PACKETS_A_SECOND), PACKETS_A_SECOND)
    video = number >= 50
    index = np.where(video, number - 50, number)
    frame = np.where(video, index // 4, index)
    offset = np.where(video, frame / 25 + index % 4 * 1e-4, frame / 50) + call / calls / 51
    payload_size = np.where(video, rng.integers(800, 1200, len(call)), 80)

    frames = np.zeros(len(call), FRAME)
    frames["ether_type"], frames["version"], frames["ttl"], frames["protocol"] = (
        0x800,
        0x4500,
        64,
        17,
    )
    frames["source"], frames["destination"] = 0xC6120000 + call, 0xC6130001  # RFC 2544's range
    frames["source_port"] = frames["destination_port"] = 10_000 + 4 * call + 2 * video
    frames["ip_size"], frames["udp_size"] = 40 + payload_size, 20 + payload_size
    frames["flags"], frames["type"] = 0x80, np.where(video, 96 + 128 * (index % 4 == 3), 111)
    frames["ssrc"] = ssrc = (2 * call + video + 1) * 2_654_435_761 % 2**32
    frames["sequence"] = (ssrc + index + second * np.where(video, 100, 50)) % 2**16
    ticks = np.where(video, 90_000 * second + 3600 * frame, 48_000 * second + 960 * frame)
    frames["timestamp"] = (7 * ssrc + ticks) % 2**32
    frames["payload"] = np.frombuffer(rng.bytes(42 * len(call)), np.uint8).reshape(-1, 42)

    order = np.argsort(offset, kind="stable")
    order = order[(call[order] % 10 != 0) | (rng.random(len(order)) >= LOSS_RATIO)]
    return offset[order], frames[order], HEADER_BYTES + payload_size[order]
