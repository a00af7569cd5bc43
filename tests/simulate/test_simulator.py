"""The simulator itself, against other parsers and against real browsers."""

import gzip
import json
import subprocess
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from aiortc.rtp import (
    RtcpPacket,
    RtcpPsfbPacket,
    RtcpRrPacket,
    RtcpRtpfbPacket,
    RtcpSrPacket,
    RtpPacket,
)

from qoemon.simulate import (
    JANUS,
    JITSI,
    LIVEKIT,
    MEDIASOUP,
    Camera,
    Meeting,
    Microphone,
    Person,
    Room,
    Trouble,
    client_statistics,
)
from tests.support import needs


def call(uplink=(), downlink=(), seconds=50, **room):
    sender = Person("Ann", uplink=uplink, watches=False)
    return Meeting(Room([sender, Person("Ben", None, None, downlink=downlink)], seconds, **room))


def payloads_of(meeting):
    return meeting.capture().datagrams().payloads()


def rtp_of(meeting):
    return [RtpPacket.parse(each) for each in payloads_of(meeting) if not 192 <= each[1] < 224]


def test_equal_rooms_give_equal_traffic_and_a_seed_changes_it():
    first, again, other = (
        payloads_of(call([Trouble(loss_ratio=0.05)], seconds=3, seed=seed)) for seed in (0, 0, 1)
    )
    assert first == again != other


def test_aiortc_reads_in_plain_traffic_what_the_truth_says():
    meeting = call(downlink=[Trouble(2, 8, loss_ratio=0.1)], seconds=12, encrypted=False)
    track = meeting.stream("Ann", "Ben").videos[0]
    lost = {track.first_sequence + row for row in np.flatnonzero(track.got < track.arrival)}
    rtcp = [each for each in payloads_of(meeting) if 192 <= each[1] < 224]
    reports = [packet for each in rtcp for packet in RtcpPacket.parse(each)]

    asked = {number for p in reports if isinstance(p, RtcpRtpfbPacket) for number in p.lost}
    resent = [each for each in rtp_of(meeting) if each.ssrc == track.rtx_ssrc]
    assert len(lost) > 30
    assert asked == lost == {int.from_bytes(each.payload[:2]) for each in resent}

    blocks = [b for p in reports if isinstance(p, RtcpRrPacket) for b in p.reports]
    assert [b.packets_lost for b in blocks if b.ssrc == track.ssrc][-1] == len(lost)
    told = [p.sender_info for p in reports if isinstance(p, RtcpSrPacket) and p.ssrc == track.ssrc]
    assert told[-1].octet_count == track.packets.size[: told[-1].packet_count].sum()


def test_tshark_finds_each_track_and_its_loss(tmp_path):
    meeting = call([Trouble(2, 8, loss_ratio=0.1)], seconds=10)
    path = meeting.capture().write_pcap(tmp_path / "call.pcap", snap=1500)
    line = [needs.program("tshark"), "-r", path, "--enable-heuristic", "rtp_udp"]
    text = subprocess.run([*line, "-q", "-z", "rtp,streams"], capture_output=True, text=True).stdout
    rows = {int(w[6], 16): w for w in map(str.split, text.splitlines()) if "RTPType" in " ".join(w)}
    assert {ssrc for stream in meeting.streams for ssrc in stream.ssrcs} <= rows.keys()
    uplink = meeting.stream("Ann")
    assert int(rows[uplink.audio.ssrc][9]) == uplink.lost("audio") > 10


REAL_CALLS = {
    "clean": {},
    "downloss5": {"downlink": [Trouble(15, 35, loss_ratio=0.05)]},
    "up300": {"uplink": [Trouble(15, 35, bitrate=300_000)]},
    "down300": {"downlink": [Trouble(15, 35, bitrate=300_000)]},
    "jitter-down": {"downlink": [Trouble(15, 35, stall_seconds=(0.1, 0.5))]},
    "blackout-up": {"uplink": [Trouble(15, 25, loss_ratio=1)]},
    "blackout-down": {"downlink": [Trouble(15, 25, loss_ratio=1)]},
}


def harm(post):
    """Seconds frozen, concealed, and concealed by silence."""
    got = {each["kind"]: each for each in post["stats"] if each["type"] == "inbound-rtp"}
    frozen = got["video"]["totalFreezesDuration"] + got["video"]["totalPausesDuration"]
    return frozen, *(got["audio"][f"{n}Samples"] / 48_000 for n in ("concealed", "silentConcealed"))


@pytest.mark.parametrize("name", REAL_CALLS)
def test_a_viewer_suffers_about_as_chromium_did(name):
    lines = gzip.decompress(needs.shared(f"calls/{name}/sub-stats.jsonl.gz").read_bytes())
    real = harm(json.loads(lines.splitlines()[-2]))
    posts = client_statistics(call(**REAL_CALLS[name]))
    simulated = harm([post for post in posts if post["participant"] == "Ben"][-1])
    assert simulated == pytest.approx(real, rel=0.5, abs=1.0)


