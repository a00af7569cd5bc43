"""Tells feedback that was lost on its way from feedback that was never sent.

Only the second is a sign of the downlink. SRTCP numbers each sender's packets (RFC 3711 §3.4).
"""

from math import inf

from qoemon.ledger.feedback import Feedback

_EXPLAINED_SHARE = 0.6
"""Of the usual rate. A browser that receives nothing still sends its reports and asks for
keyframes, at up to 0.45 of it (mediasoup's `blackout-down`)."""
_INTERVAL_WEIGHT, _LONGEST_INTERVAL_SECONDS = 0.05, 0.5
"""The usual interval is a running mean, of about the last 20 waits. It leaves out those over
twice libwebrtc's longest (remote_estimator_proxy.cc)."""


class FeedbackLoss:
    explains_wait: bool
    """The wait for the last transport-cc feedback or REMB was no pause: others were lost in it."""
    waited_from: float = -inf
    _at: float = -inf
    _sender: int
    _index: int
    _missing: int
    _interval: float

    def take(self, feedback: Feedback, is_periodic: bool) -> None:
        if feedback.sender == self._sender:
            known: bool = feedback.index >= 0 and self._index >= 0
            self._missing += max(feedback.index - self._index - 1, 0) * known
        if is_periodic or feedback.sender == self._sender:
            self._sender, self._index = feedback.sender, feedback.index
        if not is_periodic:
            return
        wait = feedback.time - self._at
        sent_seconds = (self._missing + 1) * self._interval
        self.explains_wait = self._missing > 0 and sent_seconds >= _EXPLAINED_SHARE * wait
        if not self._missing and wait < _LONGEST_INTERVAL_SECONDS:
            self._interval += (wait - self._interval) * (_INTERVAL_WEIGHT if self._interval else 1)
        self.waited_from, self._at, self._missing = self._at, feedback.time, 0
