"""What a new SSRC's first packets look like. `rooms/classify.py` draws the conclusions."""

from qoemon.ledger.packet import Packet

_AGREEING_PAIRS, _LONGEST_AGREEING_STEP = 4, 64
_LONGEST_AUDIO_STEP = 2880


class Shape:
    count: int
    agreeing: int
    fillers: int
    payload_type: int = -1
    """That of most packets."""
    payload_bytes: int
    markers: int
    same_frame: int
    """Packets with the timestamp of the one before."""
    steps: int
    """Packets that follow the one before, with a new timestamp."""
    marked_steps: int
    audio_steps: int
    shortest_audio_step: int = _LONGEST_AUDIO_STEP
    """In ticks. Under DTX the others span silences."""
    step_ticks: int
    ticks: int
    seconds: float
    frames: int
    repeats: int
    """Frames that another track of the transport had first."""
    _lead: int
    _last_type: int = -1
    _last_marker: bool

    def is_rtp(self) -> bool:
        """Much other UDP begins like RTP, and among enough of it some pairs agree by chance."""
        return self.agreeing >= _AGREEING_PAIRS and 8 * self.agreeing >= self.count

    def add_frame(self, is_repeat: bool) -> None:
        self.frames, self.repeats = self.frames + 1, self.repeats + is_repeat

    def add(self, packet: Packet, step: int, ticks: int) -> None:
        waited = packet.waited
        if step == 0 and waited < 0.005:
            return
        same_type: bool = packet.payload_type == self._last_type
        self.count += 1
        if same_type and 0 < step <= _LONGEST_AGREEING_STEP:
            self.agreeing += 1
        self._last_type = packet.payload_type
        if packet.filler:
            self.fillers += 1
            return
        if not self._lead:  # Boyer and Moore's vote
            self.payload_type = packet.payload_type
        self._lead += 1 if packet.payload_type == self.payload_type else -1
        self.payload_bytes += packet.size
        self.markers += packet.marker
        if same_type and step > 0 and waited < 5:  # not over a pause or a restart
            self.ticks, self.seconds = self.ticks + ticks, self.seconds + waited
        if same_type and step == 1 and ticks == 0:
            self.same_frame += 1
        elif same_type and step == 1:
            self.steps, self.step_ticks = self.steps + 1, self.step_ticks + abs(ticks)
            self.marked_steps += self._last_marker
            # An audio frame lasts a multiple of 10 ms at a multiple of 8 kHz.
            if ticks % 80 == 0 and 0 < ticks <= _LONGEST_AUDIO_STEP:
                self.audio_steps += 1
                self.shortest_audio_step = min(self.shortest_audio_step, ticks)
        self._last_marker = packet.marker
