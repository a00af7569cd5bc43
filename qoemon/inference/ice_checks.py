"""What a browser's ICE checks show: that it is alive, or that it receives nothing."""

from math import inf

from qoemon.findings import FAST_ICE_CHECKS, PEER_SILENT
from qoemon.inference.downlink_outage import cut_off
from qoemon.inference.jitter_buffer import buffer_of
from qoemon.ledger.rtp_stream import RtpStreamState
from qoemon.ledger.transport import TransportDirection

_CHECK_SECONDS = 2.5
"""Chromium's interval on a stable link, and how long it waits to hurry (p2p_constants.cc)."""
SILENCE_SECONDS = _CHECK_SECONDS + 0.5
"""A live Chromium is never silent for longer (p2p_constants.cc)."""
_CONSENT_SILENCE_SECONDS = 6.5
"""Nor is any other ICE agent for longer than this: it checks every 4 to 6 s (RFC 7675 §5.1)."""
_FAST_CHECK_SECONDS, _FEWEST_FAST_CHECKS = 0.15, 8
"""Chromium checks about 16 times a second once it receives nothing (`blackout-down`)."""
_TALKS_ON_SECONDS = 2.0
"""A gateway reports about each second (RFC 3550 §6.2), so it counts as there for this long."""


class FastIceChecks:
    """Of the browser that receives on a transport."""

    _count: int
    _from: float
    _until: float = -inf
    _check_at: float = -inf

    def take(self, transport: TransportDirection, time: float) -> None:
        # It also hurries when a congested link drops the answers, but then it sends feedback.
        deaf = time - max(transport.nack_at, transport.transport_cc_at) > _CHECK_SECONDS / 2
        is_fast: bool = deaf and time - self._check_at < _FAST_CHECK_SECONDS
        self._count = self._count + 1 if is_fast else 0
        if self._count == 1:
            self._from, self._until = self._check_at, -inf
        if self._count >= _FEWEST_FAST_CHECKS:
            self._until = time
        self._check_at = time

    def look_for_outage(self, rtp: RtpStreamState) -> None:
        if rtp.first_at + 2 * _CHECK_SECONDS < self._from:  # checks are fast at the start too
            cut_off(FAST_ICE_CHECKS, rtp, self._from - _CHECK_SECONDS, self._until)


def is_silent(transport: TransportDirection, now: float) -> bool:
    """Whether its sender fell wholly silent, with no goodbye, while the far end talks on."""
    uses_ice: bool = transport.is_browser and transport.ice_users is not None
    # Media has no such gaps. When it stops too, the call or the capture has ended.
    talks_on = 0.0 if transport.reverse.media else _TALKS_ON_SECONDS
    silence = min(now, transport.reverse.heard_at + talks_on) - transport.heard_at
    # Each check is answered, so either end's checks keep both ends talking.
    is_frequent = checks_like_libwebrtc(transport) or checks_like_libwebrtc(transport.reverse)
    longest = SILENCE_SECONDS if is_frequent else _CONSENT_SILENCE_SECONDS
    return uses_ice and not transport.closed and silence > longest


def checks_like_libwebrtc(transport: TransportDirection) -> bool:
    """Whether its sender checks as often as Chromium and Safari do. Firefox checks less often."""
    return 0 < transport.ice_check_seconds < SILENCE_SECONDS


def look_for_silent_peer(transport: TransportDirection, rtp: RtpStreamState, now: float) -> bool:
    """Says whether either end is silent."""
    if is_silent(transport, now):
        if transport.heard_at - rtp.advanced_at < 1:  # else the track had stopped before
            until = min(now, transport.reverse.heard_at + _TALKS_ON_SECONDS)
            buffer_of(rtp).outage(PEER_SILENT, rtp.advanced_at, until)
        return True
    if is_silent(transport.reverse, now):
        cut_off(PEER_SILENT, rtp, transport.reverse.heard_at, now)
        return True
    return False
