"""Tracks for promised audio of which there is no packet and no count, so that it has a stream."""

import itertools

from qoemon.dialects.sip.calls import PhoneCall
from qoemon.dialects.sip.legs import Leg, Side
from qoemon.inference.promised_audio import Missing
from qoemon.inputs import Described, Direction
from qoemon.ledger import Track
from qoemon.rooms.streams import Streams


class StandIns:
    def __init__(self, streams: Streams) -> None:
        self._streams, self._numbers = streams, itertools.count()

    def make(self, call: PhoneCall, leg: Leg, speaker: Side, missing: Missing) -> list[Track]:
        """The listener's downlink, after the speaker's uplink if that is the dead leg."""
        listener = leg.callee if speaker is leg.caller else leg.caller
        sender, receiver = speaker.subscriber.person, listener.subscriber.person
        if speaker.is_gateway and listener.state:
            sender = listener.state.fact.peer
        if listener.is_gateway and speaker.state:
            receiver = speaker.state.fact.peer
        directions: list[Direction] = ["uplink"] if missing.leg == "uplink" else []
        tracks, publication, audio = [], next(self._numbers), speaker.audio
        codecs = (it.codec for it in audio.formats.values() if it.is_codec) if audio else iter(())
        codec = next(codecs, None)
        for direction in [*directions, "downlink"]:
            fact = Described(
                *(missing.since, call.source, next(self._numbers)),
                stream=repr((leg.call_id, sender.key, direction, missing.leg)),
                kind="audio",
                direction=direction,
                sender=sender,
                receiver=receiver if direction == "downlink" else None,
                publication=("sip", publication),
                codec=codec,
                tenant=call.tenant,
                call_id=call.call_id,
            )
            self._streams.describe(fact)
            if (track := self._streams.described.track(fact.source, fact.track)) is not None:
                tracks.append(track)
        return tracks
