"""`promtool test rules` on scenarios, whose series come from the daemon's own exporter."""

import json
from collections import defaultdict

import pytest
from prometheus_client.parser import text_string_to_metric_families

from qoemon.bridge import Bridge
from qoemon.export.prometheus import metrics_text
from qoemon.scoring.usable import STILL_PICTURE
from qoemon.tracking.windows import NO_MEDIA
from tests.deploy.base_image import output
from tests.page.scores import CLEAN, new_status, publish, score, stream_id
from tests.support import needs

RULES = needs.ROOT / "deploy/prometheus/rules.yml"
TARGET = {"instance": "gateway", "job": "qoemon"}
ONSET, END = 420, 840
"""Seconds into a scenario. By the onset, every stream has a past too."""
ONE_LOSS_SECONDS = 20
"""One lost packet breaks the picture until a keyframe, and the NARX then climbs back."""

LOW, DROPPED, PICTURE = "QoemonStreamMosLow", "QoemonStreamMosDropped", "QoemonPicturePoor"
SHARE, FLEET, SILENT = "QoemonPoorShareHigh", "QoemonFleetMosDropped", "QoemonInputSilent"
ENDED = None


def changing(first, *later):
    """A stream's arguments to `score`, from the start and from each (time, arguments) on."""
    return lambda time: [first, *(then for since, then in later if time >= since)][-1]


def bad_for(seconds, then=(CLEAN,), since=ONSET):
    return changing((CLEAN,), (since, (1.3,)), (since + seconds, then))


