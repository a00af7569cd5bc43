import subprocess
import sys

import pytest

from qoemon.config import load_settings
from qoemon.errors import UserError

EVENTS = {"janus_events": "127.0.0.1:9978"}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"janus_events": "0.0.0.0:9978"}, "--janus-events: anyone could post events there"),
        ({"janus_events": "[::]:9978"}, "set janus_events_secret"),
        ({"janus_events": "gateway.invalid:9978"}, "set janus_events_secret"),
        ({"janus_api": "http://127.0.0.1:8088/janus"}, "--janus-api: set janus_events too"),
        (EVENTS | {"janus_api": "http://192.0.2.1/janus"}, "set janus_forward"),
        (EVENTS | {"janus_forward": "0.0.0.0:9978"}, "must be one IP address"),
        ({"mediasoup": "0.0.0.0:9980"}, "--mediasoup: .* set mediasoup_secret too"),
        ({"janus_admin_api": "http://127.0.0.1:7088/admin"}, "set janus_events too"),
        ({"whep_token": "s3cret\nmore"}, "a token is one line of ASCII"),
        ({"whep": ["rtsp://me:s3cret@127.0.0.1/x"]}, "--whep: URL scheme should be"),
    ],
)
def test_an_unsafe_or_incomplete_setting_is_refused(settings, message):
    with pytest.raises(UserError, match=message) as refusal:
        load_settings(None, **settings)
    assert "s3cret" not in str(refusal.value)


def test_safe_settings_are_taken():
    for address in ("localhost:1", "[::1]:1", "127.0.0.2:1"):
        assert load_settings(None, janus_events=address, janus_api=f"http://{address}/").janus_api
    assert load_settings(None, janus_events="0.0.0.0:1", janus_events_secret="s").janus_events
    assert load_settings(None, whep_token="abc\n").whep_token.get_secret_value() == "abc"


@pytest.mark.parametrize("settings", [EVENTS, {"whep": "http://127.0.0.1:1/whep"}])
def test_aiortc_is_loaded_only_for_whep(settings):
    script = f"""if True:
        import sys
        from qoemon.config import load_settings
        from qoemon.daemon.service import Daemon
        Daemon(load_settings(None, **{settings}))
        print("aiortc" in sys.modules)"""
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed.strip() == str("whep" in settings)
