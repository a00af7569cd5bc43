"""One direction of a call: senders, a lossy path, and a receiver that mirrors what it gets."""

import asyncio
import itertools
import random
import socket
import time
from collections.abc import Callable
from dataclasses import dataclass

from aiortc import clock
from aiortc.rtcrtpreceiver import StreamStatistics
from aiortc.rtp import (
    RtcpReceiverInfo,
    RtcpRrPacket,
    RtcpSdesPacket,
    RtcpSenderInfo,
    RtcpSourceInfo,
    RtcpSrPacket,
    RtpPacket,
)

from qoemon.address import Address
from qoemon.demo.media import LOOP_SECONDS, Clip
from qoemon.wire.sdp import VIDEO_CLOCK_RATE

_REPORT_SECONDS = 1.0


@dataclass(frozen=True, slots=True)
class Call:
    name: str
    clips: tuple[Clip, ...]
    loss_ratio: Callable[[], float] = float
    mirrors_rtp: bool = True

    async def run(self, mirror: Address) -> None:
        with socket.socket(type=socket.SOCK_DGRAM) as sock:
            sock.bind((mirror.host, 0))
            async with asyncio.TaskGroup() as group:
                for clip in self.clips:
                    group.create_task(self._send(clip, lambda data: sock.sendto(data, mirror)))

    async def _send(self, clip: Clip, mirror: Callable[[bytes], object]) -> None:
        ssrc, reporter, first_timestamp = (random.getrandbits(31) + 1 for _ in range(3))
        receiver, sequence = StreamStatistics(clip.clock_rate), random.getrandbits(15)
        frame_seconds = LOOP_SECONDS / len(clip.frames)
        packets = octets = 0
        began, report_due = time.monotonic(), 0.0
        for number, payloads in enumerate(itertools.cycle(clip.frames)):
            elapsed = number * frame_seconds
            await asyncio.sleep(began + elapsed - time.monotonic())
            timestamp = (first_timestamp + round(elapsed * clip.clock_rate)) % 2**32
            for index, payload in enumerate(payloads, start=1):
                marker = clip.clock_rate == VIDEO_CLOCK_RATE and index == len(payloads)
                packet = RtpPacket(
                    clip.payload_type,
                    marker,
                    (sequence + packets) % 2**16,
                    timestamp,
                    ssrc,
                    payload,
                )
                packets, octets = packets + 1, octets + len(payload)
                if random.random() >= self.loss_ratio():
                    receiver.add(packet)
                    if self.mirrors_rtp:
                        mirror(packet.serialize())
            if elapsed >= report_due and receiver.max_seq is not None:
                report_due = elapsed + _REPORT_SECONDS * random.uniform(0.5, 1.5)
                now = clock.current_ntp_time()
                sent = RtcpSenderInfo(now, timestamp, packets % 2**32, octets % 2**32)
                mirror(bytes(RtcpSrPacket(ssrc, sent)) + _sdes(ssrc, self.name))
                block = _block(ssrc, receiver, now)
                mirror(bytes(RtcpRrPacket(reporter, [block])) + _sdes(reporter, "viewer"))


def _block(ssrc: int, receiver: StreamStatistics, sender_report_time: int) -> RtcpReceiverInfo:
    return RtcpReceiverInfo(
        ssrc=ssrc,
        fraction_lost=receiver.fraction_lost,
        packets_lost=receiver.packets_lost,
        highest_sequence=(receiver.cycles + (receiver.max_seq or 0)) % 2**32,
        jitter=receiver.jitter,
        lsr=sender_report_time >> 16 & 0xFFFFFFFF,
        dlsr=0,
    )


def _sdes(ssrc: int, cname: str) -> bytes:
    return bytes(RtcpSdesPacket([RtcpSourceInfo(ssrc, [(1, cname.encode())])]))
