"""SIP's messages and addresses, as devices really write them."""

import random

import pytest

from qoemon.dialects.sip.people import subscriber
from qoemon.wire.rejected import Rejected
from qoemon.wire.sdp import parse_sdp
from qoemon.wire.sip import parse_sip, tag_of
from tests.sip.outcomes import run
from tests.sip.phones import Dialog, ann, in_order

INVITE = in_order(Dialog().invite())[1].payload


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text,
        lambda text: text.replace(b"Call-ID:", b"i :").replace(b"From:", b"f:"),
        lambda text: text.replace(b"Via:", b"v:").replace(b"CSeq: 1 ", b"CSEQ:1\r\n\t"),
        lambda text: text.replace(b"\r\nVia:", b"\r\nvia:", 1).replace(b"\r\nVia:", b" ,"),
        lambda text: text.replace(b"\r\n", b"\n"),
    ],
    ids=["plain", "compact", "folded", "one Via line", "bare line feeds"],
)
def test_each_spelling_of_a_message_reads_alike(change):
    message = parse_sip(change(INVITE))
    assert (message.method, message.status, message.target) == (
        b"INVITE",
        0,
        b"sip:1002@pbx.example",
    )
    assert (message.call_id, message.sequence, message.hops) == ("call-1", 1, 2)
    assert tag_of(message.headers[b"from"]) and not tag_of(message.headers[b"to"])
    assert [each.direction for each in parse_sdp(message.body.decode())] == ["sendrecv"]


def test_a_multipart_body_and_a_direction_for_the_whole_session():
    sdp = ann().sdp("ptime:30").replace("t=0 0", "t=0 0\r\na=sendonly") + "a=rtcp:4007 IN IP4 x\r\n"
    (audio,) = parse_sdp(f"--x\r\nContent-Type: application/sdp\r\n\r\n{sdp}\r\n--x--")
    assert (audio.direction, audio.port, audio.rtcp_port) == ("sendonly", 4000, 4007)


def test_messages_in_one_tcp_segment_are_all_read():
    first, ringing, busy = in_order(Dialog(proxy=None).invite().reply(1, 180).reply(1, 486))
    (found,) = run([first, ringing._replace(payload=ringing.payload + b"\r\n" + busy.payload)])
    assert found.facts["Ann (1001)"]["ended"] == "busy"


def test_a_message_cut_at_any_length_is_read_or_refused():
    refused = 0
    for size in range(len(INVITE)):
        try:
            assert "call-1".startswith(parse_sip(INVITE[:size]).call_id)
        except Rejected:
            refused += 1
    assert refused == len("INVITE s")


@pytest.mark.parametrize(
    ("header", "name", "numbers"),
    [
        (
            '"Reception" <sip:2001@PBX.example:5060>;tag=1',
            "Reception (2001)",
            "2001 2001@pbx.example",
        ),
        ("Front Desk<sips:desk:secret@h;transport=tls>", "Front Desk (desk)", "desk desk@h"),
        ("sip:1008@10.0.0.1;tag=a", "1008", "1008 1008@10.0.0.1"),
        ("<tel:+49-30-(123).456;ext=1>", "+4930123456", "+4930123456"),
        ("<sip:%2B4930;npdi@[2001:db8::1]:5060;user=phone>", "+4930", "+4930 +4930@[2001:db8::1]"),
        (r'"Ö, \"<b>\"" <sip:a@h>', 'Ö, "<b>" (a)', "a a@h"),
        ('"1001" <sip:1001@h>, <tel:+4930>', "1001", "1001 +4930 1001@h"),
        ('"Anonymous" <sip:anonymous@anonymous.invalid>', "anonymous", ""),
        ("<sip:trunk.example>", "trunk.example", ""),
        ("nonsense", "anonymous", ""),
    ],
)
def test_names_and_numbers(header, name, numbers):
    found = subscriber(b"", header.encode())
    assert (found.person.name, " ".join(found.numbers)) == (name, numbers)


def test_no_number_has_a_space_in_it():
    """Spaces are what history splits the numbers at."""
    rng, parts = random.Random(1), [*b'" < > sip: tel: @ %20 %ff ; , [ ] a'.split(), b" ", b"\xff"]
    found = [subscriber(b"", b"<sip:" + b"".join(rng.choices(parts, k=8))) for _ in range(2000)]
    numbers = [number for each in found for number in each.numbers]
    assert len(numbers) > 400 and " ".join(numbers).split() == numbers
