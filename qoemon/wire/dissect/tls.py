"""Counts TLS that probably hides a call: that on TURN's port, and that which is paced like one."""

from qoemon.wire.dissect.packet import MEDIA_LIKE_TLS, TURN_TLS, Packet

TURN_TLS_PORT = 5349
_APPLICATION_DATA = 0x170303
_CONNECTIONS = 4096
_LARGEST_MEDIA_RECORD = 1500
_LONGEST_PAUSE_SECONDS, _SHORTEST_CALL_SECONDS, _FEWEST_RECORDS_A_SECOND = 1.0, 5.0, 25


class Pace:
    """An unbroken run of small records in one direction."""

    key: int
    began: float
    last: float
    records: int
    uncounted_packets: int
    uncounted_bytes: int


class Tls:
    _paces: list[Pace | None]

    def __init__(self) -> None:
        self._paces = [None] * _CONNECTIONS

    def counts(self, packet: Packet, key: int, at: int, size: int) -> bool:
        """Whether the segment is known to be TLS."""
        is_record = packet.word(at) >> 8 == _APPLICATION_DATA
        slot = key >> 32 & _CONNECTIONS - 1
        pace: Pace | None = self._paces[slot]
        if pace is None or pace.key != key:
            if not is_record:
                return False
            if pace is None:
                pace = self._paces[slot] = Pace()
            pace.key, pace.last = key, 0
        if TURN_TLS_PORT in (packet.source_port, packet.destination_port):
            packet.unread(TURN_TLS, 1, size)
            return True
        large = is_record and packet.half(at + 3) > _LARGEST_MEDIA_RECORD
        if large or packet.time - pace.last > _LONGEST_PAUSE_SECONDS:
            pace.began = packet.time
            pace.records = pace.uncounted_packets = pace.uncounted_bytes = 0
        pace.last = packet.time
        pace.records += is_record
        pace.uncounted_packets += 1
        pace.uncounted_bytes += size
        seconds = packet.time - pace.began
        if seconds >= _SHORTEST_CALL_SECONDS and pace.records >= _FEWEST_RECORDS_A_SECOND * seconds:
            packet.unread(MEDIA_LIKE_TLS, pace.uncounted_packets, pace.uncounted_bytes)
            pace.uncounted_packets = pace.uncounted_bytes = 0
        return True
