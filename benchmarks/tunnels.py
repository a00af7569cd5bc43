"""Other framings for the simulator's datagrams."""

import numpy as np

from qoemon.simulate.capture import words

_ETHERNET, _IP, _UDP, _TCP, _VXLAN = 14, 20, 8, 20, 8
_HEADERS, _EARLY = _ETHERNET + _IP + _TCP, 18


def in_vxlan(batch, snap):
    added = _ETHERNET + _IP + _UDP + _VXLAN
    inner, length = batch.frames(snap - added)
    ip = 0x4500_0000 | length + added - _ETHERNET, 0, 0x4011_0000, 0x0A01_0001, 0x0A01_0002
    udp = 50_000 << 16 | 4789, length + _UDP + _VXLAN << 16
    outer = words(*ip, *udp, 0x0800_0000, 42 << 8)
    return np.hstack([inner[:, :_ETHERNET], outer, inner]), length + added


class OverTcp:
    """ICE-TCP, with a segment for each packet."""

    def __init__(self, capture):
        self._flows = np.unique(capture.flows, axis=0, return_inverse=True)[1]
        self._sent = np.zeros(len(capture.flows), np.int64)

    def __call__(self, batch, snap):
        added = _TCP + 2 - _UDP
        frames, length = batch.frames(snap - added)
        flow, size = self._flows[batch.rows["flow"]], batch.rows["size"].astype(np.int64)
        order = np.argsort(flow, kind="stable")
        before, sequence = np.cumsum(size[order] + 2) - size[order] - 2, np.empty_like(size)
        sequence[order] = before - before[np.searchsorted(flow[order], flow[order])]
        sequence += self._sent[flow]
        np.add.at(self._sent, flow, size + 2)
        ip = words(0x4500_0000 | length + added - _ETHERNET, 0x4000, 0x4006_0000)
        addresses_and_ports = frames[:, _ETHERNET + 12 : _ETHERNET + _IP + 4]
        tcp = words(sequence, 1, 0x5018_FFFF, 0, size << 16)[:, :-2]
        payload = frames[:, _ETHERNET + _IP + _UDP :]
        parts = frames[:, :_ETHERNET], ip, addresses_and_ports, tcp, payload
        return np.hstack(parts), length + added


class SpanningTcp(OverTcp):
    """Each packet begins in the segment before its own. It must be given every row, in order."""

    def __init__(self, capture):
        super().__init__(capture)
        order = np.argsort(flow := self._flows[capture.rows["flow"]], kind="stable")
        heads = OverTcp(capture)(capture, _HEADERS + _EARLY)[0][:, _HEADERS:]
        self._next_heads, self._done = np.zeros_like(heads), 0
        self._next_heads[order[:-1]] = heads[order[1:]]
        self._opens = np.zeros(len(flow), np.bool_)
        self._opens[np.unique(flow, return_index=True)[1]] = True

    def __call__(self, batch, snap):
        frames, length = super().__call__(batch, snap)
        rows, self._done = slice(self._done, self._done + len(batch)), self._done + len(batch)
        opens = self._opens[rows]
        frames[~opens, _HEADERS:-_EARLY] = frames[~opens, _HEADERS + _EARLY :]
        # A connection's first packet is cut short to make the room.
        frames[opens, _HEADERS : _HEADERS + 2] = words(length - _HEADERS - 2 - _EARLY)[opens, 2:]
        places = length[:, None] - _EARLY + np.arange(_EARLY)
        np.put_along_axis(frames, places, self._next_heads[rows], 1)
        return frames, length
