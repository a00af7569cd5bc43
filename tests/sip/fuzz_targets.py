"""SIP for the fuzzer: runs of messages through a whole engine, with a little media after them."""

from qoemon.counters import Counters
from qoemon.engine import Engine, Options
from qoemon.simulate import T0
from tests.sip.phones import GATEWAY, Dialog, behind_b2bua, cy, in_order
from tests.support.calls import batch, played
from tests.support.packets import Datagram

_NEXT_MESSAGE = b"\0"
_CALL = Dialog().set_up(headers="P-Asserted-Identity: <tel:+49-30-1>\r\nX-Tenant: acme\r\n")
_MEDIA = in_order(Dialog(_CALL.caller, _CALL.callee).talk(1, 1.4, _CALL.caller))
_OUTCOMES = {None, "connected", "one way", "no media", "failed"}


def sip(data):
    hosts = ("192.0.2.1", GATEWAY)
    messages = [
        Datagram(T0 + number / 50, (hosts[number % 2], 5060), (GATEWAY, 5060), each)
        for number, each in enumerate(data.split(_NEXT_MESSAGE)[:40])
    ]
    engine = Engine(None, Options(), Counters())
    for update in [*played(engine, batch(messages + _MEDIA)), *engine.finish()]:
        for connection in update.connections:
            assert connection.facts.get("outcome") in _OUTCOMES
            repr(connection).encode()


def _runs():
    _CALL.reinvite(0.3, "sendonly", "recvonly")
    _CALL.request(0.4, "REFER", headers="Refer-To: <sip:1003@pbx.example>\r\n").hang_up(0.5)
    forked = Dialog().invite().invite(callee=(other := cy()), only=1)
    forked.reply(0.1, 183, "sendrecv", callee=other).reply(0.2, 486)
    for dialogs in ([_CALL], [forked], behind_b2bua("X-CID: call-1\r\nSession-ID: ab12\r\n")):
        yield _NEXT_MESSAGE.join(d.payload for d in in_order(*dialogs))


TARGETS = {"sip": (sip, list(_runs()))}
