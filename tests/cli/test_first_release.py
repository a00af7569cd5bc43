"""What the docs of 0.1.0 name still works. Its models are tested beside today's."""

import asyncio
import json
import re

import click
import pytest
from click.testing import CliRunner

from qoemon.cli import root
from qoemon.config import load_settings
from qoemon.counters import Counters
from qoemon.export.board import Board
from qoemon.export.fleet import Fleet
from qoemon.export.prometheus import Scrape
from qoemon.export.status import Status
from qoemon.export.streams_api import worst_streams
from qoemon.notices import Notices
from qoemon.windows import Update
from tests.support import made_up, packets
from tests.support.calls import audio, traffic, video
from tests.support.daemon import samples_of
from tests.support.needs import ROOT

OPTIONS = {
    "run": "config listen rtp capture hep janus-events janus-api whep narx-model picture-model"
    " show-identities",
    "analyze": "json html show-identities gateway sdp payload-type no-pictures narx-model"
    " picture-model",
    "picture": "every model json",
    "demo": "config listen seconds bad-seconds",
    "check-config": "",
    "whois": "config listen",
    "train narx": "ratings out seed",
    "train picture": "clean anchor network steps scenes cache seed out",
    "evaluate narx": "plot repeats seed json",
    "evaluate picture": "model side json",
}
SETTINGS = {
    "listen": "0.0.0.0:9977",
    "rtp": ["127.0.0.1:5004", "[::1]:5004"],
    "capture": ["eth0"],
    "gateway_addresses": ["192.0.2.1"],
    "hep": "127.0.0.1:9060",
    "hep_key": "key",
    "janus_events": "0.0.0.0:9978",
    "janus_api": "http://192.0.2.1:8088/janus",
    "janus_events_secret": "a",
    "janus_api_secret": "b",
    "janus_admin_key": "c",
    "janus_room_secret": "d",
    "janus_forward": "192.0.2.2:9979",
    "whep": ["http://mediamtx.example:8889/mystream/whep"],
    "whep_token": "user:password",
    "payload_types": ["96=h264", "111=opus"],
    "sdp_files": ["/etc/qoemon/call.sdp"],
    "narx_model": "/etc/qoemon/narx.onnx",
    "picture_model": "/etc/qoemon/picture.onnx",
    "picture_budget_cores": 1.0,
    "max_streams": 100,
    "max_stream_series": 50,
    "show_identities": True,
    "log_level": "warning",
}
_TRACK = "ssrc codec bitrate packets_expected packets_lost jitter_seconds"
FIELDS = {
    "": "time stream mos model frame_mos evidence reason rtt_seconds source direction estimated"
    " outside_training picture_status",
    "audio": _TRACK,
    "video": f"{_TRACK} frame_rate width height frozen_seconds",
    "features": "video_loss_ratio video_bitrate frame_loss_ratio worst_second_frame_loss_ratio"
    " mean_frame_bytes broken_picture_ratio audio_loss_ratio worst_second_audio_loss_ratio"
    " frame_rate",
    "identity": "sender receiver cname call_id room name",
}
METRICS = {
    "stream source direction": "stream_mos stream_frame_mos stream_rtt_seconds"
    " stream_frames_per_second stream_width_pixels stream_height_pixels stream_frozen_seconds",
    "stream source direction model evidence estimated reason call sender receiver cname call_id"
    " room name": "stream_info",
    "stream source direction cause": "stream_impairment",
    "stream source direction kind": "stream_loss_ratio stream_jitter_seconds"
    " stream_bytes_per_second",
    "source direction model le": "mos_bucket",
    "source direction le": "frame_mos_bucket",
    "source direction state": "streams",
    "source direction cause": "windows_total impairment_total",
    "source direction reason": "unscored_windows_total",
    "source": "input_total source_up",
    "reason": "rejects_total drops_total",
    "part": "restarts_total",
    "version": "build_info",
    "": "series_capped_streams picture_cpu_seconds_total picture_budget_cores",
}
ALERTS = (
    "StreamMosLow StreamMosDropped PicturePoor PoorShareHigh FleetMosDropped InputSilent"
    " DroppingInput SourceDown Down NotScraped"
)


def words(text):
    return set(text.split())


@pytest.mark.parametrize("name", OPTIONS)
def test_commands_and_options(name):
    command = root
    for word in name.split():
        command = command.get_command(click.Context(command), word)
    known = {text[2:] for each in command.params for text in each.opts + each.secondary_opts}
    assert words(OPTIONS[name]) <= known


def test_settings_from_a_file_and_from_the_environment(tmp_path, monkeypatch):
    lines = (f"{key} = {json.dumps(value)}" for key, value in SETTINGS.items())
    (file := tmp_path / "qoemon.toml").write_text("\n".join(lines))
    from_file = load_settings(file)
    assert from_file.model_fields_set >= SETTINGS.keys()
    for key, value in SETTINGS.items():
        text = ",".join(value) if isinstance(value, list) else str(value)
        monkeypatch.setenv(f"QOEMON_{key.upper()}", text)
    assert load_settings(None) == from_file


@pytest.mark.parametrize(
    ("evidence", "seconds", "stream"), [("both", 16, "13e533ab3d"), ("reports", 26, "40244a2e3e")]
)
def test_fields_of_analyze_and_the_ids_that_tables_of_ratings_hold(
    tmp_path, evidence, seconds, stream
):
    call = traffic(evidence, video(seconds), audio(seconds))
    (file := tmp_path / "call.pcap").write_bytes(packets.pcap(call))
    done = CliRunner().invoke(root, ["analyze", str(file), "--json"])
    window = json.loads(done.stdout.splitlines()[1])
    assert (window["stream"], window["source"]) == (stream, "file")
    for group, names in FIELDS.items():
        assert words(names) <= window.get(group, window).keys()
    assert {"video loss", "audio loss", "low bit rate", "low frame rate"} <= window["costs"].keys()


@pytest.fixture
def status():
    (counters := Counters()).start_at_zero(["capture"])
    counters.rejects["rtp_malformed"] = 1
    status = Status(Board(5), Fleet(["capture"]), counters, Notices(), True)
    status.sources_up = lambda: {"capture": True}
    video = ("frame_rate", "width", "height", "frozen_seconds", "jitter_seconds")
    known = dict.fromkeys(["frame_mos", "rtt_seconds", *(f"video__{name}" for name in video)], 3)
    status.apply(Update([], made_up.windows([made_up.stream(0)], made_up.T0, **known)))
    return status


def test_metrics_and_their_labels(status):
    text = Scrape(status).text().decode()
    for labels, names in METRICS.items():
        for name in names.split():
            # A further label would break a query that divides one series by another.
            found = {frozenset(each.labels) for each in samples_of(text, f"qoemon_{name}")}
            added = {"blame", "culprit"} if name == "stream_info" else set()
            assert found == {frozenset(words(labels) | added)}, name


def test_the_answer_of_the_api(status):
    answer = asyncio.run(worst_streams(status, "capture", "fair", 10, True))
    assert words("time total scored grades matching sources notices") <= answer.keys()
    (stream,) = answer["streams"]
    assert words(FIELDS[""]) | {"call", "identity"} <= stream.keys()
    assert words("time mos frame_mos video_loss_ratio audio_loss_ratio") <= stream["history"].keys()


def test_alerts():
    rules = (ROOT / "deploy/prometheus/rules.yml").read_text()
    assert words(ALERTS) <= set(re.findall(r"alert: Qoemon(\w+)", rules))
