"""The words of the `blame` and `blame_detail` columns."""

from enum import IntEnum

BLAMES = ("sender", "receiver", "gateway", "unknown")
DETAILS = {
    "uplink": "The damage is there before the gateway, on the sender's uplink.",
    "cpu": "The sender's browser says that it is short of CPU.",
    "bandwidth": "The sender's browser says that it is short of bandwidth.",
    "downlink": "The gateway got this stream in better shape than the viewer did.",
    "all feeds": "All that this viewer gets is damaged, by its link or by the gateway.",
    "most uplinks": "Most people's uplinks are damaged at once.",
    "most viewers": "Most viewers of clean uplinks are hurt at once.",
    "uplink unseen": "The sender's uplink is not seen.",
    "gateway unknown": "It is not known which end is the gateway.",
    "links look clean": "Neither link shows the damage.",
    "may be relayed": "The gateway reports this loss, and may only be passing on a viewer's.",
    "most browsers": "Most people's browsers report damage at once, so it may be the gateway.",
}
"""Why that side is blamed, or why it is `unknown`."""


class Fault(IntEnum):
    """In the order of `DETAILS`."""

    NONE = 0
    UPLINK = 1
    CPU = 2
    BANDWIDTH = 3
    DOWNLINK = 4
    ALL_FEEDS = 5
    MOST_UPLINKS = 6
    MOST_VIEWERS = 7
    UPLINK_UNSEEN = 8
    GATEWAY_UNKNOWN = 9
    LINKS_LOOK_CLEAN = 10
    MAY_BE_RELAYED = 11
    MOST_BROWSERS = 12


DETAIL_OF_FAULT = [None, *DETAILS]
BLAME_OF_FAULT = [None, *["sender"] * 3, *["receiver"] * 2, *["gateway"] * 2, *["unknown"] * 5]