def flipping(one, other, seconds):
    return lambda time: (one, other)[time // seconds % 2]


clean = changing((CLEAN,))
audio_alone = (4.4, "emodel")

# Name: (streams, the alerts that fire)
SCENARIOS = {
    "a call goes bad": ([bad_for(300)], {LOW, DROPPED}),
    "a call is bad from its start": ([changing((1.5,))], {LOW}),
    "a bad call has unscored windows": (
        [lambda time: ("too few packets",) if time % 90 < 5 else (1.5,)],
        {LOW},
    ),
    "a call falls from excellent to fair": ([changing((4.5,), (ONSET, (3.0,)))], {DROPPED}),
    "an audio call falls": ([changing(audio_alone, (ONSET, (3.0, "emodel")))], {DROPPED}),
    "the encoder is starved": ([changing((CLEAN, "narx", 1.6))], {PICTURE}),
    "loss spoils the picture": ([changing((1.5, "narx", 1.6))], {LOW}),
    "a gateway goes bad": ([bad_for(300)] * 10 + [clean] * 15, {LOW, DROPPED, SHARE, FLEET}),
    "all calls sag": ([changing((CLEAN,), (ONSET, (3.5,)))] * 25, {FLEET}),
    "two bad calls among many": ([bad_for(300)] * 2 + [clean] * 23, {LOW, DROPPED}),
    "a few calls at night, all bad": ([bad_for(300)] * 4, {LOW, DROPPED}),
    "one lost packet": ([bad_for(ONE_LOSS_SECONDS)], set()),
    "one lost packet in every call": ([bad_for(ONE_LOSS_SECONDS)] * 25, set()),
    "a lost packet each minute": (
        [lambda time: (1.3,) if time % 60 < ONE_LOSS_SECONDS else (CLEAN,)],
        set(),
    ),
    "a meeting begins badly": (
        [changing(ENDED, (ONSET, (1.3,)), (ONSET + 20, (CLEAN,)))] * 25,
        set(),
    ),
    "a meeting ends": ([changing((CLEAN,), (ONSET, ENDED))] * 25, set()),
    "a meeting ends on a bad window": ([bad_for(ONE_LOSS_SECONDS, ENDED)] * 25, set()),
    "a bad call is given up": ([bad_for(120, ENDED)], set()),
    "a participant mutes after a bad window": ([bad_for(ONE_LOSS_SECONDS, (NO_MEDIA,))], set()),
    "a still picture is scored now and then": (
        [lambda time: (1.5,) if time % 60 < 15 else (STILL_PICTURE,)],
        set(),
    ),
    "cameras come on": ([changing(audio_alone, (ONSET, (3.0,)))] * 25, set()),
    "a picture moves and stands still": ([flipping(audio_alone, (3.0,), 200)], set()),
    "a slide looks poor to the CNN": ([changing((*audio_alone, 1.6))], set()),
    "a quiet night": ([], set()),
}


def scraped(streams, interval, meanwhile=lambda status, time: None):
    """promtool's input: what Prometheus would have stored of a daemon with these streams."""
    status, values = new_status(), defaultdict(dict)

    def scores(time):
        now = [(number, stream(time)) for number, stream in enumerate(streams)]
        return [score(number, time, *how) for number, how in now if how is not ENDED]

    # The fleet's past: for an hour, the first state feeds the histograms. Few streams need none.
    first, prelude = Bridge().update([], scores(0)).windows, 3600 if len(streams) >= 20 else 0
    for time in range(-prelude, END, 5):
        if time < 0:
            status.fleet.observe(first)
        else:
            publish(status, scores(time))
            meanwhile(status, time)
        if time % (interval if time >= 0 else 60) == 0:
            scrape = (prelude + time) // interval
            values[series("up")][scrape] = 1
            families = text_string_to_metric_families(metrics_text(status).decode())
            for sample in (sample for family in families for sample in family.samples):
                values[series(sample.name, **sample.labels)][scrape] = float(sample.value)

    def text(seen, scrape):
        vanished = scrape - 1 in seen and scrape * interval > prelude
        return str(seen.get(scrape, "stale" if vanished else "_"))

    scrapes = range((prelude + END) // interval)
    return {name: " ".join(text(seen, n) for n in scrapes) for name, seen in values.items()}


def series(name, **labels):
    pairs = (f'{key}="{value}"' for key, value in (TARGET | labels).items() if value)
    return f"{name}{{{','.join(pairs)}}}"


@pytest.fixture
def check(tmp_path):
    promtool = needs.program("promtool")

    def check(inputs, interval, fired, minutes=None, evaluation=15, **more):
        """Exactly these alerts fired, at any time."""
        minutes = minutes or len(inputs[series("up")].split()) * interval // 60 - 1
        ever = f'group by (alertname) (last_over_time(ALERTS{{alertstate="firing"}}[{minutes}m]))'
        expected = [{"labels": f'{{alertname="{name}"}}', "value": 1} for name in fired]
        test = {
            "interval": f"{interval}s",
            "input_series": [{"series": name, "values": text} for name, text in inputs.items()],
            "promql_expr_test": [
                {"expr": ever, "eval_time": f"{minutes}m", "exp_samples": expected}
            ],
        }
        file = {"rule_files": [str(RULES)], "evaluation_interval": f"{evaluation}s"}
        (tmp_path / "test.yml").write_text(json.dumps(file | {"tests": [test | more]}))
        output(promtool, "test", "rules", tmp_path / "test.yml")

    return check


@pytest.mark.parametrize("name", SCENARIOS)
def test_scenario(check, name):
    streams, fired = SCENARIOS[name]
    check(scraped(streams, 15), 15, fired)


@pytest.mark.parametrize("name", ["a gateway goes bad", "a meeting ends on a bad window"])
def test_slower_scrapes_give_the_same_alerts(check, name):
    streams, fired = SCENARIOS[name]
    check(scraped(streams, 30), 30, fired)


def test_an_alert_names_its_stream_and_cause_and_then_resolves(check):
    stream = stream_id(0)
    labels = {"stream": stream, "source": "capture", "direction": "uplink", "severity": "warning"}
    annotations = {
        "summary": f"MOS is 1.3 for uplink stream {stream} on gateway",
        "description": f"Main cause: video loss. `qoemon whois {stream}` on that gateway tells"
        " whose it is.",
        "runbook_url": "docs/alerts.md#qoemonstreammoslow",
    }
    alert = {"exp_labels": TARGET | labels, "exp_annotations": annotations}
    moments = [
        {"alertname": LOW, "eval_time": f"{ONSET + seconds}s", "exp_alerts": alerts}
        for seconds, alerts in ((135, []), (165, [alert]), (300, []))
    ]
    check(scraped([bad_for(240)], 15), 15, {LOW, DROPPED}, alert_rule_test=moments)


@pytest.mark.parametrize(
    ("reason", "seconds", "fired"),
    [
        ("ring_overflow", 600, {"QoemonDroppingInput"}),
        ("too_many_streams", 600, {"QoemonDroppingInput"}),
        ("ring_overflow", 30, set()),
        ("decoder_queue", 600, set()),
        ("too_many_connections", 600, set()),
    ],
)
def test_only_lasting_drops_of_real_calls_alert(check, reason, seconds, fired):
    def drop(status, time):
        status.counters.drops[reason] += 100 * (60 <= time < 60 + seconds)

    check(scraped([], 15, drop), 15, fired)


@pytest.mark.parametrize(
    ("inputs", "fired"),
    [
        ({series("up"): "1x5 0x20"}, {"QoemonDown"}),
        ({series("up"): "1x5 0x1 1x20"}, set()),
        ({series("up"): "1x30", series("up", job="other"): "0x30"}, set()),
        ({series("up", job="other"): "1x30"}, {"QoemonNotScraped"}),
        ({series("up"): "1x30", series("qoemon_source_up"): "1x5 0x20"}, {"QoemonSourceDown"}),
        ({series("up"): "1x30", series("qoemon_source_up"): "1x5 0 1x20"}, set()),
    ],
)
def test_qoemon_itself(check, inputs, fired):
    check(inputs, 60, fired, minutes=25)


WORKDAY, NOTHING = [0] * 8 + [60] * 10 + [0] * 6, [0] * 24
CUT_AT_NOON = WORKDAY[:12] + [0] * 12
UNBORN = ["_"] * 24


@pytest.mark.parametrize(
    ("gateways", "fired"),
    [
        pytest.param([(WORKDAY, CUT_AT_NOON)], {SILENT}, id="input stops at noon"),
        pytest.param([(WORKDAY, UNBORN), (UNBORN, CUT_AT_NOON)], {SILENT}, id="on a new pod"),
        pytest.param([(WORKDAY, WORKDAY)], set(), id="a quiet night"),
        pytest.param([(WORKDAY, NOTHING)], set(), id="a holiday"),
        pytest.param([(WORKDAY, [*WORKDAY[:22], 60, 0])], set(), id="a late meeting ends"),
        pytest.param([([200] * 24, [200] * 24), (WORKDAY, WORKDAY)], set(), id="one region sleeps"),
    ],
)
def test_silence_alerts_only_when_calls_are_due(check, gateways, fired):
    """Each gateway has its streams in each hour of one day, and of that day a week later."""
    inputs = {series("up"): "1x2304"}
    for number, (last_week, today) in enumerate(gateways):
        hours = last_week + UNBORN * 6 + today
        name = series("qoemon_streams", instance=f"gateway{number}", source="capture")
        inputs[name] = " ".join(f"{streams} " * 12 for streams in hours).strip()
    check(inputs, 300, fired, minutes=8 * 24 * 60 - 5, evaluation=300)
