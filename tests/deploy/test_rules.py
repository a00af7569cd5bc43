"""`promtool test rules` on scenarios, whose series come from real blame and the real exporter."""

import json
import re
import subprocess
import sys
from collections import defaultdict

import pytest
from prometheus_client.parser import text_string_to_metric_families

from qoemon.counters import Counters
from qoemon.export.board import Board
from qoemon.export.fleet import Fleet
from qoemon.export.ids import CallIds, culprit_id
from qoemon.export.prometheus import Scrape
from qoemon.export.status import Status
from qoemon.inputs import Connection, Person
from qoemon.notices import Notices
from qoemon.windows import NO_MEDIA, STILL_PICTURE, TOO_FEW_PACKETS, Update
from tests.blame.gateway import CLEAN, DEAD, FROZEN, Gateway, unscored
from tests.deploy.base_image import output
from tests.support import needs

RULES = needs.ROOT / "deploy/prometheus/rules.yml"
TARGET = {"instance": "gateway", "job": "qoemon"}
ONSET, END = 420, 840
"""Seconds into a scenario. By the onset, every stream has a past too."""
ONE_LOSS_SECONDS = 20
"""One lost packet breaks the picture until a keyframe, and the NARX then climbs back."""
NAMES_IN_RULES = set(re.findall(r"qoemon_\w+", RULES.read_text()))

HURT, GATEWAY = "QoemonCallHurt", "QoemonGatewayFault"
LOW, DROPPED, PICTURE = "QoemonStreamMosLow", "QoemonStreamMosDropped", "QoemonPicturePoor"
SHARE, FLEET, SILENT = "QoemonPoorShareHigh", "QoemonFleetMosDropped", "QoemonInputSilent"
ENDED = None
AUDIO_ALONE = {"mos": 4.4, "model": "emodel"}
THIN = {"mos": 1.5, "cause": "low bit rate", "costs.low bit rate": 2.8}
"""Poor, though no link shows damage."""

MANY = "abcdefghijklmnopqrstuvwxy"
EACH = " ".join(MANY)
TALK = f"z>{MANY}"
ROOM = "a b c ab ac ba bc ca cb"


def changing(first, *later):
    """Some streams' columns, from the start and from each (time, columns) on."""
    return lambda time: [first, *(then for since, then in later if time >= since)][-1]


def bad_for(seconds, then=CLEAN, how=FROZEN):
    return changing(CLEAN, (ONSET, how), (ONSET + seconds, then))


def falling_to(mos, before=CLEAN, after=CLEAN):
    return changing(before, (ONSET, after | {"mos": mos}))


def each(period, seconds, how, otherwise=CLEAN):
    return lambda time: how if time % period < seconds else otherwise


def picture(frame_mos, picture_loss, rest=CLEAN):
    return changing(rest | {"frame_mos": frame_mos, "picture_loss": picture_loss})


def viewers(letters):
    return " ".join(f"z{letter}" for letter in letters)


