"""Settings as containers and their orchestrators really give them."""

import pytest

from qoemon.config import Settings, load_settings
from qoemon.errors import UserError

SECRETS = [key for key in Settings.model_fields if key.endswith(("_key", "_secret", "_token"))]


@pytest.mark.parametrize(
    "source", [{"capture": ["any"]}, {"hep": "127.0.0.1:9060"}, {"janus_events": "127.0.0.1:1"}]
)
def test_the_mirror_port_opens_beside_another_source_only_if_asked(source):
    assert load_settings(None, **source).rtp == []
    assert load_settings(None, rtp=["127.0.0.1:5004"], **source).rtp == [("127.0.0.1", 5004)]


@pytest.mark.parametrize("key", SECRETS)
@pytest.mark.parametrize("end", ["\n", "\r\n", " \n \n"])
def test_a_secrets_line_end_is_not_part_of_it(monkeypatch, key, end):
    secret = "a-long-s3cret-" * 3
    monkeypatch.setenv(f"QOEMON_{key.upper()}", secret + end)
    assert getattr(load_settings(None), key).get_secret_value() == secret


@pytest.mark.parametrize(
    "key", sorted(Settings.model_fields.keys() - {"rtp", "history", "client_stats_proxies"})
)
def test_an_empty_variable_is_not_fatal(monkeypatch, key):
    usual = load_settings(None)
    monkeypatch.setenv(f"QOEMON_{key.upper()}", "")
    assert load_settings(None) == usual


def test_an_empty_list_of_proxies_believes_none(monkeypatch):
    monkeypatch.setenv("QOEMON_CLIENT_STATS_PROXIES", "")
    assert load_settings(None).client_stats_proxies == []


def test_the_log_level_may_be_in_capitals(monkeypatch):
    monkeypatch.setenv("QOEMON_LOG_LEVEL", "DEBUG")
    assert load_settings(None).log_level == "debug"


def test_an_empty_variable_turns_a_listener_off_but_never_a_lock(monkeypatch, tmp_path):
    (file := tmp_path / "q.toml").write_text('hep = "0.0.0.0:9060"\nhep_key = "k"')
    monkeypatch.setenv("QOEMON_HEP_KEY", "")
    assert load_settings(file).hep_key.get_secret_value() == "k"
    with pytest.raises(UserError, match="QOEMON_HEP_KEY is empty"):
        load_settings(None, hep="0.0.0.0:9060")
    monkeypatch.setenv("QOEMON_HEP", "")
    assert load_settings(file).hep is None


def test_a_misspelt_variable_is_named_and_kubernetes_own_are_not(monkeypatch, caplog):
    for name, value in {
        "QOEMON_CAPTUER": "s3cret",
        "QOEMON_CONFIG": "",
        "QOEMON_PORT": "tcp://10.0.0.1:9977",
        "QOEMON_SERVICE_HOST": "10.0.0.1",
        "QOEMON_SERVICE_PORT_HTTP": "9977",
        "QOEMON_HEP_PORT_9060_UDP_ADDR": "10.0.0.2",
    }.items():
        monkeypatch.setenv(name, value)
    load_settings(None)
    assert caplog.messages == [
        "QOEMON_CAPTUER is ignored: no such setting; did you mean QOEMON_CAPTURE?"
    ]