def test_a_picture_that_was_not_meant_to_come_is_not_frozen():
    people = [Person("Ann", Camera(off=[(5, 12)])), Person("Ben", hides=[(15, 22)])]
    stream = Meeting(Room(people, 30)).stream("Ann", "Ben")
    assert len(stream.shown.gaps) == 2
    assert stream.frozen_seconds() == 0


@pytest.mark.parametrize(("sfu", "kept"), [(JANUS, False), (MEDIASOUP, True), (LIVEKIT, True)])
def test_whether_viewers_get_the_publishers_timestamps(sfu, kept):
    meeting = Meeting(Room([Person("Ann"), Person("Ben")], 2, sfu=sfu, encrypted=False))
    up, down = (
        {each.timestamp for each in rtp_of(meeting) if each.ssrc == stream.videos[0].ssrc}
        for stream in (meeting.stream("Ann"), meeting.stream("Ann", "Ben"))
    )
    assert (down <= up) == kept


def test_mediasoup_probes_on_an_ssrc_of_its_own_and_livekit_sends_red():
    types = Counter((p.ssrc, p.payload_type) for p in rtp_of(call(seconds=2, **plain(MEDIASOUP))))
    assert types[1234, 127] > 10
    assert 63 in {each.payload_type for each in rtp_of(call(seconds=2, **plain(LIVEKIT)))}


def plain(sfu):
    return {"sfu": sfu, "encrypted": False}


def test_jitsi_gives_a_free_ssrc_to_the_next_publisher():
    people = [Person("Ann"), Person("Ben", leaves=4), Person("Cy", joins=5)]
    meeting = Meeting(Room(people, 8, sfu=JITSI))
    assert meeting.stream("Ben", "Ann").ssrcs == meeting.stream("Cy", "Ann").ssrcs


@pytest.mark.parametrize(("sfu", "heights"), [(JANUS, {360}), (LIVEKIT, {90}), (JITSI, set())])
def test_what_a_viewer_with_little_bandwidth_is_sent(sfu, heights):
    people = [Person("Ann", Camera(layers=3)), Person("Ben", downlink=[Trouble(5, bitrate=120e3)])]
    packets = Meeting(Room(people, 15, sfu=sfu)).stream("Ann", "Ben").videos[0].packets
    assert set(packets.detail[packets.taken > 10].tolist()) == heights


@pytest.mark.parametrize(("sfu", "seconds"), [(JANUS, 4), (MEDIASOUP, 0), (LIVEKIT, 1)])
def test_how_much_of_a_mute_is_passed_on(sfu, seconds):
    people = [Person("Ann", microphone=Microphone(muted=[(2, 6)])), Person("Ben")]
    levels = Meeting(Room(people, 8, sfu=sfu)).stream("Ann", "Ben").audio.packets.detail
    assert (levels == 127).sum() / 50 == pytest.approx(seconds, abs=0.05)


def test_a_real_clip_reaches_the_viewer_and_starts_again_at_each_keyframe():
    clip = [[b"key", b"frame" * 200], [b"second"], [b"third"]]
    people = [Person("Ann", Camera(clip=clip), None), Person("Ben", None, None, joins=0.7)]
    meeting = Meeting(Room(people, 2, encrypted=False))
    got = [p.payload for p in rtp_of(meeting) if p.ssrc in meeting.stream("Ann", "Ben").ssrcs]
    assert got[:8] == 2 * [payload for frame in clip for payload in frame]


def test_a_viewer_asks_for_probes_in_vain():
    def requests(**habits):
        payloads = payloads_of(call(seconds=10, **plain(replace(MEDIASOUP, **habits))))
        parsed = (p for each in payloads if each[1] in (205, 206) for p in RtcpPacket.parse(each))
        return Counter(type(each) for each in parsed if each.media_ssrc == 1234)

    assert not requests()
    found = requests(asked_for_probes=True, keeps_probing=True, lost_probe_ratio=0.1)
    assert found[RtcpPsfbPacket] == pytest.approx(5 * 10, abs=2)
    assert found[RtcpRtpfbPacket] >= 100


def test_what_the_sfu_leaves_out_for_a_viewer():
    people = [
        Person("Ann", microphone=Microphone(dtx=True, pauses=True)),
        Person("Ben", frame_step=2),
    ]
    meeting = Meeting(Room(people, 20, sfu=replace(LIVEKIT, strips_red=True, drops_dtx=True)))
    up, down = meeting.stream("Ann"), meeting.stream("Ann", "Ben")
    assert len(down.shown.time) == pytest.approx(20 * 15, abs=10)
    assert (up.audio.payload_type, down.audio.payload_type) == (63, 111)
    assert down.audio.packets.size.mean() == pytest.approx(80, abs=3)
    assert np.diff(up.audio.packets.taken).max() == pytest.approx(0.4)
    assert np.diff(down.audio.packets.taken).max() > 1
    assert down.frozen_seconds() == down.lost("audio") == 0


def test_audio_is_repaired_only_where_the_sfu_does_so():
    def lost(sfu):
        return call(downlink=[Trouble(loss_ratio=0.1)], seconds=9, sfu=sfu).streams[1].lost("audio")

    assert lost(replace(MEDIASOUP, audio_rtx=True)) < 3 < 30 < lost(MEDIASOUP)
