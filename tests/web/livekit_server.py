"""Tokens and webhooks as LiveKit's server makes them, by its makers' own package."""

import base64
import hashlib
import itertools

from tests.support import needs

KEY, SECRET = "APIkey", "k" * 43
_NUMBERS = itertools.count()


def access_token(room, name, secret=SECRET, **attributes):
    api = needs.module("livekit.api")
    token = api.AccessToken(KEY, secret).with_identity(f"user-{name}").with_name(name)
    grants = api.VideoGrants(room_join=True, room=room)
    return token.with_grants(grants).with_attributes(attributes).to_jwt()


def signed(body, secret=SECRET):
    """The body and the headers of a post."""
    api = needs.module("livekit.api")
    digest = base64.b64encode(hashlib.sha256(body).digest()).decode()
    token = api.AccessToken(KEY, secret).with_sha256(digest).to_jwt()
    api.WebhookReceiver(api.TokenVerifier(KEY, secret)).receive(body.decode(), token)
    return body, {"Authorization": token, "Content-Type": "application/webhook+json"}


def webhook(event, room, person=None, created_at=1_800_000_100, track=None, **more):
    """`more` are further fields of the participant."""
    api, json_format = needs.module("livekit.api"), needs.module("google.protobuf.json_format")
    who = person and {"sid": f"PA_{room}_{person}", "identity": f"user-{person}"} | more
    message = api.WebhookEvent(
        event=event,
        id=f"EV_{next(_NUMBERS)}",
        created_at=created_at,
        room={"sid": "RM_1", "name": room},
        participant=who,
        track=track,
    )
    return signed(json_format.MessageToJson(message).encode())


def joins_and_publishes(room, person, ssrc, **attributes):
    layers = [{"width": 320, "height": 180, "ssrc": ssrc}, {"quality": "HIGH"}]
    track = {"sid": "TR_1", "type": "VIDEO", "source": "CAMERA", "codecs": [{"layers": layers}]}
    return [
        webhook("participant_joined", room, person, name=person, attributes=attributes),
        webhook("track_published", room, person, track=track),
    ]
