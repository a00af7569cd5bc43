"""Files of statistics and events, as people and their tools save them."""

import gzip
import json
from pathlib import Path

import pytest

from qoemon.counters import Counters
from qoemon.errors import UserError
from qoemon.readings import Reading
from qoemon.simulate import Meeting, Person, Room, Trouble, client_statistics, janus_events
from qoemon.sources.input_file import InputFile
from qoemon.sources.logs import Logs, is_log
from tests.dialects.told import Told

HERE = Path(__file__).parent
MEETING = Meeting(Room([Person("Ann", downlink=[Trouble(4, 7, loss_ratio=1)]), Person("Ben")], 12))
SAMPLES, EVENTS = client_statistics(MEETING), janus_events(MEETING)


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / "saved"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        file = InputFile(str(path))
        assert is_log(file.head)
        logs = Logs([file], Counters(), 100)
        told = Told(each for post in logs for each in logs.inputs(post, post.time))
        told.warnings = logs.warnings
        return told

    return read


def lines(items, end="\n", **options):
    return "".join(json.dumps(each, **options) + end for each in items)


def figures(told):
    """Each track's number of readings, and its last."""
    return {
        each.ssrc: (len(rows), pytest.approx([*rows[-1].values()], nan_ok=True, rel=1e-9))
        for each in told.tracks.values()
        if (rows := told.rows[each.track])
    }


def same(one, other):
    left, right = figures(one), figures(other)
    return len(left) == 8 and left == {k: (n, it.expected) for k, (n, it) in right.items()}


SAVED = {
    "with a byte order mark and CRLF": lambda items: "\ufeff" + lines(items, "\r\n\r\n"),
    "as UTF-16": lambda items: lines(items).encode("utf-16"),
    "gzipped": lambda items: gzip.compress(lines(items).encode(), 1),
    "indented": lambda items: lines(items, indent=3),
    "indented, back to back": lambda items: lines([[each] for each in items], "", indent=3),
    "as one array": json.dumps,
    "as one indented array": lambda items: json.dumps(items, indent=1),
    "as an array of posts": lambda items: json.dumps([[each] for each in items], indent=2),
    "an array's item a line": lambda items: "[\n" + ",\n".join(map(json.dumps, items)) + "\n]",
    "joined in the wrong order": lambda items: lines(items[20:]) + "\ufeff" + lines(items[:20]),
}


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
@pytest.mark.parametrize("items", [SAMPLES, EVENTS], ids=["statistics", "events"])
def test_every_way_to_save_reads_alike(read, items, save):
    told = read(save(items))
    assert same(told, read(lines(items)))
    assert told.warnings == []


@pytest.mark.parametrize("body", [lambda it: it, lambda it: [it], json.dumps])
def test_events_with_their_time_of_arrival(read, body):
    posts = [{"time": each["timestamp"] / 1e6, "body": body(each)} for each in EVENTS]
    assert same(read(lines(posts)), read(lines(EVENTS)))


def test_a_bad_line_costs_only_itself_and_is_named(read):
    told = read(lines(SAMPLES[:5]) + "Segmentation fault\n" + lines(SAMPLES[5:]) + '{"time": 18')
    assert same(told, read(lines(SAMPLES)))
    (warning,) = told.warnings
    assert warning.endswith("cannot be read at line 6, which was passed over, and so were 1 more")


def test_other_json_is_refused(read):
    with pytest.raises(UserError, match="neither a gateway's events nor statistics"):
        read('{"name": "qoemon"}\n')


def test_chromiums_two_dumps_of_one_call_agree(read):
    dumps = [
        read((HERE / f"chromium_{each}.gz").read_bytes()) for each in ("internals", "rtcstats")
    ]
    for told in dumps:
        assert {each.codec for each in told.tracks.values()} == {"opus", "vp8"}
        assert len(told.streams) == 2
        frames = told.column(Reading.FRAMES, direction="downlink", kind="video")
        assert (len(frames), frames[-1]) == (16, 318)
        assert told.column(Reading.CPU_LIMITED_SECONDS, direction="uplink", kind="video")[-1] == 0


def test_a_dump_that_was_copied_out_of_a_ticket(read):
    dump = gzip.decompress((HERE / "chromium_internals.gz").read_bytes())
    assert len(read(b"It froze twice:\n```json\n" + dump + b"\n```\n").streams) == 2


def changes_of(samples):
    """Each sample, with the fields that differ from the last of its connection."""
    before = {}
    for sample in samples:
        name = f"{sample['participant']} {sample['connection']}"
        old, before[name] = before.get(name, {}), {each["id"]: each for each in sample["stats"]}
        changes = {
            key: {k: v for k, v in report.items() if k != "id" and old.get(key, {}).get(k) != v}
            for key, report in before[name].items()
        }
        yield name, 1000 * sample["time"], changes


def test_jitsis_rtcstats(read):
    dump = [["connectionInfo", None, "{}", 1], ["identity", None, {"displayName": "Ann"}, 2]]
    for number, (name, time, changes) in enumerate(changes_of(SAMPLES)):
        reports = {key: each | {"timestamp": 0} for key, each in changes.items()}
        dump.append(["getstats", name, reports | {"timestamp": time}, time, number])
    told = read(lines(dump))
    assert same(told, read(lines(SAMPLES)))
    assert len(told.find(receiver="Ann")) == 4


def test_compressed_rtcstats(read):
    numbers = {
        "ssrc": 10,
        "kind": 11,
        "packetsReceived": 14,
        "framesDecoded": 20,
        "freezeCount": 32,
    }
    types, dump, last = {"inbound-rtp": 1, "outbound-rtp": 2, "candidate-pair": 6}, [{}], 0
    for name, time, changes in changes_of(SAMPLES):
        reports = {
            key: {
                numbers.get(k, k): types.get(v, v) if k == "type" else v
                for k, v in each.items()
                if k != "timestamp"
            }
            for key, each in changes.items()
            if len(each) > 1
        }
        dump.append(["g", name, reports | {"t": time}, time - last])
        last = time
    assert same(read("RTCStatsDump\n" + lines(dump)), read(lines(SAMPLES)))
