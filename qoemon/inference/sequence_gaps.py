"""What gaps in the sequence numbers do to the receiver, from when they open until they end."""

from math import inf

from qoemon.findings import LOST_PACKETS, SEQUENCE_JUMP
from qoemon.inference.ice_checks import checks_like_libwebrtc
from qoemon.inference.jitter_buffer import (
    KEYFRAME_WAIT_SECONDS,
    JitterBuffer,
    buffer_of,
)
from qoemon.inference.spans import CONCEALMENT
from qoemon.ledger.frames import Gap
from qoemon.ledger.packet import AUDIO, VIDEO, Packet
from qoemon.ledger.registry import Registry
from qoemon.ledger.rtp_stream import PAUSE_SECONDS, RtpStreamState
from qoemon.ledger.track import Track
from qoemon.ledger.transport import TransportDirection
from qoemon.rooms.schedule import reopen_empty
from qoemon.rooms.state import upstream_of
from qoemon.windows import GRACE_SECONDS

GIVE_UP_SECONDS = KEYFRAME_WAIT_SECONDS + 0.25
"""Seconds from a gap until the keyframe that ends it. Measured on the Janus calls."""
_AUDIO_PATIENCE_SECONDS = 0.25
"""A packet of audio that is out of order by more is no longer played. It lies between the 0.06 s
that Chromium's buffer reaches in `clean`, and the 0.45 s in `jitter-up`."""
_FEWEST_IN_JUMP, _LEAST_JUMP_SHARE = 10, 0.25
"""A silence is an outage if so many packets are missing, and such a share of what its length would
hold. A camera that comes back may skip a few (`camera-off`, `blackout-up`)."""
_FEC_SECONDS, _FEC_KEPT_SECONDS = 2.5, 20.0
"""Opus repeats each frame in the next from so long after the first loss, which is half of RTCP's
interval for audio (rtcp_sender.cc), and until so long after the last (`uploss5`)."""
_OPUS_CLOCK_RATE, _LONGEST_AUDIO_FRAME_SECONDS = 48000, 0.06
"""RFC 7587 §4."""
_KEYFRAME_ANSWER_SECONDS, _EARLY_REQUEST_SECONDS = 0.03, 0.5
"""An encoder answers a request in the next frame, and a request may come a little before
libwebrtc's wait is over. From `up120`."""
_LONE_GAP_SECONDS = 1.0
"""A gap that the uplink did not have, with no other for this long, is no loss (`thumbnail`)."""
LONGEST_GAP_SECONDS = 120.0
"""A silent track is kept no longer. Sequence numbers of video at 500 packets a second take this
long to wrap (RFC 3550 §5.1)."""
_MOST_GAPS = 256
"""A bound on memory."""


def open_gap(registry: Registry, rtp: RtpStreamState, packet: Packet, count: int) -> None:
    buffer, time, waited = buffer_of(rtp), packet.time, packet.waited
    track: Track | None = registry.tracks[rtp.number]
    assert track is not None
    is_forwarded: bool = buffer.placement.upstream != 0
    source = upstream_of(track) if is_forwarded else None
    if source is not None and source.rtp is not None and _is_skipped(rtp, source, count, time):
        return
    buffer.uplink = track.transport if source is None else source.transport
    sent_seconds = (packet.ticks - rtp.frames.ticks) / rtp.clock()
    enough = count >= max(_FEWEST_IN_JUMP, _LEAST_JUMP_SHARE * rtp.rate * waited)
    is_outage: bool = enough and waited >= PAUSE_SECONDS and sent_seconds >= waited / 2
    if time - rtp.gap_at > _FEC_KEPT_SECONDS:
        buffer.lossy_since = time
    if len(rtp.gaps) == _MOST_GAPS:
        _give_up(rtp, buffer, rtp.gaps[0])
        rtp.drop_gaps(1)
    if is_outage:
        reopen_empty(track, time - waited, time)
    gap = rtp.open_gap(packet, count, is_outage, is_forwarded)
    buffer.gap_ticks, buffer.settled_until = gap.high_ticks, -inf
    buffer.transport.note_gap(rtp.number, time)
    if is_outage:
        buffer.outage(SEQUENCE_JUMP, gap.waits_from, time)


