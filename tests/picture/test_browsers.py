"""A real browser's video, through Janus's forward to the daemon."""

import contextlib
from statistics import fmean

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
ENCRYPTED = "end-to-end encrypted"
SECRETS = {
    "janus_events_secret": janus.EVENTS_SECRET,
    "janus_api_secret": janus.API_SECRET,
    "janus_admin_key": janus.ADMIN_KEY,
    "janus_room_secret": janus.ROOM_SECRET,
}


STARVE = """(async () => {
  const parameters = videoSender.getParameters();
  parameters.encodings[0].maxBitrate = 40000;
  parameters.degradationPreference = "maintain-resolution";
  await videoSender.setParameters(parameters);
})()"""


@contextlib.contextmanager
def publishing(media, encrypted=False):
    """Gives the publisher, and a function that lists their windows so far."""
    needs.root()
    needs.program("chromium")
    options = ["--janus-events", f"127.0.0.1:{janus.EVENTS_PORT}", "--janus-api", janus.API]
    with meeting(media) as room, room.gateway.entered(), running(*options, **SECRETS) as daemon:
        bob, seen = room.join("Bob", encodedInsertableStreams=encrypted), {}
        if encrypted:
            bob.run(CIPHER)
        bob.call("publish")

        def windows():
            seen.update({row["time"]: row for row in daemon.api()["streams"]})
            return [row for row in seen.values() if row["video"]]

        yield bob, windows


@pytest.mark.parametrize("codec", ["vp8"])
def test_an_encoded_transform_gives_no_picture_score_and_says_why(codec):
    with publishing(Media(codec, frame_rate=10), encrypted=True) as (_, windows):
        wait_for(lambda: [row["picture_status"] for row in windows()].count(ENCRYPTED) > 1, 90)
        assert {row["frame_mos"] for row in windows()} == {None}
        assert max(row["video"]["frozen_seconds"] or 0 for row in windows()) < 2


def test_both_scores_fall_when_a_browsers_encoder_is_starved():
    with publishing(Media(height=360, frame_rate=15, kbps=800)) as (bob, windows):

        def scored():
            return [row for row in windows() if row["mos"] and row["picture_status"] == "scored"]

        # The browser takes a while to reach its size, and each sample looks at other places.
        wait_for(lambda: [row["video"]["height"] for row in scored()].count(360) > 2, 90)
        before = scored()
        bob.run(STARVE)
        wait_for(lambda: len(scored()) > len(before) + 3, 90)
        after = scored()[len(before) + 1 :]
    before = [row for row in before if row["video"]["height"] == 360]
    for name, sign in (("mos", 1), ("frame_mos", 1), ("picture_loss", -1)):
        was, now = ([sign * row[name] for row in rows] for rows in (before, after))
        assert min(now) < max(was) - 0.3, name
        assert fmean(now) < fmean(was), name