# Name: (rooms, what happens to which streams, how many of each alert fire)
SCENARIOS = {
    "one sender's uplink": (["abc"], {"a ab ac": bad_for(300)}, {HURT: 1}),
    "a speaker's uplink": ([TALK], {f"z {viewers(MANY)}": bad_for(300)}, {HURT: 1}),
    "one viewer's downlink": (["abc"], {"ac bc": bad_for(300)}, {HURT: 1}),
    "a bad sender and a bad viewer": (["abc"], {"a ab ac bc": bad_for(300)}, {HURT: 2}),
    "the gateway fails its only call": (
        ["ab"],
        {"ab ba": bad_for(300)},
        {GATEWAY: 1, HURT: 1},
    ),
    "the gateway's network dies, and browsers give up": (
        ["abc"],
        {ROOM: bad_for(35, ENDED, DEAD)},
        {GATEWAY: 1},
    ),
    "the gateway hiccups": (["abc"], {ROOM: bad_for(ONE_LOSS_SECONDS, how=DEAD)}, {}),
    "many viewers go bad": (
        [TALK],
        {viewers(MANY[:10]): bad_for(300)},
        {HURT: 10, SHARE: 1, FLEET: 1},
    ),
    "two bad calls among many": (MANY, {"a b": bad_for(300)}, {HURT: 2}),
    "a call is poor from its start": ("a", {"a": changing(THIN)}, {LOW: 1}),
    "a poor call has unscored windows": (
        "a",
        {"a": each(90, 5, unscored(TOO_FEW_PACKETS), THIN)},
        {LOW: 1},
    ),
    "a call falls to fair": ("a", {"a": falling_to(3.0)}, {DROPPED: 1}),
    "an audio call falls": ("a", {"a": falling_to(3.0, AUDIO_ALONE, AUDIO_ALONE)}, {DROPPED: 1}),
    "all calls sag": (MANY, {EACH: falling_to(3.5)}, {FLEET: 1}),
    "the encoder is starved": ("a", {"a": picture(1.6, 2.0)}, {PICTURE: 1}),
    "loss spoils the picture": ("a", {"a": picture(1.6, 2.0, FROZEN)}, {HURT: 1}),
    "a dim camera": ("a", {"a": picture(1.6, 0.3)}, {}),
    "a slide looks poor to the CNN": ("a", {"a": picture(1.6, 2.0, AUDIO_ALONE)}, {}),
    "one lost packet in every call": (MANY, {EACH: bad_for(ONE_LOSS_SECONDS)}, {}),
    "a lost packet each minute": ("a", {"a": each(60, ONE_LOSS_SECONDS, FROZEN)}, {}),
    "a meeting begins badly": (
        MANY,
        {EACH: changing(ENDED, (ONSET, FROZEN), (ONSET + 20, CLEAN))},
        {},
    ),
    "a meeting ends on a bad window": (MANY, {EACH: bad_for(ONE_LOSS_SECONDS, ENDED)}, {}),
    "a bad call is given up": ("a", {"a": bad_for(120, ENDED)}, {}),
    "a mute after a bad window": ("a", {"a": bad_for(ONE_LOSS_SECONDS, unscored(NO_MEDIA))}, {}),
    "a still picture is scored now and then": (
        "a",
        {"a": each(60, 15, THIN, unscored(STILL_PICTURE))},
        {},
    ),
    "cameras come on": (MANY, {EACH: falling_to(3.0, AUDIO_ALONE)}, {}),
    "a picture moves and stands still": ("a", {"a": each(400, 200, AUDIO_ALONE, {"mos": 3.0})}, {}),
    "a quiet night": ([], {}, {}),
}


