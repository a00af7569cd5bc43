"""SIP calls that are set up and ended at a high rate, by HEP, and kept in history."""

from functools import partial

import numpy as np

from benchmarks import live, loads
from benchmarks.rows import Row
from benchmarks.senders import send_datagrams
from tests.sip.phones import Dialog, Phone, by_hep, in_order
from tests.support.daemon import free_port

_CALLS_A_SECOND, _CALL_SECONDS, _MOST_SHARE = 500, 3, 0.2
_WARM_UP_SECONDS = 42
"""History writes a call with no streams 30 s after it, and that cost must be in the figure."""


def rows(scale):
    rate = loads.scaled(_CALLS_A_SECOND, scale)
    frames = by_hep(set_ups(rate, _WARM_UP_SECONDS + _CALL_SECONDS + live.MEASURED_SECONDS))
    size = np.array([len(each.payload) for each in frames])
    data = np.frombuffer(b"".join(each.payload for each in frames), np.uint8)
    columns = np.array([each.time for each in frames]), data, np.cumsum(size) - size, size
    addresses = [("127.0.0.1", free_port()) for _ in range(2)]
    first, second = (f"{host}:{port}" for host, port in addresses)
    with live.daemon(hep=first) as new, live.daemon(old=True, hep=second) as released:
        load = partial(send_datagrams, addresses, *columns)
        ours, old = live.watch([new, released], load, warm_up=_WARM_UP_SECONDS)
    held = ours.share <= _MOST_SHARE * scale and not ours.dropped
    peer = f"0.2.0, which reads only their SDP: {old}"
    yield Row(f"{rate} SIP calls a second, of 13 messages each", str(ours), peer, "20%", held)


def set_ups(rate, seconds):
    """Each between two of 5,000 phones, through a proxy that anchors media on a relay."""
    dialogs = []
    for number in range(round(rate * (seconds - _CALL_SECONDS))):
        caller, callee = (
            Phone(
                f"10.{side}.{each >> 8}.{each & 255}", f'"Phone {each}" <sip:{side}{each:04}@pbx>'
            )
            for side, each in ((1, number * 7 % 2500), (2, number * 11 % 2500))
        )
        dialog, time = Dialog(caller, callee, f"{number}@pbx"), number / rate
        dialogs.append(dialog.set_up(time, forwarded="X-Tenant: acme\r\n"))
        dialog.hang_up(time + _CALL_SECONDS)
    return in_order(*dialogs)
