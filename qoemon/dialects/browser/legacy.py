"""Older Chromium's statistics, put into the terms of W3C's webrtc-stats."""

import re
from typing import Any

_KINDS = {"A": "audio", "V": "video"}
_RTP_ID = re.compile(
    r"(?i:RTC(Remote)?(In|Out)boundRtp)([AV])[a-z]+Stream_(\d+)"  # until version 106
    r"|(?:(R)|(?=.T))([IO])(?:T.*?)?([AV])(\d+)"
    r"|ssrc_(\d+)_(?:recv|send)"
)
_OTHER_IDS = {
    "transport": re.compile(r"RTCTransport_.*|T\w*\d"),
    "candidate-pair": re.compile(r"RTCIceCandidatePair_.*|CP.*_.*"),
    "local-candidate": re.compile(r"RTCIceCandidate_.*"),
    "codec": re.compile(r"RTCCodec_.*|C[IO]T.*"),
    "track": re.compile(r"RTCMediaStreamTrack_.*|DEPRECATED_T.*"),
    "googCandidatePair": re.compile(r"Conn-.*"),
}
_RENAMED = {
    **dict.fromkeys(("googFrameWidthReceived", "googFrameWidthSent"), "frameWidth"),
    **dict.fromkeys(("googFrameHeightReceived", "googFrameHeightSent"), "frameHeight"),
    **dict.fromkeys(("googNacksReceived", "googNacksSent"), "nackCount"),
    **dict.fromkeys(("googPlisReceived", "googPlisSent"), "pliCount"),
    "googActiveConnection": "selected",
}
_IN_MILLISECONDS = {"googJitterReceived": "jitter", "googRtt": "roundTripTime"}
_DECODER_CALLS = {
    "totalSamplesReceived": ("googDecodingCTN",),
    "concealedSamples": ("googDecodingPLC", "googDecodingPLCCNG"),
    "silentConcealedSamples": ("googDecodingPLCCNG",),
}
_SAMPLES_A_CALL = 480
"""The audio decoder is called for 10 ms at a time."""

TYPES = ("ssrc", "googCandidatePair")
"""Of the reports that the callback form of `getStats()` gave."""
FIELDS = frozenset(
    (*_RENAMED, *_IN_MILLISECONDS, *sum(_DECODER_CALLS.values(), ()), "googCodecName")
)


def fields_in_id(report_id: str) -> dict[str, Any]:
    """The type, kind and SSRC that Chromium spells out in an id. Old dumps have no other."""
    if not (found := _RTP_ID.fullmatch(report_id)):
        types = ({"type": name} for name, ids in _OTHER_IDS.items() if ids.fullmatch(report_id))
        return next(types, {})
    if found[9]:
        return {"type": "ssrc", "ssrc": found[9]}
    remote, way, kind, ssrc = found.groups()[:4] if found[2] else found.groups()[4:8]
    name = f"{'remote-' if remote else ''}{'in' if way[0] == 'I' else 'out'}bound-rtp"
    return {"type": name, "kind": _KINDS[kind], "ssrc": ssrc}


def standard_reports(old: dict[str, Any]) -> list[dict[str, Any]]:
    """What one report of `TYPES` says. Its numbers may be written as text."""
    new = {_RENAMED.get(name, name): value for name, value in old.items()}
    new |= {name: float(old[it]) / 1000 for it, name in _IN_MILLISECONDS.items() if it in old}
    if old["type"] == "googCandidatePair":
        rtt = {"currentRoundTripTime": new["roundTripTime"]} if "googRtt" in old else {}
        return [new | rtt | {"type": "candidate-pair"}]
    if "googDecodingCTN" in old:
        for name, counts in _DECODER_CALLS.items():
            new[name] = _SAMPLES_A_CALL * sum(float(old.get(each, 0)) for each in counts)
    has_frames = any(name.startswith("frame") for name in new)
    kind = new["kind"] = old.get("mediaType") or ("video" if has_frames else "audio")
    new["codecId"], new["remoteId"] = f"{old.get('id')} codec", f"{old.get('id')} remote"
    stamp = {"timestamp": old.get("timestamp", 0)}
    codec = stamp | {"type": "codec", "id": new["codecId"]}
    codec["mimeType"] = f"{kind}/{old.get('googCodecName', '')}"
    if "packetsSent" not in old:
        return [new | {"type": "inbound-rtp"}, codec]
    # A sender's loss, jitter and round trip are what its receiver reported.
    reported = {it: new.pop(it) for it in ("packetsLost", "jitter", "roundTripTime") if it in new}
    remote = stamp | reported | {"type": "remote-inbound-rtp", "id": new["remoteId"]}
    return [new | {"type": "outbound-rtp"}, codec, remote]
