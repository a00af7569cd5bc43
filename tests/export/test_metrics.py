import random
from dataclasses import replace

import pytest

from qoemon.counters import Counters
from qoemon.engine import Update
from qoemon.export.board import Board
from qoemon.export.fleet import Fleet
from qoemon.export.prometheus import metrics_text
from qoemon.export.status import Status
from qoemon.notices import Notices
from qoemon.scoring.emodel import audio_mos
from tests.support.calls import audio, replay, traffic, video
from tests.support.daemon import samples_of

SCORE = replay(traffic("reports", video(16), audio(16))).scores[1]


class Exporter:
    def __init__(self, most_series):
        self.status = Status(Board(most_series), Fleet(["capture"]), Counters(), Notices())

    def show(self, mos_by_stream, ended=()):
        scores = [
            replace(SCORE, mos=mos, window=replace(SCORE.window, stream=str(stream)))
            for stream, mos in mos_by_stream.items()
        ]
        self.status.board.apply(Update(list(ended), scores))
        self.status.fleet.observe(scores)
        self.text = metrics_text(self.status).decode()
        return {int(s.labels["stream"]) for s in samples_of(self.text, "qoemon_stream_mos")}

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
    exporter.show({}, ended=["1", "2"])
    assert 'stream="' not in exporter.text
    assert exporter.status.board.identity("1") == SCORE.window.identity


@pytest.mark.parametrize(
    ("conditions", "mos", "cause"),
    [
        # G.107's default rating of 93.2 is MOS 4.41. The rest follow from its formulas.
        ({"loss_ratio": 0.0}, 4.41, None),
        ({"loss_ratio": 0.05, "codec": "pcmu"}, 3.92, "audio loss"),
        ({"loss_ratio": 0.0, "codec": "g729"}, 4.10, "audio codec"),
        ({"loss_ratio": 0.0, "rtt_seconds": 0.72}, 3.56, "delay"),
    ],
)
def test_e_model(conditions, mos, cause):
    got, costs = audio_mos(**conditions)
    assert got == pytest.approx(mos, abs=0.01)
    assert list(costs) == [cause] * bool(cause)
