"""Says in words why input is not being scored, and how well the rules agree with browsers."""

from collections import Counter
from collections.abc import Mapping

# Worth saying even while other streams are scored.
_ALWAYS = {
    "hep_wrong_key": "HEP frames arrive with a key that is not hep_key, and are refused.",
    "janus_wrong_secret": "Janus events arrive with the wrong secret, and are refused.",
    "mediasoup_wrong_secret": "mediasoup's posts arrive with the wrong secret, and are refused.",
    "socket_overflow": "qoemon is dropping datagrams: add CPU, or raise net.core.rmem_max.",
    "ring_overflow": "qoemon is dropping captured packets: add CPU.",
    "overload": "qoemon is short of CPU, and leaves the newest calls unscored: give it more.",
    "too_many_streams": "There are more streams than max_streams, and the newest are not scored.",
}
_WHEN_NOTHING_IS_SCORED = {
    "rtcp_encrypted": "The RTCP is encrypted. Its RTP is needed too, or reports by HEP or Janus.",
    "rtcp_truncated": "RTCP packets are cut short by the capture's snap length.",
    "rtcp_malformed": "Some RTCP is malformed.",
    "rtp_unconfirmed": "There are too few packets of any one SSRC to make a track.",
    "not_rtp_or_rtcp": "Some datagrams are neither RTP nor RTCP.",
    "hep_malformed": "Some input is not whole HEP3.",
    "hep_bad_json": "HEP arrives, but its RTCP reports cannot be read.",
    "janus_bad_event": "Some of Janus's events are not in the form that it writes.",
    "mediasoup_bad_json": "Some posts are not those of this version's mediasoup module.",
    "client_bad_sample": "Some statistics are not in the form that browsers give.",
}
_TOO_LITTLE = "There are too few packets or reports: a score needs 1.5 s of RTP, or two reports."
OF_A_YOUNG_CALL = ("unscored", "too_little", "rtp_unconfirmed", "not_rtp_or_rtcp")
"""These hold for a healthy call too, while it rings, connects and waits for its first reports."""


def diagnose(
    faults: Mapping[str, int], got_input: bool, scored: int, unscored: Counter[str]
) -> dict[str, str]:
    """Sentences under fixed keys, from rejects and drops by reason, and windows by outcome."""
    found = {reason: text for reason, text in _ALWAYS.items() if faults.get(reason)}
    if got_input and not scored:
        causes = {r: text for r, text in _WHEN_NOTHING_IS_SCORED.items() if faults.get(r)}
        if unscored:
            causes["unscored"] = f"Streams have no score: {unscored.most_common(1)[0][0]}."
        found |= causes or ({} if found else {"too_little": _TOO_LITTLE})
    return found


def agreement(checks: Mapping[tuple[str, str], int]) -> str | None:
    """How well the rules agree with browsers, from the checks by rule and result."""
    if not (total := sum(checks.values())):
        return None
    agreed = sum(count for (_, result), count in checks.items() if result == "agreed")
    text = (
        f"Browsers' own statistics agreed with what qoemon's rules found in"
        f" {100 * agreed // total}% of {total:,} checks."
    )
    wrong = Counter({rule: n for (rule, result), n in checks.items() if result == "contradicted"})
    return text + "".join(
        f" They contradicted the rule {rule} most." for rule, _ in (+wrong).most_common(1)
    )
