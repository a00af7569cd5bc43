"""A user's mistake gets one line that names the cause, a non-zero exit, and no traceback."""

import os
import socket

import pytest

from qoemon.address import Address
from qoemon.config import load_settings
from qoemon.errors import UserError
from qoemon.runtime import SHIPPED_MODELS
from tests.support.daemon import free_port, qoemon


def refusal(*arguments, **options):
    done = qoemon(*arguments, **options)
    assert (done.returncode, done.stdout) == (1, "")
    (line,) = done.stderr.splitlines()
    return line


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["analyze", __file__], "is not a pcap or pcapng capture"),
        (["analyze", "no\x1b[2Jsuch"], r"cannot read no\x1b[2Jsuch: No such file"),
        (["analyze", "."], "Is a directory"),
        (["analyze", __file__, "--gateway", "gw"], "--gateway: 'gw'"),
        (["analyze", __file__, "--payload-type", "96=divx"], "'divx' is not one of the codecs"),
        (["analyze", __file__, "--sdp", __file__], "has no m=audio or m=video section"),
        (["analyze", __file__, "--narx-model", __file__], "is not a usable ONNX file"),
        (["run", "--narx-model", SHIPPED_MODELS / "picture.onnx"], "has kind 'picture'"),
        (["run", "--picture-model", "absent.onnx"], "cannot read model absent.onnx"),
        (["run", "--listen", "9977"], "--listen: '9977' is not HOST:PORT"),
        (["run", "--config", "absent.toml"], "cannot read absent.toml"),
        (["whois", "abc", "--listen", "127.0.0.1:1"], "no qoemon with HTTP port 1"),
    ],
)
def test_mistakes(arguments, cause):
    assert cause in refusal(*arguments)


@pytest.mark.parametrize("taken", ["--listen", "--rtp", "--hep"])
def test_a_port_in_use(taken):
    addresses = {option: f"127.0.0.1:{free_port()}" for option in ("--listen", "--rtp", "--hep")}
    kind = socket.SOCK_DGRAM if taken == "--rtp" else socket.SOCK_STREAM
    with Address.parse(addresses[taken]).bind(kind, "the test"):
        line = refusal("run", *(f"{option}={address}" for option, address in addresses.items()))
    assert line.endswith(f"{addresses[taken]}: Address already in use")


def test_an_unknown_interface_lists_the_known():
    ports = [f"--{name}=127.0.0.1:{free_port()}" for name in ("listen", "rtp")]
    assert "nosuch0: the interfaces are lo" in refusal("run", "--capture=nosuch0", *ports)


def test_a_bad_variable_is_named():
    line = refusal("run", env=os.environ | {"QOEMON_MAX_STREAMS": "many"})
    assert line.startswith("qoemon: QOEMON_MAX_STREAMS: Input should be a valid integer")


def test_check_config(tmp_path):
    file = tmp_path / "qoemon.toml"
    file.write_text('listen = "0.0.0.0:9977"\n')
    assert qoemon("check-config", file).stdout == f"{file} is valid\n"
    file.write_text('narx_model = "absent.onnx"\n')
    assert f"{tmp_path}/absent.onnx" in refusal("check-config", file)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'Lissten = "a:1"', "Lissten: no such setting; did you mean listen?"),
        (b"[qoemon]\nlisten = 'a:1'", "qoemon: no such setting"),
        (b'rtp = ["a:1", "a:70000"]', "rtp: the port of 'a:70000' is not between 1 and 65535"),
        (b'hep = "::1:9060"', "hep: '::1:9060' is not HOST:PORT"),
        (b"picture_budget_cores = -1", "picture_budget_cores: Input should be greater than"),
        (b"picture_budget_cores = nan", "picture_budget_cores: Input should be"),
        (b"picture_budget_cores = 0,5", "is not valid TOML"),
        (b"hep_key = 12345678", "hep_key: Input should be a valid string"),
        (b'payload_types = ["h264"]', "payload_types: 'h264' is not a payload type"),
        (b'gateway_addresses = ["gw"]', "gateway_addresses: value is not a valid IPv4"),
        ('listen = "a:1"'.encode("utf-16"), "is not UTF-8 text"),
        (b"#" * 2_000_000, "is larger than"),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else "",
)
def test_the_key_at_fault_is_named(tmp_path, content, message):
    (tmp_path / "q.toml").write_bytes(content)
    with pytest.raises(UserError, match=r"q\.toml") as error:
        load_settings(tmp_path / "q.toml")
    assert message in str(error.value)
    assert "12345678" not in str(error.value)


def test_options_beat_the_environment_which_beats_the_file(tmp_path, monkeypatch):
    file = tmp_path / "q.toml"
    file.write_bytes(
        b'\xef\xbb\xbflisten = "a:1"\r\nmax_streams = 1\r\nrtp = "a:1"\r\nhep = "[::1]:1"\r\n'
    )
    monkeypatch.setenv("QOEMON_LISTEN", "b:2")
    monkeypatch.setenv("QOEMON_RTP", "b:2, b:3")
    monkeypatch.setenv("QOEMON_PORT", "tcp://10.0.0.1:9977")  # Kubernetes sets this for a Service
    settings = load_settings(file, listen="c:3")
    assert (settings.listen, settings.hep, settings.max_streams) == (("c", 3), ("::1", 1), 1)
    assert settings.rtp == [("b", 2), ("b", 3)]


def test_by_default_everything_binds_loopback():
    settings = load_settings(None)
    assert (settings.listen, settings.rtp) == (("127.0.0.1", 9977), [("127.0.0.1", 5004)])
    assert not (settings.hep or settings.capture or settings.show_identities)
