"""Files of statistics and events, as people and their tools save them."""

import gzip
import json
from datetime import UTC, datetime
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
    """Each track's number of readings, and its last. Each format has its own ids of pairs."""
    return {
        each.ssrc: (
            len(rows),
            pytest.approx(rows[-1] | {Reading.PAIR_ID: 0}, nan_ok=True, rel=1e-9),
        )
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


def internals(polls, name=lambda report: report["id"], log=(), **series):
    """A dump of one connection. With no `statsType` in `series`, it is in the old format."""
    stats = {}
    for sample in polls:
        when = datetime.fromtimestamp(sample["time"], UTC).isoformat()[:-6] + "Z"
        names = {each["id"]: name(each) for each in sample["stats"]}
        for report in sample["stats"]:
            typed = {"statsType": report["type"]} if series.get("typed") else {}
            for field, value in report.items():
                if field not in ("id", "type", "timestamp", *series.get("without", ())):
                    first = {"startTime": when, "values": [], **typed}
                    each = stats.setdefault(f"{name(report)}-{field}", first)
                    each["values"].append(names.get(value) if field.endswith("Id") else value)
                    each["endTime"] = when
    connection = {"stats": stats, "updateLog": list(log)}
    return json.dumps({"getUserMedia": [], "PeerConnections": {"1-1": connection}})


def long_id(report):
    kind = report.get("kind", "").title()
    prefixes = {
        "inbound-rtp": f"RTCInboundRTP{kind}Stream",
        "remote-outbound-rtp": f"RTCRemoteOutboundRTP{kind}Stream",
        "outbound-rtp": f"RTCOutboundRTP{kind}Stream",
        "remote-inbound-rtp": f"RTCRemoteInboundRtp{kind}Stream",
        "candidate-pair": "RTCIceCandidatePair",
        "local-candidate": "RTCIceCandidate",
    }
    prefix = prefixes.get(report["type"], f"RTC{report['type'].title()}")
    return f"{prefix}_{report.get('ssrc', report['id'])}"


def short_id(report):
    if "ssrc" not in report:
        return {"candidate-pair": "CPa_b", "transport": "T01"}.get(
            report["type"], "CIT01_" + report["id"]
        )
    letters = {"inbound-rtp": "IT01", "outbound-rtp": "OT01", "remote-inbound-rtp": "RI"}
    return f"{letters.get(report['type'], 'RO')}{report['kind'][0].upper()}{report['ssrc']}"


def polls_of(way):
    found = [each for each in SAMPLES if each["participant"] == "Ann"]
    return [each for each in found if any(it["type"] == way for it in each["stats"])]


@pytest.mark.parametrize("way", ["inbound-rtp", "outbound-rtp"])
@pytest.mark.parametrize("name", [long_id, short_id])
def test_an_old_internals_dump_has_types_kinds_and_ssrcs_only_in_its_ids(read, way, name):
    old = figures(read(internals(polls_of(way), name, without=("kind", "ssrc"))))
    new = figures(read(internals(polls_of(way), typed=True)))
    assert len(old) == 2 and old == {k: (n, it.expected) for k, (n, it) in new.items()}


def sdp(*directions):
    sections = (
        f"m={kind} 9 UDP/TLS/RTP/SAVPF 96\r\na=mid:{mid}\r\na={direction}\r\n"
        if direction
        else "m=\r\n"
        for mid, (kind, direction) in enumerate(zip(("audio", "video"), directions, strict=True))
    )
    return "v=0\r\n" + "".join(sections)


@pytest.mark.parametrize("saved_by", ["internals", "jitsi", "rtcstats 5"])
def test_tracks_are_muted_while_a_description_has_them_off(read, saved_by):
    polls = polls_of("inbound-rtp")
    at = [1000 * each["time"] - 500 for each in polls]
    unchanged = "" if saved_by == "rtcstats 5" else "sendonly"
    log = [
        ("setRemoteDescription", sdp("sendonly", "sendonly"), at[0]),
        ("setLocalDescription", sdp("inactive", "recvonly"), at[2]),
        ("setRemoteDescription", sdp(unchanged, "recvonly"), at[4]),
        ("setLocalDescription", sdp("recvonly", "recvonly"), at[6]),
    ]
    entries = [[method, "PC", {"sdp": text}, time] for method, text, time in log]
    entries += [["getstats", "PC", changes, time] for _, time, changes in changes_of(polls)]
    entries.sort(key=lambda entry: entry[3])
    if saved_by == "internals":
        log = [
            {"type": m, "value": json.dumps({"sdp": text}), "timestamp": t} for m, text, t in log
        ]
        dump = internals(polls, log=log, typed=True)
    elif saved_by == "jitsi":
        dump = lines(entries)
    else:
        times = [0, *(entry[3] for entry in entries)]
        dump = "RTCStatsDump\n" + lines([*it[:3], it[3] - times[n]] for n, it in enumerate(entries))
    told = read(dump)
    muted = {kind: told.column(Reading.MUTED, kind=kind) == 1 for kind in ("audio", "video")}
    assert muted["audio"].nonzero()[0].tolist() == [2, 3, 4, 5, 6]
    assert muted["video"].nonzero()[0].tolist() == [*range(4, len(polls))]


def test_jitsis_identity_comes_in_parts(read):
    parts = [{"confName": "daily"}, {"displayName": "Ann", "endpointId": "a1"}, {"confName": ""}]
    dump = [["connectionInfo", None, json.dumps({"userAgent": "(Windows) Firefox/150"}), 1]]
    dump += [["identity", None, each, 2] for each in parts]
    dump += [["getstats", "PC", it, time] for _, time, it in changes_of(polls_of("inbound-rtp"))]
    told = read(lines(dump))
    assert {(each.room, each.receiver) for each in told.tracks.values()} == {
        ("daily", ("a1", "Ann"))
    }
    assert told.facts["Ann"].items() >= {"id": "a1", "browser": "Firefox 150"}.items()


def test_chromiums_goog_statistics_are_read(read):
    def reports(n):
        heard = {"packetsReceived": 50 * n, "packetsLost": n, "googJitterReceived": 8}
        heard |= {"googDecodingCTN": 100 * n, "googDecodingPLC": 2 * n, "googCodecName": "opus"}
        sent = {"packetsSent": 90 * n, "packetsLost": 3 * n, "framesEncoded": 30 * n, "googRtt": 70}
        sent |= {"googFrameWidthSent": 640, "googCodecName": "VP8"}
        return {
            key: {k: str(v) for k, v in (fields | {"type": "ssrc", "ssrc": key[5]}).items()}
            for key, fields in (("ssrc_1_recv", heard), ("ssrc_2_send", sent))
        }

    told = read(lines(["getstats", "PC", reports(n), 1.8e12 + 1000 * n] for n in range(1, 6)))
    assert {(it.ssrc, it.direction, it.codec) for it in told.tracks.values()} == {
        (1, "downlink", "opus"),
        (2, "uplink", "vp8"),
    }
    heard, sent = (told.rows[told.find(ssrc=ssrc)[0].track][-1] for ssrc in (1, 2))
    assert (heard[Reading.SAMPLES], heard[Reading.JITTER_SECONDS]) == (5 * 48_000, 0.008)
    assert heard[Reading.CONCEALED_SAMPLES] == 5 * 960
    assert (sent[Reading.LOST], sent[Reading.RTT_SECONDS], sent[Reading.WIDTH]) == (15, 0.07, 640)


def test_a_file_of_posts_gives_the_same_facts_as_the_listener(read):
    who = {"room": "daily", "participant": "Cy", "id": 7, "tags": {"tenant": "acme"}}
    who |= {"address": "192.0.2.1", "userAgent": "(Android) Chrome/140"}
    told = read(
        lines([who | {"time": 1.8e9, "state": "failed"}, who | {"time": 1.8e9, "rating": 1}])
    )
    assert told.facts["Cy"] == {
        **{"id": "7", "tag.tenant": "acme", "address": "192.0.2.1", "rating": 1},
        **{
            "browser": "Chromium 140",
            "os": "Android",
            "outcome": "failed",
            "failed": "reported by the page",
        },
    }
