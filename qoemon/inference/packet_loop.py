"""The one loop over datagrams. The ledger counts each, and the detectors take what it showed."""

from math import floor, inf
from typing import Any

from qoemon.inference.jitter_buffer import JitterBuffer, buffer_of
from qoemon.inference.receiver_reports import take_report
from qoemon.inference.rtx_matcher import RtxMatcher
from qoemon.inference.sequence_gaps import (
    answers_keyframe_request,
    open_gap,
    settle_gaps,
)
from qoemon.inference.transport_detectors import detectors_of
from qoemon.inputs import Origin
from qoemon.ledger.intake import GOT_ICE_CHECK, GOT_REPORTS, GOT_SRTCP, Intake
from qoemon.ledger.packet import AUDIO, OLD, SIDE, UNKNOWN, VIDEO, Packet
from qoemon.ledger.registry import Registry
from qoemon.ledger.rtp_stream import RtpStreamState
from qoemon.ledger.track import IDLE_SECONDS, Track
from qoemon.native import IntView
from qoemon.rooms.forwarding import ForwardingMatcher
from qoemon.rooms.state import placement_of
from qoemon.windows import GRACE_SECONDS
from qoemon.wire.datagrams import Datagrams
from qoemon.wire.demux import Content

_CLEAN_SECONDS = 10.0
"""On a link with no gap for this long, a late frame after a keyframe was paced (`slides`)."""
_HOT_BYTES = (184, 112, 192, 72, 24)
"""Bounds on the memory that is fetched for a packet: the first fields of each of its objects."""


