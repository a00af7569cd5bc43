"""What to try about an incident. An option that is named belongs to the command in use."""

from collections.abc import Collection

from qoemon.history.incident import Incident, heaviest
from qoemon.history.moments import LONG_RTT_SECONDS
from qoemon.history.sentences import Names, culprit_name, part_at_fault
from qoemon.scoring.causes import FREEZES, OUTAGE

MEDIA_BLOCKED = (
    "Check for a firewall or NAT that blocks RTP, and for a wrong address in either side's SDP."
)
_DEVICE = "{0} could close other programs, turn off background effects or send a smaller picture."
_FAR = "{0} could turn off any VPN or proxy, or use a gateway that is nearer."
# For somebody with a browser, and for a SIP phone.
_DROPPED = (
    "Ask whether {0}'s Wi-Fi, mobile data or VPN dropped. If it happens again, try a cable or"
    " another network.",
    "Check {0}'s network, its firewall or NAT, and the address in its SDP.",
)
_CROWDED = (
    "{0} could use a cable or move nearer to the Wi-Fi, and stop any other {1}.",
    "Look for other {1} or a faulty cable on {0}'s network, and give calls priority there.",
)
_GATEWAY = "Look at the gateway's CPU and at its own network link for that time."
_CHOSEN = "Check the sender's camera, and the size, frame rate and codec that the application sets."
# What would settle an unknown blame: for the daemon, and for `qoemon analyze`.
_NAME_THE_GATEWAY = (
    "tell qoemon which end is the gateway, with the setting gateway_addresses",
    "run qoemon analyze again with --gateway and the gateway's IP address",
)
_CAPTURE = (
    "let qoemon see the packets at the gateway, with the setting capture",
    "give qoemon analyze a packet capture from the gateway as well",
)
ADD_BROWSERS = (
    "have the browsers post their statistics to qoemon, with the setting client_stats",
    "give qoemon analyze the browsers' statistics as well",
)
_PHONES = ("capture the call beside each phone, and give each file to qoemon analyze",) * 2
_SEE_PACKETS = {"capture", "file"}


def advice(
    incident: Incident, names: Names, sources: Collection[str], of_files: bool, by_sip: bool
) -> str:
    """`sources` are the ways in by which its streams were seen."""
    detail, cause = heaviest(incident.details), next(iter(incident.main_causes()), None)
    if incident.blame == "gateway":
        return _GATEWAY
    if not (part := part_at_fault(incident)):
        if by_sip and cause == OUTAGE:
            return MEDIA_BLOCKED
        missing = detail and _missing(detail, sources, by_sip)[of_files]
        return f"To find out whose it is, {missing}." if missing else _CHOSEN
    if part == "device":
        form = _DEVICE
    elif cause != OUTAGE and _is_far(incident):
        form = _FAR
    else:
        form = (_DROPPED if cause == OUTAGE else _CROWDED)[by_sip]
    text = form.format(
        culprit_name(incident, names), "uploads" if part == "uplink" else "downloads"
    )
    if detail == "all feeds":
        text += f" To rule out the gateway, {_CAPTURE[of_files]}."
    return text if incident.culprit in names else text[0].upper() + text[1:]


def _is_far(incident: Incident) -> bool:
    """A crowded link has a long round trip too, but then the picture also stalls."""
    return incident.rtt >= LONG_RTT_SECONDS and incident.longest(FREEZES) < 1


def _missing(detail: str, sources: Collection[str], by_sip: bool) -> tuple[str, ...]:
    if _SEE_PACKETS.isdisjoint(sources):
        # Without packets no address would help, as with reports by HEP.
        return ADD_BROWSERS if detail == "links look clean" and "janus" in sources else _CAPTURE
    if detail == "gateway unknown":
        return _NAME_THE_GATEWAY
    return _PHONES if by_sip else ADD_BROWSERS
