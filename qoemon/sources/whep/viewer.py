"""An aiortc connection that receives, reports and asks for repairs, but decodes nothing.

aiortc has no public way to its decrypted packets, so every private name of it is in this file.
"""

import contextlib
import math
import re
import socket
from functools import partial
from typing import Any

from aiortc import (
    RTCBundlePolicy,
    RTCConfiguration,
    RTCPeerConnection,
    RTCSessionDescription,
)
from aiortc.codecs import CODECS
from aiortc.rtcrtpparameters import RTCRtcpFeedback, RTCRtpCodecParameters

from qoemon.clock import Clock
from qoemon.sources.receiver import enlarge_buffer, kernel_drops
from qoemon.sources.remote import RemoteFault
from qoemon.wire.datagrams import Datagrams, Flow
from qoemon.wire.sdp import VIDEO_CLOCK_RATE

# Resolving one would send multicast to the whole network.
_MDNS_CANDIDATE = re.compile(r"^a=candidate:.*\.local\s.*\n?", re.MULTILINE | re.IGNORECASE)


def _offer_more_codecs() -> None:
    """aiortc offers only what it can decode, and qoemon's decoders know more."""
    for name in ("VP9", "AV1", "H265"):
        number = 1 + max(codec.payloadType or 0 for codec in CODECS["video"])
        feedback = [RTCRtcpFeedback("nack"), RTCRtcpFeedback("nack", "pli")]
        CODECS["video"] += [
            RTCRtpCodecParameters(f"video/{name}", VIDEO_CLOCK_RATE, None, number, feedback),
            RTCRtpCodecParameters(
                "video/rtx", VIDEO_CLOCK_RATE, None, number + 1, [], {"apt": number}
            ),
        ]


_offer_more_codecs()


def _connection() -> RTCPeerConnection:
    # Without the empty list, aiortc would ask a public STUN server.
    return RTCPeerConnection(
        RTCConfiguration(iceServers=[], bundlePolicy=RTCBundlePolicy.MAX_BUNDLE)
    )


class Viewer:
    def __init__(self, clock: Clock) -> None:
        self.media_at = -math.inf
        self.damaged_at = -math.inf
        """When aiortc last gave up waiting for a video packet."""
        self._clock = clock
        self._times: list[float] = []
        self._packets: list[bytes] = []
        self._video: Any = None
        self._video_ssrc: int | None = None
        self._sockets: list[socket.socket] = []
        self._drops = 0
        self._connection = _connection()

    @property
    def is_closed(self) -> bool:
        return self._connection.connectionState in ("failed", "closed")

    @property
    def is_connected(self) -> bool:
        return self._connection.connectionState == "connected"

    async def offer(self) -> str:
        for kind in ("video", "audio"):
            self._connection.addTransceiver(kind, "recvonly")
        return await self._describe(await self._connection.createOffer())

    async def accept(self, answer: str) -> None:
        await self._take_description(answer, "answer", "its answer is not SDP that fits the offer")

    async def answer(self, offer: str) -> str:
        """Takes the server's offer in place of ours, which aiortc cannot roll back."""
        await self._connection.close()
        self._connection = _connection()
        await self._take_description(offer, "offer", "its counter-offer cannot be answered")
        for transceiver in self._connection.getTransceivers():
            transceiver.direction = "recvonly"
        return await self._describe(await self._connection.createAnswer())

    async def _take_description(self, sdp: str, kind: str, fault: str) -> None:
        description = RTCSessionDescription(_MDNS_CANDIDATE.sub("", sdp), kind)
        try:
            await self._connection.setRemoteDescription(description)
        except Exception:  # aiortc's parser fails in many ways, assertions among them
            raise RemoteFault(fault) from None
        if not self._connection.getTransceivers():
            raise RemoteFault(fault)

    async def _describe(self, description: RTCSessionDescription) -> str:
        receivers: list[Any] = [each.receiver for each in self._connection.getTransceivers()]
        for receiver, transceiver in zip(
            receivers, self._connection.getTransceivers(), strict=True
        ):
            is_video = transceiver.kind == "video"
            receiver._handle_encoded_frames = (
                partial(self._skip_video, receiver) if is_video else self._skip_audio
            )
        transports = {receiver.transport for receiver in receivers}
        for transport in transports:
            self._tap(transport)
        await self._connection.setLocalDescription(description)
        self._sockets = [
            protocol.transport.get_extra_info("socket")
            for transport in transports
            for protocol in transport.transport._connection._protocols
        ]
        if not self._sockets:
            raise RemoteFault("WebRTC needs an interface other than loopback, and there is none")
        for sock in self._sockets:
            enlarge_buffer(sock)
        return self._connection.localDescription.sdp

    def take(self) -> Datagrams:
        """The RTP and RTCP that came since the last call."""
        times, packets, self._times, self._packets = self._times, self._packets, [], []
        return Datagrams.of(times, packets, [Flow()], [0] * len(packets))

    def take_drops(self) -> int:
        """Packets that the kernel had no room for."""
        before = self._drops
        with contextlib.suppress(OSError, ValueError):  # a socket that has closed
            self._drops = sum(map(kernel_drops, self._sockets))
        return self._drops - before

    @property
    def has_video(self) -> bool:
        return self._video_ssrc is not None

    async def ask_for_keyframe(self) -> None:
        await self._video._send_rtcp_pli(self._video_ssrc)

    async def close(self) -> None:
        await self._connection.close()

    def _tap(self, transport: Any) -> None:
        handle_rtp, handle_rtcp = transport._handle_rtp_data, transport._handle_rtcp_data

        async def on_rtp(data: bytes, arrival_time_ms: int) -> None:
            self.media_at = self._keep(data)
            await handle_rtp(data, arrival_time_ms)

        async def on_rtcp(data: bytes) -> None:
            self._keep(data)
            await handle_rtcp(data)

        transport._handle_rtp_data, transport._handle_rtcp_data = on_rtp, on_rtcp

    def _keep(self, packet: bytes) -> float:
        self._packets.append(packet)
        self._times.append(now := self._clock.now())
        return now

    async def _skip_video(
        self, receiver: Any, _codec: object, ssrc: int, _frames: object, pli_flag: bool
    ) -> None:
        self._video, self._video_ssrc = receiver, ssrc
        if pli_flag:
            self.damaged_at = self._clock.now()

    async def _skip_audio(self, *_: object, pli_flag: bool) -> None:
        pass
