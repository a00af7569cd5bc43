"""What mediasoup does to a track on purpose, in sentences. They name nobody."""

from math import inf

from qoemon.dialects.mediasoup.schema import Consumer, Producer

SETTLED_SECONDS = 4.5
"""Layers change for a moment whenever a consumer starts or resumes."""
MOST_NOTES = 50
_MEDIA = {"audio": "sound", "video": "video"}
_FRACTIONS = {2.0: "half", 3.0: "a third of", 4.0: "a quarter of"}


class Notes:
    """Of one producer or consumer. A state is noted once, when it has lasted."""

    __slots__ = ("_count", "_noted", "_state", "since")

    def __init__(self) -> None:
        self._state: str | None = None
        self._noted: str | None = None
        self._count, self.since = 0, -inf

    def step(self, state: str | None, kind: str, time: float) -> str | None:
        """`state` is a sentence, None while all is sent, or empty if it is another's to note."""
        if state != self._state:
            self._state, self.since = state, time
        lasted = time - self.since >= SETTLED_SECONDS
        if state in (self._noted, "") or not lasted or self._count >= MOST_NOTES:
            return None
        self._noted, self._count = state, self._count + 1
        return state or f"The {_MEDIA[kind]} was sent in full again."


def of_producer(producer: Producer, most_layers: int) -> str | None:
    """`most_layers` is the most that it has sent at once: a small camera never fills them all."""
    source = producer.source
    if producer.paused:
        return (
            f"This person paused their {'screen share' if source.screen else _MEDIA[source.kind]}."
        )
    if 0 < producer.layers_sent < most_layers and not source.screen:
        return "This person's device stopped sending its largest video layer."
    return None


def of_consumer(consumer: Consumer, height: float | None) -> str | None:
    """`height` is that of the largest layer."""
    layers, scales = consumer.layers, consumer.source.scales
    if consumer.producer_paused:
        return ""
    if consumer.paused:
        return f"The application paused a {_MEDIA[consumer.source.kind]} stream to this person."
    if layers is None:
        return None
    if layers.withheld:
        return "The gateway stopped a video to this person for lack of bandwidth."
    if layers.offered is None or layers.current is None:
        return ""
    if layers.current < layers.offered:
        size = _size(layers.current, scales, height)
        return f"The gateway lowered a video to {size} for lack of bandwidth."
    if layers.preferred is not None and layers.preferred < len(scales) - 1:
        size = _size(layers.preferred, scales, height)
        return f"The application asked for a smaller video, at {size}."
    return None


def _size(layer: int, scales: tuple[float, ...], height: float | None) -> str:
    if layer >= len(scales) or (times := scales[layer] / min(scales)) == 1:
        return "a lower bit rate"
    if height:
        return f"{round(height / times)}p"
    return f"{_FRACTIONS.get(times, f'{1 / times:.0%} of')} its height"