def scraped(rooms, happenings, interval=15, meanwhile=lambda status, time: None):
    """promtool's input: what Prometheus would have stored of a daemon with these streams."""
    counters, values = Counters(), defaultdict(dict)
    counters.start_at_zero(["capture"])
    status = Status(Board(500), Fleet(["capture"]), counters, Notices())

    def updates(gateway, time):
        return gateway.updates(*((names, how(time)) for names, how in happenings.items()))

    # The fleet's past: for an hour, the first state feeds the histograms. Few streams need none.
    gateway, first = Gateway(*rooms), list(updates(Gateway(*rooms), 0))
    prelude = 3600 if len(gateway.streams) >= 20 else 0
    for time in range(-prelude, END, 5):
        if time < 0:
            for update in first:
                status.fleet.observe(update.windows)
        else:
            for update in updates(gateway, time):
                status.apply(update)
            meanwhile(status, time)
        if time % (interval if time >= 0 else 120) == 0:
            scrape = (prelude + time) // interval
            values[series("up")][scrape] = 1
            lines = filter(is_read, Scrape(status).text().decode().splitlines())
            for family in text_string_to_metric_families("\n".join(lines)):
                for sample in family.samples:
                    values[series(sample.name, **sample.labels)][scrape] = float(sample.value)

    def text(seen, scrape):
        vanished = scrape - 1 in seen and scrape * interval > prelude
        return str(seen.get(scrape, "stale" if vanished else "_"))

    scrapes = range((prelude + END) // interval)
    return {name: " ".join(text(seen, n) for n in scrapes) for name, seen in values.items()}


def is_read(line):
    """By a rule. promtool is slow with many series."""
    name, _, rest = line.partition("{")
    return name.split()[0] in NAMES_IN_RULES and not ("impairment" in name and rest.endswith(" 0"))


def series(name, **labels):
    pairs = (f'{key}="{value}"' for key, value in (TARGET | labels).items() if value)
    return f"{name}{{{','.join(pairs)}}}"


@pytest.fixture
def check(tmp_path):
    promtool = needs.program("promtool")

    def check(inputs, interval, fired, minutes=None, evaluation=15, rules=RULES, **more):
        """Exactly these alerts fired, at any time."""
        minutes = minutes or len(inputs[series("up")].split()) * interval // 60 - 1
        ever = f'count by (alertname) (last_over_time(ALERTS{{alertstate="firing"}}[{minutes}m]))'
        expected = [{"labels": f'{{alertname="{name}"}}', "value": n} for name, n in fired.items()]
        test = {
            "interval": f"{interval}s",
            "input_series": [{"series": name, "values": text} for name, text in inputs.items()],
            "promql_expr_test": [
                {"expr": ever, "eval_time": f"{minutes}m", "exp_samples": expected}
            ],
        }
        file = {"rule_files": [str(rules)], "evaluation_interval": f"{evaluation}s"}
        (tmp_path / "test.yml").write_text(json.dumps(file | {"tests": [test | more]}))
        output(promtool, "test", "rules", tmp_path / "test.yml")

    return check


@pytest.mark.parametrize("name", SCENARIOS)
def test_scenario(check, name):
    rooms, happenings, fired = SCENARIOS[name]
    check(scraped(rooms, happenings), 15, fired)


@pytest.mark.parametrize("name", ["the gateway fails its only call", "the gateway hiccups"])
def test_slower_scrapes_give_the_same_alerts(check, name):
    rooms, happenings, fired = SCENARIOS[name]
    check(scraped(rooms, happenings, 30), 30, fired)


def test_an_alert_names_its_side_cause_and_call_and_then_resolves(check):
    uplink = Gateway("abc").streams["a"]
    call = CallIds().of(uplink.call, 0)
    labels = {"call": call, "blame": "sender", "culprit": culprit_id(uplink, call, "sender")}
    annotations = {
        "summary": "One sender's uplink or device brings MOS to 1.8 in a call on gateway",
        "description": "Main cause: freezes. The link shows who was hurt.",
        "link": f"http://gateway/#call={call}",
        "runbook_url": "docs/alerts.md#qoemoncallhurt",
    }
    labels |= {"instance": "gateway", "severity": "warning"}
    alert = {"exp_labels": labels, "exp_annotations": annotations}
    moments = [
        {"alertname": HURT, "eval_time": f"{ONSET + seconds}s", "exp_alerts": alerts}
        for seconds, alerts in ((135, []), (165, [alert]), (300, []))
    ]
    check(scraped(["abc"], {"a ab ac": bad_for(240)}), 15, {HURT: 1}, alert_rule_test=moments)


def generate(folder, text):
    (file := folder / "mine.toml").write_text(text)
    line = [sys.executable, "-m", "deploy.generate", file, "--out", folder]
    return subprocess.run(line, cwd=needs.ROOT, capture_output=True, text=True)


def test_a_file_sets_the_thresholds(check, tmp_path):
    assert generate(tmp_path, "gateway_poor_seconds = 10\npoor_mos = 3").returncode == 0
    rooms, happenings, _ = SCENARIOS["the gateway hiccups"]
    check(scraped(rooms, happenings), 15, {GATEWAY: 1}, rules=tmp_path / "prometheus/rules.yml")


@pytest.mark.parametrize(
    ("text", "said"),
    [("poor_share = 25", "poor_share: Input should be less"), ("x = 1", "x: no such")],
)
def test_a_bad_threshold_is_named(tmp_path, text, said):
    done = generate(tmp_path, text)
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 1)
    assert said in done.stderr