def _is_skipped(rtp: RtpStreamState, source: Track, count: int, time: float) -> bool:
    """An SFU leaves out one number before a keyframe, as it switches layers or resumes."""
    buffer = buffer_of(rtp)
    last_gap_at = max(rtp.gap_at, source.transport.gap_at, buffer.skipped_at)
    if count > 1 or rtp.role != VIDEO or time - last_gap_at < _LONE_GAP_SECONDS:
        return False
    buffer.skipped_at = time
    return True


def settle_gaps(rtp: RtpStreamState, now: float) -> None:
    """Gives up the gaps whose time is over. A receiver that repairs shows nothing past one."""
    buffer = buffer_of(rtp)
    if not rtp.has_gaps:
        return
    buffer.gap_open_at = now
    if now < buffer.settled_until:
        return
    patience = _AUDIO_PATIENCE_SECONDS if rtp.role == AUDIO else GRACE_SECONDS
    blocks: bool = rtp.role == VIDEO and buffer.transport.asks_for_repairs(rtp)
    done, mended_at = 0, -inf
    for index in range(len(rtp.gaps)):
        gap: Gap = rtp.gaps[index]
        if now > gap.time + patience:
            _give_up(rtp, buffer, gap)
        if mended_at > gap.time:
            gap.mend(mended_at)
        journey = max(buffer.late_seconds, rtp.repair_seconds)
        over_at = min(gap.mended_at, gap.time + GIVE_UP_SECONDS + journey)
        if gap.missing and now >= over_at:
            mended_at = over_at  # by a keyframe, which needs no earlier packet
        if blocks and gap.missing:
            due = max(buffer.due(gap.awaited_ticks / rtp.clock()), gap.waits_from)
            buffer.hold(LOST_PACKETS, due, min(now, over_at), now < over_at)
            blocks = now >= over_at
        if index == done and (not gap.missing or (gap.judged and now >= over_at)):
            _give_up(rtp, buffer, gap)
            done += 1
        elif not gap.judged and not blocks:
            break
    if done:
        rtp.drop_gaps(done)
    # A gap in audio holds nothing up, so it only waits for its time to be over.
    if rtp.role == AUDIO:
        buffer.settled_until = inf
        for gap in rtp.gaps:
            wait = GIVE_UP_SECONDS if gap.judged else patience
            buffer.settled_until = min(buffer.settled_until, gap.time + wait)


def _give_up(rtp: RtpStreamState, buffer: JitterBuffer, gap: Gap) -> None:
    lost = rtp.give_up(gap, buffer.transport.asks_for_repairs(rtp))
    if lost and not gap.is_spread:
        # Chromium and Safari add in-band FEC when they hear of loss. Firefox does not.
        adds_fec: bool = buffer.uplink is not None and checks_like_libwebrtc(buffer.uplink)
        is_opus: bool = adds_fec and rtp.clock_rate == _OPUS_CLOCK_RATE
        has_fec: bool = is_opus and gap.time - buffer.lossy_since > _FEC_SECONDS
        frame_seconds = min(rtp.frames.usual_ticks / rtp.clock(), _LONGEST_AUDIO_FRAME_SECONDS)
        seconds = (lost - has_fec) * frame_seconds
        buffer.own_spans().book(LOST_PACKETS, CONCEALMENT, gap.time, gap.time, seconds)


def answers_keyframe_request(rtp: RtpStreamState, buffer: JitterBuffer) -> bool:
    """Whether the last frame was taken just after the receiver gave up on a gap and asked.

    At a low rate a keyframe does not stand out by its size.
    """
    gap: Gap = rtp.gaps[0]
    asked_at = keyframe_asked_at(buffer)
    after = buffer.sent_at(rtp.frames.ticks / rtp.clock()) - asked_at
    waited: bool = asked_at - gap.since > KEYFRAME_WAIT_SECONDS - _EARLY_REQUEST_SECONDS
    return waited and gap.mended_at == inf and _KEYFRAME_ANSWER_SECONDS < after < 1


def asks_without_end(transport: TransportDirection) -> bool:
    """Whether its receiver keeps asking for something that is no video, such as mediasoup's probes.

    A real request is answered, so its run ends sooner.
    """
    return transport.keyframe_request_at - transport.keyframe_requests_from > GIVE_UP_SECONDS


def keyframe_asked_at(buffer: JitterBuffer) -> float:
    """Where the viewer's requests mean nothing, the one that the gateway passed on may tell."""
    if not asks_without_end(buffer.transport):
        return buffer.transport.keyframe_request_at
    uplink = buffer.uplink
    return -inf if uplink is None or uplink is buffer.transport else uplink.keyframe_request_at
