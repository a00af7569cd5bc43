"""The rules of evidence, each on the smallest call that needs it."""

import json

import pytest

from lab.estimates import analyze
from qoemon.counters import Counters
from qoemon.engine import Engine, Options
from qoemon.inputs import Origin, Traffic
from qoemon.simulate import (
    JANUS,
    LIVEKIT,
    MEDIASOUP,
    T0,
    Meeting,
    Person,
    Room,
    Trouble,
    client_statistics,
)
from qoemon.sources.file import Captures
from qoemon.sources.input_file import InputFile
from qoemon.wire.datagrams import host_number
from qoemon.wire.demux import Content, demultiplex
from tests.support.calls import audio, in_order, replay, traffic, video
from tests.support.daemon import analyze as run
from tests.support.needs import ROOT, shared


@pytest.fixture
def captured(tmp_path):
    def windows(*people, sfu=JANUS):
        """By sender and receiver."""
        meeting = Meeting(Room(people, 45, sfu=sfu))
        meeting.capture().write_pcap(tmp_path / "call.pcap", 128)
        streams, found = {ssrc: it for it in meeting.streams for ssrc in it.ssrcs}, {}
        for window in analyze([tmp_path / "call.pcap"]):
            stream = streams[(window["video"] or window["audio"])["ssrc"]]
            ends = stream.sender.name, stream.receiver and stream.receiver.name
            found.setdefault(ends, []).append(window)
        return found

    return windows


def frozen(windows):
    return sum((each["video"] or {}).get("frozen_seconds") or 0 for each in windows)


DEAD = [Trouble(13, 28, loss_ratio=1)]
SFUS = pytest.mark.parametrize("sfu", [JANUS, MEDIASOUP, LIVEKIT], ids=lambda sfu: sfu.name)


@SFUS
def test_a_link_that_is_dead_only_from_a_person_spares_what_they_get(captured, sfu):
    found = captured(Person("Ann"), Person("Ben", uplink=DEAD), sfu=sfu)
    assert frozen(found["Ben", "Ann"]) == pytest.approx(15, abs=4)
    assert frozen(found["Ann", "Ben"]) == 0
    assert all(it["mos"] is None or it["mos"] > 3.5 for it in found["Ann", "Ben"])


@SFUS
def test_a_link_that_is_dead_both_ways_does_not(captured, sfu):
    windows = captured(Person("Ann"), Person("Ben", uplink=DEAD, downlink=DEAD), sfu=sfu)[
        "Ann", "Ben"
    ]
    assert frozen(windows) == pytest.approx(15, abs=4)
    assert {it["blame"] for it in windows if it["time"] - T0 in (20, 25)} == {"receiver"}


@pytest.mark.parametrize("seconds", [8, 25, 70])
def test_an_outage_shows_in_its_own_windows_however_long_it_is(seconds):
    tracks = (each(90).losing(1, 10, 10 + seconds) for each in (video, audio))
    scores = replay(traffic("packets", *tracks)).scores
    dark = [it.end - T0 for it in scores if it.outage_seconds > 4]
    # The counters reach back 30 s.
    assert len(dark) >= min(seconds, 30) // 5 - 1
    assert all(10 < end <= 10 + seconds + 1 for end in dark)
    assert len({it.stream for it in scores}) == 1 == len({it.end for it in scores}) // len(scores)


def test_video_that_was_lost_for_long_beside_its_sound_shows_when_it_is_back():
    scores = replay(traffic("packets", video(60).losing(1, 10, 34), audio(60))).scores
    (worst,) = [it for it in scores if it.mos < 2.5 and it.video.frozen_seconds > 3]
    assert worst.findings[0].rule == "sequence_jump"


@pytest.mark.parametrize("late", [0, 1.5])
def test_video_that_comes_late_is_out_of_step_by_its_sender_reports(late):
    picture, sound = video(30), audio(30)
    delayed = [each._replace(time=each.time + late) for each in picture.rtp()]
    scores = replay(in_order(delayed, sound.rtp(), picture.rtcp(), sound.rtcp())).scores[2:-1]
    assert [it.sync_seconds for it in scores] == pytest.approx([late] * len(scores), abs=0.1)
    assert {it.cause for it in scores} == {"lip sync" if late else "no impairment"}


