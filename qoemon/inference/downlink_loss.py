"""The share of a downlink's packets that is lost beyond the gateway, from what is sent again."""

from math import inf

from qoemon.findings import AUDIO_BESIDE_LOSS
from qoemon.inference.jitter_buffer import buffer_of
from qoemon.inference.spans import CONCEALMENT
from qoemon.ledger.packet import AUDIO
from qoemon.ledger.transport import TransportDirection

_LOSS_PERIOD_SECONDS, _STALLED_PERIOD_SECONDS = 0.5, 0.7
"""Loss is taken over the first. A period that ran to the second had a stall (`stalls-down`)."""
_CONGESTED_SHARE, _FEWEST_FOR_A_SHARE = 0.15, 20
"""libwebrtc backs off above 10% of at least 20 packets (send_side_bandwidth_estimation.cc)."""
_COUNTABLE_LOSS = 0.3
"""The length of transport-cc feedback is too coarse to show less (`downloss5`)."""
_EVEN_FLOW_SHARE = 0.8
"""Of what a full queue drops of video's bursts, audio loses about this much (`down300`)."""


class DownlinkLoss:
    congested_at: float = -inf
    """When the receiver last lost much of what was sent."""
    resent: int
    is_stuck: bool
    """In this period, NACKs came that were too old to be answered."""
    _from: float
    _sent_before: int
    _acked: int

    def __init__(self, transport: TransportDirection) -> None:
        self._from, self._sent_before = transport.transport_cc_at, transport.acked_packets

    def take_feedback(self, transport: TransportDirection, time: float, acked: int) -> None:
        """`acked` is 0 for any feedback but transport-cc."""
        self._acked += acked
        if (acked and time - self._from >= _LOSS_PERIOD_SECONDS) or (
            not self._acked and time - self._from >= 2 * _LOSS_PERIOD_SECONDS
        ):
            self._book(transport, time)

    def _book(self, transport: TransportDirection, time: float) -> None:
        """Nobody asks for audio again, so it is taken to have lost the same share as video."""
        since, sent = self._from, max(transport.video_packets - self._sent_before, 1)
        share, unacked = min(self.resent / sent, 1.0), 1 - self._acked / sent
        # The first feedback after a stall tells of only a part of what was held up.
        is_whole: bool = self._acked > 0 and time - since < _STALLED_PERIOD_SECONDS
        if (self.resent or self.is_stuck) and is_whole and unacked > _COUNTABLE_LOSS:
            share = max(share, _EVEN_FLOW_SHARE * unacked)  # much was too old to be sent again
        if share > _CONGESTED_SHARE and sent >= _FEWEST_FOR_A_SHARE:
            self.congested_at = time
        for rtp in transport.media if share > 0 and time - since < 2 else []:
            if rtp.role == AUDIO and rtp.advanced_at > since:
                spans = buffer_of(rtp).own_spans()
                start = max(since, spans.booked_until(CONCEALMENT))
                seconds = (time - start) * share ** (1.0 + rtp.redundancy)
                spans.book(AUDIO_BESIDE_LOSS, CONCEALMENT, start, time, seconds)
        self._from, self._sent_before, self.is_stuck = time, transport.video_packets, False
        self.resent = self._acked = 0
