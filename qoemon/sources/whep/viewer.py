"""An aiortc connection that receives, reports and asks for repairs, but decodes nothing.

aiortc has no public way to its decrypted packets, so every private name of it is in this file.
"""

import contextlib
import math
import re
import socket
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


class Viewer:
    def __init__(self, clock: Clock) -> None:
        self.media_at = -math.inf
        self.damaged_at = -math.inf
        """When aiortc last gave up waiting for a video packet."""
        self._clock = clock
        self._times: list[float] = []
        self._packets: list[bytes] = []
        self._video_ssrc: int | None = None
        self._sockets: list[socket.socket] = []
        self._drops = 0
        # Without the empty list, aiortc would ask a public STUN server.
        configuration = RTCConfiguration(iceServers=[], bundlePolicy=RTCBundlePolicy.MAX_BUNDLE)
        self._connection = RTCPeerConnection(configuration)
        receivers: list[Any] = [
            self._connection.addTransceiver(kind, "recvonly").receiver
            for kind in ("video", "audio")
        ]
        self._video, audio = receivers
        self._video._handle_encoded_frames = self._skip_video
        audio._handle_encoded_frames = self._skip_audio
        self._tap(self._video.transport)

    @property
    def is_closed(self) -> bool:
        return self._connection.connectionState in ("failed", "closed")

    @property
    def is_connected(self) -> bool:
        return self._connection.connectionState == "connected"

    async def offer(self) -> str:
        await self._connection.setLocalDescription(await self._connection.createOffer())
        protocols = self._video.transport.transport._connection._protocols
        self._sockets = [each.transport.get_extra_info("socket") for each in protocols]
        if not self._sockets:
            raise RemoteFault("WebRTC needs an interface other than loopback, and there is none")
        for sock in self._sockets:
            enlarge_buffer(sock)
        return self._connection.localDescription.sdp

    async def accept(self, answer: str) -> None:
        description = RTCSessionDescription(_MDNS_CANDIDATE.sub("", answer), "answer")
        try:
            await self._connection.setRemoteDescription(description)
        except Exception:  # aiortc's parser fails in many ways, assertions among them
            raise RemoteFault("its answer is not SDP that fits the offer") from None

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

    async def _skip_video(self, _codec: object, ssrc: int, _frames: object, pli_flag: bool) -> None:
        self._video_ssrc = ssrc
        if pli_flag:
            self.damaged_at = self._clock.now()

    async def _skip_audio(self, *_: object, pli_flag: bool) -> None:
        pass