@pytest.mark.parametrize("with_capture", [False, True])
def test_one_viewers_word_convicts_no_sender(tmp_path, with_capture):
    meeting = Meeting(Room([Person(name) for name in ("Ann", "Ben", "Eve")], 25))
    samples = client_statistics(meeting)
    for sample in (each for each in samples if each["participant"] == "Eve"):
        rise = sample["time"] - T0
        for report in (each for each in sample["stats"] if each.get("sender") == "Ben"):
            report |= {"packetsLost": 30 * rise, "concealedSamples": 30_000 * rise}
            report |= {"totalFreezesDuration": rise / 2, "freezeCount": rise}
    (tmp_path / "posts").write_text("\n".join(map(json.dumps, samples)))
    meeting.capture().write_pcap(tmp_path / "call.pcap", 128)
    windows = analyze([tmp_path / "posts", tmp_path / "call.pcap"][: 1 + with_capture])
    assert {each["blame"] for each in windows} == {None, "receiver"}


def quirk(name, gateway=None):
    return run(shared(f"quirks/{name}.pcap.gz"), *(["--gateway", gateway] if gateway else []))


@pytest.mark.parametrize(
    ("name", "gateway"), [("firefox_listener", "10.9.0.2"), ("dtls13_hangup", None)]
)
def test_real_browsers_that_rest_or_hang_up_have_no_outage(name, gateway):
    windows = quirk(name, gateway)
    assert windows and not any(each["outage_seconds"] for each in windows)


def test_remb_in_sender_reports_hides_stalls_and_that_is_said():
    windows = quirk("remb_stalls_while_sending", "10.9.0.1")
    assert {it["video"]["frozen_seconds"] for it in windows if it["direction"] == "downlink"} == {
        None
    }


@pytest.mark.parametrize(("pause_is_concealed", "share"), [(True, 0), (False, 0.08)])
def test_concealment_is_damage_unless_it_is_the_pauses_of_dropped_dtx(
    tmp_path, pause_is_concealed, share
):
    """Speech fills 0.6 s of each second. Where DTX arrives, 80 ms are concealed all the same."""
    report = {"type": "inbound-rtp", "id": "a", "kind": "audio", "ssrc": 7, "packetsLost": 0}
    concealed = 19_200 if pause_is_concealed else 3840
    counts = {"packetsReceived": 30, "totalSamplesReceived": 48_000, "concealedSamples": concealed}
    counts |= {"bytesReceived": 2400}
    samples = (
        {"time": T0 + n, "stats": [report | {name: n * rise for name, rise in counts.items()}]}
        for n in range(1, 31)
    )
    (tmp_path / "posts").write_text("\n".join(map(json.dumps, samples)))
    shares = [each["audio"]["concealed_ratio"] for each in analyze([tmp_path / "posts"])[2:]]
    assert shares and shares == pytest.approx([share] * len(shares), abs=0.005)


def test_with_no_feedback_a_real_browsers_ice_checks_show_its_dead_downlink():
    """The recording less all SRTCP, as from a viewer that sends none on media."""
    capture = InputFile(str(ROOT / "tests/lab/recordings/mediasoup-blackout-down/gateway.pcap.gz"))
    engine = Engine(None, Options(gateway_hosts=frozenset([host_number("10.77.0.1")])), Counters())
    for datagrams, _ in Captures([capture]):
        is_rtcp = demultiplex(datagrams)[1] == Content.RTCP
        engine.take(Traffic(Origin("file"), datagrams.select(~is_rtcp)))
    windows = [each.windows for each in engine.finish() if each.windows]
    findings = [it for each in windows for found in each["findings"] for it in found or ()]
    outages = [each for each in findings if each.kind == "outage"]
    assert {each.rule for each in outages} == {"fast_ice_checks"}
    assert sum(each.seconds for each in outages) == pytest.approx(5.6, abs=1)