class PacketLoop:
    _registry: Registry
    _intake: Intake
    _packet: Packet
    _rtx: RtxMatcher
    _forwarding: ForwardingMatcher

    def __init__(self, registry: Registry, intake: Intake) -> None:
        self._registry, self._intake, self._packet = registry, intake, intake.packet
        self._rtx, self._forwarding = RtxMatcher(registry), ForwardingMatcher(registry)

    def take(
        self, origin: Origin, scope: int, datagrams: Datagrams, column: Any, notes: Any
    ) -> Any:
        """Takes and returns what `Intake.begin` does."""
        intake = self._intake
        content: IntView = column
        headers = intake.begin(origin, scope, datagrams, column, notes)
        for row in range(len(content)):
            intake.look_ahead(row)
            if content[row] != Content.RTP:
                self._take_signal(intake.take_signal(row, content[row]))
            elif (rtp := intake.read_rtp(row)) is not None:
                self._take_rtp(rtp, row)
        intake.finish()
        return headers

    def _take_signal(self, signal: int) -> None:
        transport, feedback = self._intake.transport, self._intake.feedback
        if signal == GOT_SRTCP:
            detectors_of(transport.reverse).take_srtcp(transport.reverse, feedback)
        elif signal == GOT_ICE_CHECK:
            detectors_of(transport.reverse).ice_checks.take(transport.reverse, transport.heard_at)
        elif signal == GOT_REPORTS:
            for length in self._intake.reports.transport_cc_lengths:
                feedback.read_transport_cc(transport.heard_at, length, False)
                transport.reverse.note_transport_cc(feedback)
                detectors_of(transport.reverse).take_transport_cc(transport.reverse, feedback)
            for track in self._intake.reports.silent:
                take_report(track)
            self._registry.tidy(transport)

    def _begin(self, rtp: RtpStreamState) -> None:
        track: Track | None = self._registry.tracks[rtp.number]
        assert track is not None
        rtp.attach(JitterBuffer(rtp, track.transport, placement_of(track)))
        parts = rtp, rtp.frames, rtp.inferred, track.transport, track.placement
        self._intake.lookahead.remember(rtp.number, rtp.row, [*zip(parts, _HOT_BYTES, strict=True)])

    def _take_rtp(self, rtp: RtpStreamState, row: int) -> None:
        if rtp.inferred is None:
            self._begin(rtp)
        packet, buffer = self._packet, buffer_of(rtp)
        transport = buffer.transport
        if rtp.has_gaps:
            settle_gaps(rtp, packet.time)
        begins: bool = False
        if step := rtp.place(packet):
            begins = self._take_new(rtp, buffer, step)
        elif packet.is_repeat:
            detectors_of(transport).take_repeat(rtp, packet)
        if not packet.is_copy:
            transport.note_packet(rtp.role, packet.time, packet.capture_dropped)
        if packet.position < rtp.position and rtp.role == VIDEO and not transport.ends_here:
            self._rtx.note_late(rtp, transport, packet)
        may_repeat: bool = rtp.role in (UNKNOWN, SIDE) and not packet.is_copy
        if (may_repeat and self._take_as_rtx(rtp, row, begins)) or packet.position == OLD:
            return
        if begins and rtp.role != SIDE:
            if rtp.role != AUDIO:
                self._rtx.note_frame(rtp, transport, packet.timestamp)
            if transport.addressed and rtp.frames.count >= buffer.next_match:
                buffer.next_match = self._forwarding.take_frame(
                    buffer.placement, rtp, transport, packet
                )
        self._intake.look_inside(rtp, row)

    def _take_new(self, rtp: RtpStreamState, buffer: JitterBuffer, step: int) -> bool:
        """Says whether the packet begins a frame."""
        packet, frames = self._packet, rtp.frames
        if packet.restarts_clock:
            buffer.restart()
        if packet.waited > IDLE_SECONDS:  # it has left its stream, and needs one again
            self._registry.touch(self._registry.tracks[rtp.number])
        if step > 1 and self._intake.missed_between(packet.time - packet.waited, packet.time):
            rtp.note_missed(packet.time)
        elif step > 1:
            open_gap(self._registry, rtp, packet, step - 1)
        rtp.count(packet, step)
        if packet.filler:
            return False
        begins: bool = packet.ticks != frames.ticks or not frames.count
        if begins:
            self._take_frame(rtp, buffer, step > 1)
        frames.extend(packet.size, packet.marker, packet.key)
        return begins

    def _take_frame(self, rtp: RtpStreamState, buffer: JitterBuffer, after_gap: bool) -> None:
        packet, time, transport = self._packet, self._packet.time, buffer.transport
        is_awaited: bool = rtp.frames.is_large() and detectors_of(transport).awaits_keyframe(
            rtp, time
        )
        was_key: bool = rtp.finish_frame(is_awaited)
        if was_key or (buffer.is_video and rtp.has_gaps and answers_keyframe_request(rtp, buffer)):
            rtp.note_keyframe()
            buffer.keyframe_needed_since = -inf
            detectors_of(transport).take_keyframe(rtp, time)
        if seconds := rtp.begin_frame(packet, after_gap):
            is_paced: bool = buffer.is_video and (was_key or buffer.is_resting(seconds))
            if is_paced or (buffer.is_video and buffer.is_unsettled()):
                buffer.follow_audio()
            # After a mute or a new slide, a sender takes a while to pace out the large frame.
            is_paced = is_paced and time - rtp.gap_at > _CLEAN_SECONDS
            buffer.arrive(time, packet.ticks / rtp.clock_rate, seconds, is_paced)

    def _take_as_rtx(self, rtp: RtpStreamState, row: int, begins: bool) -> bool:
        """Says whether the packet repeats one of another track."""
        packet, shape, buffer = self._packet, rtp.shape, buffer_of(rtp)
        second = floor(packet.time - GRACE_SECONDS)  # the engine places tracks as each one begins
        if shape is not None and buffer.offered_in != second and shape.is_rtp():
            buffer.offered_in = second
            self._registry.touch(self._registry.tracks[rtp.number])
        position, ticks = packet.position, packet.ticks
        packet.locate(OLD, ticks)
        original = None if packet.filler else self._rtx.match(rtp, packet, self._intake.data)
        if shape is not None and begins:
            shape.add_frame(original is not None)
        if original is None:
            packet.locate(position, ticks)
            return False
        if not self._rtx.filled_gap:
            detectors_of(buffer.transport).take_repeat(original, packet)
        self._intake.pass_on_repair(original, row)
        return True