@pytest.mark.parametrize(
    ("reason", "seconds", "fired"),
    [
        ("ring_overflow", 600, {"QoemonDroppingInput": 1}),
        ("too_many_streams", 600, {"QoemonDroppingInput": 1}),
        ("ring_overflow", 30, {}),
        ("decoder_queue", 600, {}),
        ("too_many_connections", 600, {}),
    ],
)
def test_only_lasting_drops_of_real_calls_alert(check, reason, seconds, fired):
    def drop(status, time):
        status.counters.drops[reason] += 100 * (60 <= time < 60 + seconds)

    check(scraped([], {}, 15, drop), 15, fired)


@pytest.mark.parametrize(
    ("inputs", "fired"),
    [
        ({series("up"): "1x5 0x20"}, {"QoemonDown": 1}),
        ({series("up"): "1x5 0x1 1x20"}, {}),
        ({series("up"): "1x30", series("up", job="other"): "0x30"}, {}),
        ({series("up", job="other"): "1x30"}, {"QoemonNotScraped": 1}),
        ({series("up"): "1x30", series("qoemon_source_up"): "1x5 0x20"}, {"QoemonSourceDown": 1}),
        ({series("up"): "1x30", series("qoemon_source_up"): "1x5 0 1x20"}, {}),
        ({series("up"): "1x30", series("qoemon_history_up"): "1x5 0x20"}, {"QoemonHistoryDown": 1}),
    ],
)
def test_qoemon_itself(check, inputs, fired):
    check(inputs, 60, fired, minutes=25)


@pytest.mark.parametrize(
    ("facts", "every", "fired"),
    [
        ({"outcome": "failed", "failed": "ICE failed"}, 15, {"QoemonJoinsFailing": 1}),
        ({"outcome": "one way"}, 60, {"QoemonOneWayCalls": 1}),
        ({"outcome": "failed", "failed": "ICE failed"}, 120, {}),
        ({"outcome": "failed", "status_code": 486.0}, 5, {}),
    ],
)
def test_joins_alert_when_many_go_wrong(check, facts, every, fired):
    def join(status, time):
        outcomes = [{"outcome": "connected"}, *[facts] * (time % every == 0)]
        people = (Person(f"{time} {number}") for number in range(2))
        joins = (
            Connection(time, "capture", None, "a", *it)
            for it in zip(people, outcomes, strict=False)
        )
        status.apply(Update([], None, tuple(joins)))

    check(scraped([], {}, 15, join), 15, fired)


WORKDAY, NOTHING = [0] * 8 + [60] * 10 + [0] * 6, [0] * 24
CUT_AT_NOON = WORKDAY[:12] + [0] * 12
UNBORN = ["_"] * 24


@pytest.mark.parametrize(
    ("gateways", "fired"),
    [
        pytest.param([(WORKDAY, CUT_AT_NOON)], {SILENT: 1}, id="input stops at noon"),
        pytest.param([(WORKDAY, UNBORN), (UNBORN, CUT_AT_NOON)], {SILENT: 1}, id="on a new pod"),
        pytest.param([(WORKDAY, WORKDAY)], {}, id="a quiet night"),
        pytest.param([(WORKDAY, NOTHING)], {}, id="a holiday"),
        pytest.param([(WORKDAY, [*WORKDAY[:22], 60, 0])], {}, id="a late meeting ends"),
        pytest.param([([200] * 24, [200] * 24), (WORKDAY, WORKDAY)], {}, id="one region sleeps"),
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
