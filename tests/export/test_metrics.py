import random

import pytest

from qoemon.counters import Counters
from qoemon.export.board import Board
from qoemon.export.fleet import Fleet
from qoemon.export.prometheus import Scrape
from qoemon.export.status import Status
from qoemon.notices import Notices
from qoemon.people import Identity
from qoemon.windows import Update
from tests.support.daemon import samples_of
from tests.support.made_up import T0, room, stream, windows

STREAMS = [stream(row, identity=Identity(cname='a"b\\c\n')) for row in range(50)]


class Exporter:
    def __init__(self, most_series):
        self.status = Status(Board(most_series), Fleet(["capture"]), Counters(), Notices())

    def apply(self, update):
        self.status.apply(update)
        self.text = Scrape(self.status).text().decode()

    def show(self, mos_by_row, ended=()):
        shown = windows([STREAMS[row] for row in mos_by_row], T0, list(mos_by_row.values()))
        self.apply(Update([STREAMS[row] for row in ended], shown))
        return {int(s.labels["stream"], 16) for s in samples_of(self.text, "qoemon_stream_mos")}

    def total(self, name, **labels):
        return sum(sample.value for sample in samples_of(self.text, name, **labels))


def test_the_cap_keeps_the_worst_while_histograms_cover_all():
    exporter = Exporter(3)
    assert exporter.show({n: 5 - n / 4 for n in range(10)}) == {7, 8, 9}
    assert exporter.total("qoemon_mos_count") == exporter.total("qoemon_streams") == 10
    assert exporter.total("qoemon_mos_bucket", le="3.0") == 2
    assert exporter.total("qoemon_series_capped_streams") == 7


def test_noise_does_not_flap_the_series_but_a_bad_stream_gets_in_at_once():
    exporter, rng = Exporter(5), random.Random(1)
    rounds = [{n: rng.uniform(4.0, 4.4) for n in range(50)} for _ in range(20)]
    chosen = exporter.show(rounds[0])
    assert all(exporter.show(scores) == chosen for scores in rounds)
    outsider = min(set(range(50)) - chosen)
    assert outsider in exporter.show(rounds[0] | {outsider: 2.0})
    assert outsider in exporter.show(rounds[1])


def test_what_is_not_known_is_absent_and_an_ended_stream_leaves():
    exporter = Exporter(5)
    assert exporter.show({1: 4.0, 2: None}) == {1}
    assert samples_of(exporter.text, "qoemon_stream_frame_mos") == []
    assert samples_of(exporter.text, "qoemon_stream_frames_per_second") == []
    assert exporter.total("qoemon_streams", state="unscored") == 1
    exporter.show({}, ended=[1, 2])
    assert 'stream="' not in exporter.text
    assert exporter.status.board.identity(STREAMS[1].id) == STREAMS[1].identity


def test_an_outage_between_two_scrapes_is_still_counted():
    exporter, streams = Exporter(5), STREAMS[:2]
    hurt = {"outage_seconds": [3, 0], "video__frozen_seconds": [3.5, 0], "video__freezes": [1, 0]}
    exporter.apply(Update([], windows(streams, T0, [1.2, 4.3], blame=["receiver", None], **hurt)))
    assert exporter.total("qoemon_stream_outage_seconds") == 3
    exporter.apply(Update([], windows(streams, T0 + 5)))
    assert samples_of(exporter.text, "qoemon_stream_outage_seconds") == []
    assert exporter.total("qoemon_outage_seconds_total") == 3
    assert exporter.total("qoemon_outage_seconds_total", blame="receiver") == 3
    assert exporter.total("qoemon_frozen_seconds_total") == 3.5
    assert exporter.total("qoemon_freezes_total") == 1
    assert exporter.total("qoemon_poor_seconds_total") == 5
    assert exporter.total("qoemon_poor_seconds_total", blame="receiver") == 5
    assert exporter.total("qoemon_impairment_total", cause="video loss") == pytest.approx(3.1)


def test_a_dim_camera_is_not_poor_time_but_a_damaged_picture_is():
    exporter = Exporter(5)
    exporter.apply(Update([], windows(STREAMS[:2], T0, frame_mos=2.0, picture_loss=[0.2, 2.0])))
    assert exporter.total("qoemon_poor_seconds_total", blame="unknown") == 5


def test_all_that_one_uplink_hurts_share_a_call_and_a_culprit():
    exporter, streams = Exporter(50), room("red", ["ann", "bob", "cy"])
    blame = ["sender" if sender == "ann" else None for sender, _ in streams]
    exporter.apply(Update([], windows(streams.values(), T0 + 5, blame=blame)))
    blamed = samples_of(exporter.text, "qoemon_stream_info", blame="sender")
    ((call, culprit),) = {(s.labels["call"], s.labels["culprit"]) for s in blamed}
    assert len(blamed) == 3 and call and culprit
    assert not any(f'{name}"' in exporter.text.replace("scored", "") for name in ("red", "ann"))


def test_a_name_stays_one_label():
    exporter = Exporter(5)
    exporter.status.show_identities = True
    exporter.show({1: 4.0})
    (info,) = samples_of(exporter.text, "qoemon_stream_info")
    assert info.labels["cname"] == STREAMS[1].identity.cname
