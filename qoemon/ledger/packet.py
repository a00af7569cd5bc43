"""The RTP packet that is being taken, and the roles that its SSRC can have."""

UNKNOWN, AUDIO, VIDEO, SIDE = range(4)
"""Roles. Retransmissions, FEC and probes are `SIDE`."""
OLD = -(2**62)
"""In the place of a packet's position, if it brings nothing new."""


class Packet:
    """One object is filled again for each packet."""

    time: float
    sequence: int
    timestamp: int
    payload_type: int
    marker: bool
    filler: bool
    key: bool
    offset: int
    size: int
    captured: int
    capture_dropped: bool
    """qoemon itself has been missing packets, so a gap means nothing."""
    # `RtpStreamState.place` sets the rest.
    position: int
    """The extended sequence number."""
    ticks: int
    """The extended timestamp."""
    waited: float
    """Seconds since the highest packet before it."""
    restarts_clock: bool
    is_copy: bool
    """The network delivered it twice, as a bridge does."""
    is_repeat: bool
    """The sender sent it again, and it fills no gap here."""
