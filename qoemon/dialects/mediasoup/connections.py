"""The facts that history keeps of how a transport's connection went."""

from dataclasses import dataclass
from math import inf

from qoemon.dialects.mediasoup.schema import Transport

_CONNECT_SECONDS = 15.0
"""By then libwebrtc has given up on ICE."""


def is_connected(transport: Transport) -> bool:
    return transport.ice_state is None or (
        transport.ice_state in ("connected", "completed") and transport.dtls_state == "connected"
    )


@dataclass(slots=True)
class Progress:
    _waiting_since: float = inf
    _was_connected: bool = False
    _given: object = None

    def new_facts(self, transport: Transport, time: float) -> dict[str, str | float]:
        """Empty unless something has changed."""
        named = {f"tag.{key}": value for key, value in transport.tags.items()}
        known = {"tag.tenant": transport.tenant, "transport": transport.protocol}
        known |= {
            "address": transport.address,
            "id": None if transport.unnamed else transport.person.id,
        }
        is_first = not self._was_connected
        facts: dict[str, str | float] = {**named, **{k: v for k, v in known.items() if v}}
        facts |= self._state(transport, time)
        if (given := (transport.room, transport.person, facts)) == self._given:
            return {}
        self._given = given
        return facts | {"outcome": "connected"} if is_first and self._was_connected else facts

    def _state(self, transport: Transport, time: float) -> dict[str, str]:
        if is_connected(transport):
            self._given = self._given if self._was_connected else None
            self._was_connected = True
            return {}
        if self._was_connected:
            return {
                "ended": "DTLS closed" if transport.dtls_state == "closed" else "ICE disconnected"
            }
        # A client connects a transport only once it has something to send or to receive on it.
        if any(not each.paused for each in (*transport.producers, *transport.consumers)):
            self._waiting_since = min(self._waiting_since, time)
        if transport.dtls_state == "failed" or time - self._waiting_since > _CONNECT_SECONDS:
            return {"failed": "ICE failed" if transport.ice_state == "new" else "DTLS failed"}
        return {}
