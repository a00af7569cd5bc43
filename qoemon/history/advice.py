"""What to try about an incident. An option that is named belongs to the command in use."""

from collections.abc import Collection

from qoemon.history.incident import Incident, heaviest
from qoemon.history.sentences import Names, culprit_name, part_at_fault
from qoemon.scoring import causes

_WIRED = "{0} could use a cable or move nearer to the Wi-Fi, and stop any other {1}."
_FOR_A_CAUSE = {
    causes.OUTAGE: (
        "Ask whether {0}'s Wi-Fi, mobile data or VPN dropped. If it happens again, try a cable or"
        " another network."
    ),
    causes.DELAY: "{0} could turn off any VPN or proxy, or use a gateway that is nearer.",
}
_FOR_A_PHONE = {
    _WIRED: "Look for other {1} or a faulty cable on {0}'s network, and give calls priority there.",
    _FOR_A_CAUSE[causes.OUTAGE]: "Check {0}'s network, and whether its firewall or NAT blocks RTP.",
}
_DEVICE = "{0} could close other programs, turn off background effects or send a smaller picture."
_GATEWAY = "Look at the gateway's CPU and at its own network link for that time."
_CHOSEN = (
    "Check which size, frame rate and codec the application asks for, and the sender's camera."
)
_UNKNOWN = {
    # What would settle it: for the daemon, and for `qoemon analyze`.
    "gateway": (
        "tell qoemon which end is the gateway, with the setting gateway_addresses",
        "run qoemon analyze again with --gateway and the gateway's IP address",
    ),
    "capture": (
        "let qoemon see the packets at the gateway, with the setting capture",
        "give qoemon analyze a packet capture from the gateway as well",
    ),
    "browsers": (
        "have both browsers post their statistics to qoemon, with the setting client_stats",
        "give qoemon analyze both browsers' statistics as well",
    ),
}
_SEE_PACKETS = {"capture", "file"}


def advice(
    incident: Incident, names: Names, sources: Collection[str], of_files: bool, by_sip: bool
) -> str:
    """`sources` are the ways in by which its streams were seen."""
    detail, name = heaviest(incident.details), culprit_name(incident, names)
    if (part := part_at_fault(incident)) == "device":
        text = _DEVICE.format(name)
    elif part:
        form = _FOR_A_CAUSE.get(next(iter(incident.main_causes()), ""), _WIRED)
        form = _FOR_A_PHONE.get(form, form) if by_sip else form
        text = form.format(name, "uploads" if part == "uplink" else "downloads")
    elif incident.blame == "gateway":
        return _GATEWAY
    elif not detail:
        return _CHOSEN
    else:
        return f"To find out whose it is, {_UNKNOWN[_missing(detail, sources)][of_files]}."
    text = text if incident.culprit in names else text[0].upper() + text[1:]
    if detail == "all feeds":
        text += f" To rule out the gateway, {_UNKNOWN['capture'][of_files]}."
    return text


def _missing(detail: str, sources: Collection[str]) -> str:
    if _SEE_PACKETS.isdisjoint(sources):
        # Reports, by HEP or from a mirror, carry no leg of their own, so no address would help.
        return "browsers" if detail == "links look clean" and "janus" in sources else "capture"
    return "gateway" if detail == "gateway unknown" else "browsers"
