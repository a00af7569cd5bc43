"""UDP payloads with their addresses: what every source hands to the engine."""

import ipaddress
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from qoemon.wire.columns import Columns, Floats, Ints
from qoemon.wire.pieces import gather

IPV4_MAPPED = 0xFFFF << 32
_LOW_64 = 2**64 - 1


def host_number(address: str | bytes) -> int:
    """An IP address, as text or packed, as its 128-bit IPv6 or IPv4-mapped number."""
    parsed = ipaddress.ip_address(address)
    return int(parsed) | IPV4_MAPPED if parsed.version == 4 else int(parsed)


def host_text(host: int) -> str:
    address = ipaddress.IPv6Address(host)
    return str(address.ipv4_mapped or address)


class Flow(NamedTuple):
    """From one address and port to another. Hosts are as `host_number` gives them."""

    source: int = 0
    source_port: int = 0
    destination: int = 0
    destination_port: int = 0

    def reversed(self) -> "Flow":
        return Flow(self.destination, self.destination_port, self.source, self.source_port)

    @property
    def hosts(self) -> tuple[int, int]:
        return self.source, self.destination


@dataclass(slots=True)
class Datagrams(Columns):
    offset: Ints
    """Where the payload starts in `data`."""
    size: Ints
    """Payload bytes on the wire, by the length fields."""
    captured: Ints
    """Payload bytes that `data` holds."""
    source_high: Ints
    source_low: Ints
    source_port: Ints
    destination_high: Ints
    destination_low: Ints
    destination_port: Ints
    outgoing: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    """1 if the capturing host sent or forwarded the packet, 0 if it received it, -1 if unknown."""

    def __post_init__(self) -> None:
        if len(self.outgoing) != len(self.time):
            self.outgoing = np.full(len(self.time), -1)

    @classmethod
    def of(
        cls,
        times: Sequence[float] | Floats,
        payloads: Sequence[bytes],
        flows: Sequence[Flow],
        flow_of_row: Sequence[int],
    ) -> Self:
        """A batch of whole payloads, each of which names its flow by index."""
        sizes = np.fromiter(map(len, payloads), np.int64, len(payloads))
        words = [
            (src >> 64, src & _LOW_64, src_port, dst >> 64, dst & _LOW_64, dst_port)
            for src, src_port, dst, dst_port in flows
        ]
        addresses = np.array(words, np.uint64).view(np.int64).reshape(-1, 6)
        return cls(
            np.frombuffer(b"".join(payloads), np.uint8),
            np.array(times, np.float64),
            np.cumsum(sizes) - sizes,
            sizes,
            sizes,
            *addresses[np.array(flow_of_row, np.int64)].T,
        )

    def payloads(self) -> list[bytes]:
        view = self.data.data
        spans = zip(self.offset.tolist(), (self.offset + self.captured).tolist(), strict=True)
        return [view[start:end].tobytes() for start, end in spans]

    def timed_payloads(self) -> Iterator[tuple[bytes, float]]:
        return zip(self.payloads(), self.time.tolist(), strict=True)

    def copy(self) -> Self:
        """The same rows in a buffer of their own."""
        data, offset = gather(self.data, self.offset, self.captured)
        return replace(self, data=data, offset=offset)

    def flow(self, row: int) -> Flow:
        return Flow(
            host_of_halves(self.source_high.item(row), self.source_low.item(row)),
            self.source_port.item(row),
            host_of_halves(self.destination_high.item(row), self.destination_low.item(row)),
            self.destination_port.item(row),
        )

    def reversed(self) -> Self:
        """The same rows as if each went the other way."""
        return type(self)(
            *(self.data, self.time, self.offset, self.size, self.captured),
            *(self.destination_high, self.destination_low, self.destination_port),
            *(self.source_high, self.source_low, self.source_port),
            self.outgoing,
        )


def host_of_halves(high: int, low: int) -> int:
    return (high & _LOW_64) << 64 | low & _LOW_64
