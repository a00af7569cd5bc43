import gzip
import json
import os
import pty
import signal
import subprocess

import pytest

from qoemon.scoring.inputs import THE_NINE
from qoemon.simulate import Meeting, Person, Room, Trouble, client_statistics, janus_events
from tests.support import packets
from tests.support.calls import T0, audio, traffic, video
from tests.support.daemon import QOEMON, analyze, qoemon

CALL = traffic("both", video(20).losing(0.05), audio(20))


@pytest.fixture(scope="module")
def capture(tmp_path_factory):
    path = tmp_path_factory.mktemp("captures") / "call.pcap"
    path.write_bytes(packets.pcap(CALL))
    return path


def test_json_has_the_documented_fields(capture):
    lines = analyze(capture)
    assert [line["time"] - T0 for line in lines] == [5, 10, 15, 20]
    line = lines[1]
    assert (line["model"], line["evidence"], line["reason"]) == ("narx", "packets", "video loss")
    assert line["features"].keys() >= set(THE_NINE)
    of_a_track = {"ssrc", "codec", "bitrate", "packets_expected", "packets_lost", "jitter_seconds"}
    assert line["audio"].keys() >= of_a_track
    assert line["video"].keys() >= of_a_track | {"frame_rate", "width", "height", "frozen_seconds"}
    assert (line["frame_mos"], line["video"]["width"], line["video"]["codec"]) == (None,) * 3
    assert "encrypted" in line["picture_status"]
    assert line["rtt_seconds"] == pytest.approx(0.04, abs=1e-3)


def test_the_table_has_a_row_for_each_stream(capture):
    title, *_, head, row = qoemon("analyze", capture).stdout.splitlines()
    assert title.startswith("Call ")
    assert head.split()[:3] == ["stream", "seconds", "MOS"]
    assert all(part in row for part in ("video loss", "192.0.2.1:25000 > 192.0.2.2:5000", "% lost"))


def test_gzipped_pcapng_on_standard_input_gives_the_same_lines(capture):
    done = qoemon("analyze", "-", "--json", input=gzip.compress(packets.pcapng(CALL)), text=False)
    assert [json.loads(line) for line in done.stdout.splitlines()] == analyze(capture)


def test_a_capture_cut_short_gives_its_whole_part_and_a_warning(capture, tmp_path):
    cut = tmp_path / "cut.pcap"
    cut.write_bytes(capture.read_bytes()[: capture.stat().st_size * 6 // 10])
    done = qoemon("analyze", cut, "--json")
    assert done.returncode == 0
    assert json.loads(done.stdout.splitlines()[0]) == analyze(capture)[0]
    assert "cut.pcap is cut short" in done.stderr


def test_a_capture_with_no_calls_is_a_message_and_no_failure(tmp_path):
    (tmp_path / "empty.pcap").write_bytes(packets.pcap([]))
    done = qoemon("analyze", tmp_path / "empty.pcap", "--json")
    assert (done.returncode, done.stdout) == (0, "")
    assert "no calls" in done.stderr


def test_options_name_the_gateway_and_the_codecs(capture, tmp_path):
    sdp = tmp_path / "call.sdp"
    sdp.write_bytes(b"\xef\xbb\xbfm=audio 9 RTP/AVP 111\r\na=rtpmap:111 opus/48000/2\r\n")
    line = analyze(capture, "--gateway", "192.0.2.2", "--sdp", sdp, "--payload-type", "96=VP8")[1]
    assert (line["direction"], line["audio"]["codec"], line["video"]["codec"]) == (
        "uplink",
        "opus",
        "vp8",
    )
    assert line["frame_mos"] is None  # noise is not decoded, whatever it is said to be


def test_a_long_file_shows_progress_on_a_terminal(tmp_path):
    (tmp_path / "long.pcap").write_bytes(packets.pcap(video(20, 8_000_000).rtp()))
    terminal, its_other_end = pty.openpty()
    line = [*QOEMON, "analyze", tmp_path / "long.pcap"]
    subprocess.run(line, stdout=subprocess.DEVNULL, stderr=its_other_end, check=True)
    assert b"100%" in os.read(terminal, 65536)
    os.close(terminal)
    os.close(its_other_end)


def test_a_reader_that_stops_early_causes_no_traceback(tmp_path):
    (tmp_path / "long.pcap").write_bytes(packets.pcap(audio(3000, packet_rate=10).rtp()))
    line = [*QOEMON, "analyze", tmp_path / "long.pcap", "--json"]
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert process.stderr.read() == b""


def test_files_of_every_kind_make_one_stream_of_each(tmp_path):
    ben = Person("Ben", watches=False, uplink=[Trouble(12, 20, loss_ratio=1)])
    meeting = Meeting(Room([Person("Ann", camera=None, microphone=None), ben], seconds=30))
    meeting.capture().write_pcap(tmp_path / "c", 128)
    for name, items in (("a", client_statistics(meeting)), ("b", janus_events(meeting))):
        (tmp_path / name).write_bytes(gzip.compress("\n".join(map(json.dumps, items)).encode()))
    lines = analyze(*sorted(tmp_path.iterdir()))
    assert [line["time"] for line in lines] == sorted(line["time"] for line in lines)
    assert len({line["stream"] for line in lines}) == 2
    dead = [line for line in lines if line["time"] == T0 + 20]
    told = {(it["identity"]["name"], it["evidence"], it["reason"], it["blame"]) for it in dead}
    assert told == {
        ("Ben", "packets", "outage", "sender"),
        ("Ben to Ann", "client", "outage", "sender"),
    }


@pytest.mark.parametrize("form", [[], ["--json"]])
def test_ctrl_c_gives_the_results_so_far(capture, tmp_path, form):
    line = [*QOEMON, "analyze", "-", "--html", tmp_path / "report.html", *form]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(line, **pipes) as process:
        process.stdin.write(capture.read_bytes())  # far more than a pipe holds
        process.stdin.flush()
        process.send_signal(signal.SIGINT)
        assert process.stdout.read().decode() == qoemon("analyze", capture, *form).stdout
        assert b"results so far" in process.stderr.read()
    assert process.returncode == 0
    assert (tmp_path / "report.html").stat().st_size


def test_calls_prints_each_call_with_names(capture):
    (call,) = analyze(capture, "--calls")
    assert (call["start"], call["end"], call["live"]) == (T0, T0 + 20, False)
    assert "sender@example.org" in [each["name"] for each in call["participants"]]
    assert call["call"] in qoemon("analyze", capture, "--calls").stdout


def test_plain_output_leads_with_the_verdict_that_the_calls_have(capture):
    (call,) = analyze(capture, "--calls")
    lines = qoemon("analyze", capture).stdout.splitlines()
    assert [each.strip() for each in lines[1 : lines.index("")]] == [
        each["text"] for each in call["verdict_lines"]
    ]
