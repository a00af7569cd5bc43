"""A real browser's video, through Janus's forward to the daemon."""

import pytest

from lab import janus
from lab.media import Media
from lab.meeting import meeting
from tests.support import needs
from tests.support.daemon import running, wait_for

# As Jitsi and LiveKit do: AES-GCM over all but the bytes that a gateway and a packetiser read.
CIPHER = """
hooks.push(async (connection) => {
  const key = await crypto.subtle.generateKey({ name: "AES-GCM", length: 128 }, false, ["encrypt"]);
  const transform = async (frame, output) => {
    const plain = new Uint8Array(frame.data), iv = crypto.getRandomValues(new Uint8Array(12));
    let clear = frame.type === "key" ? 10 : 3;
    if (settings.media.codec === "h264") {
      const slice = (zero, at) => !zero && plain[at + 1] === 1 && (plain[at + 2] & 27) === 1;
      clear = plain.findIndex(slice) + 4;
    }
    const secret = await crypto.subtle.encrypt({ name: "AES-GCM", iv }, key, plain.subarray(clear));
    frame.data = await new Blob([plain.subarray(0, clear), secret, iv]).arrayBuffer();
    output.enqueue(frame);
  };
  const { readable, writable } = videoSender.createEncodedStreams();
  readable.pipeThrough(new TransformStream({ transform })).pipeTo(writable);
  const sound = connection.getSenders()[0].createEncodedStreams();
  sound.readable.pipeTo(sound.writable);
})
"""
SECRETS = {
    "janus_events_secret": janus.EVENTS_SECRET,
    "janus_api_secret": janus.API_SECRET,
    "janus_admin_key": janus.ADMIN_KEY,
    "janus_room_secret": janus.ROOM_SECRET,
}


def windows_of_a_call(codec, encrypted):
    """The publisher's windows, up to the second that says something of its pictures."""
    options = ["--janus-events", f"127.0.0.1:{janus.EVENTS_PORT}", "--janus-api", janus.API]
    with (
        meeting(Media(codec, frame_rate=10)) as room,
        room.gateway.entered(),
        running(*options, **SECRETS) as daemon,
    ):
        bob = room.join("Bob", encodedInsertableStreams=encrypted)
        if encrypted:
            bob.run(CIPHER)
        bob.call("publish")
        seen = {}

        def told():
            seen.update({row["time"]: row for row in daemon.api()["streams"]})
            statuses = [row["picture_status"] or "" for row in seen.values()]
            return sum("encrypted" in each or "scored" in each for each in statuses) > 1

        wait_for(told, 90)
    return list(seen.values())


@pytest.mark.parametrize("codec", ["vp8"])
def test_an_encoded_transform_gives_no_picture_score_and_says_why(codec):
    needs.root()
    needs.program("chromium")
    windows = windows_of_a_call(codec, encrypted=True)
    assert windows[-1]["picture_status"] == "end-to-end encrypted"
    assert {row["frame_mos"] for row in windows} == {None}
    assert not any(row["video"]["frozen_seconds"] for row in windows if row["video"])
