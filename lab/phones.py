"""Real Kamailio and rtpengine on a switch, and baresip phones that call through them.

    with exchange() as pbx:
        caller, callee = pbx.phone("1001"), pbx.phone("1002")
        caller.dial(callee)
        pbx.switch.set(**{"1002_down": Trouble(loss=0.1)})

Both programs send HEP to HEP_PORT of the gateway's address.
"""

import contextlib
import json
import re
import socket
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from lab.media import write_speech
from lab.netns import INTERFACE, Host, Program
from lab.switch import Switch, switched

SIP_PORT, HEP_PORT = 5060, 9060
_CONTROL_PORT = 4444
_LONGEST_CALL_SECONDS = 180
"""baresip hangs up when its speech ends."""
_CODECS = {
    "PCMU": "PCMU/8000/1",
    "PCMA": "PCMA/8000/1",
    "G722": "G722/16000/1",
    "opus": "opus/48000/2",
}
_FLAGS = "replace-origin replace-session-connection ICE=remove"
_PHONE = f"""
module_path /usr/lib/baresip/modules
net_interface {INTERFACE}
audio_player aubridge,speaker
audio_alert aubridge,bell
ausrc_srate 16000
ausrc_channels 1
opus_bitrate 28000
opus_complexity 3
opus_inbandfec yes
ctrl_tcp_listen 127.0.0.1:{_CONTROL_PORT}
module g711.so
module g722.so
module opus.so
module aufile.so
module aubridge.so
module account.so
module menu.so
module ctrl_tcp.so
"""


@dataclass
class Phone:
    host: Host
    uri: str
    program: Program

    def run(self, command: str, parameters: str = "") -> None:
        """One of baresip's commands, such as `hold`, `resume`, `mute` or `hangup`."""
        order = json.dumps({"command": command, "params": parameters})
        with self.host.entered():
            control = socket.create_connection(("127.0.0.1", _CONTROL_PORT), 10)
        with control:
            control.sendall(f"{len(order)}:{order},".encode())
            control.recv(4096)

    def dial(self, callee: "Phone") -> None:
        """Returns once the callee has answered, which it does by itself."""
        before = self.program.log.count("Call established")
        self.run("dial", callee.uri)
        self.program.wait_until(lambda: self.program.log.count("Call established") > before, 30)


@dataclass
class Hep:
    """Lines for each program's configuration, in place of the lab's own for HEP."""

    kamailio: str
    rtpengine: str


class Exchange:
    def __init__(
        self, cleanup: contextlib.ExitStack, transcode_to: str | None, hep: Hep | None
    ) -> None:
        self._cleanup = cleanup
        self._folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        self.switch: Switch = cleanup.enter_context(switched())
        self.gateway = host = self.switch.host("gateway")
        collector = f"{host.address}:{HEP_PORT}"
        homer = hep.rtpengine if hep else f"homer = {collector}\nhomer-protocol = udp\n"
        (settings := self._folder / "rtpengine.conf").write_text("[rtpengine]\n" + homer)
        relaying = f"""rtpengine --config-file={settings} --table=-1 --interface={host.address}
            --listen-ng=127.0.0.1:2223 --num-threads=1 --foreground --log-stderr"""
        relay = cleanup.enter_context(host.started(*relaying.split()))
        relay.wait_until(lambda: "Startup complete" in relay.log)
        offer = f"{_FLAGS} codec-transcode={transcode_to}" if transcode_to else _FLAGS
        defined = {"COLLECTOR": f"sip:{collector}", "OFFER": offer, "ANSWER": _FLAGS}
        options = [word for name, text in defined.items() for word in ("-A", f'{name}="{text}"')]
        options += ["-l", f"udp:{host.address}:{SIP_PORT}", "-Y", str(self._folder)]
        text = Path(__file__).with_name("kamailio.cfg").read_text()
        if hep:
            text = re.sub(r".*siptrace.*\n", "", text)
            text = text.replace("request_route {", hep.kamailio + "request_route {")
        (configuration := self._folder / "kamailio.cfg").write_text(text)
        proxy = cleanup.enter_context(
            host.started("kamailio", "-DD", "-f", configuration, *options)
        )
        proxy.wait_until(lambda: f":{SIP_PORT}" in host.run("ss", "-uln"))

    def phone(self, number: str, codec: str = "PCMU") -> Phone:
        """A registered phone with one codec: `PCMU`, `PCMA`, `G722` or `opus`."""
        host, uri = self.switch.host(number), f"sip:{number}@{self.gateway.address}"
        (folder := self._folder / number).mkdir()
        write_speech(number, folder / "speech.wav", _LONGEST_CALL_SECONDS)
        own = f"sip_listen {host.address}:{SIP_PORT}\naudio_source aufile,{folder}/speech.wav"
        (folder / "config").write_text(own + _PHONE)
        (folder / "accounts").write_text(f"<{uri}>;answermode=auto;audio_codecs={_CODECS[codec]}\n")
        program = self._cleanup.enter_context(host.started("baresip", "-4", "-f", folder))
        program.wait_until(lambda: "200 OK" in program.log)
        return Phone(host, uri, program)


@contextlib.contextmanager
def exchange(transcode_to: str | None = None, hep: Hep | None = None) -> Iterator[Exchange]:
    """With `transcode_to`, rtpengine offers callees that codec as well as the caller's own."""
    with contextlib.ExitStack() as cleanup:
        yield Exchange(cleanup, transcode_to, hep)
