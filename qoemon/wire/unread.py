"""Traffic that a capture sees and cannot read: each reason's label, and what it is in words."""

UNREAD = {
    "unknown_link": "have a link type that is not supported",
    "turn_over_tls": "are TURN over TLS or DTLS, which hides RTP's headers",
    "media_like_tls": "are TLS that is paced like a call, as TURN on port 443 is",
    "encrypted_tunnel": "are in an IPsec or WireGuard tunnel",
    "nested_too_deep": "are in too many tunnels",
    "tcp_truncated": "are media over TCP that the snap length cut short",
    "too_much_tcp": "are in TCP connections that there was no room to follow",
}


def unread_sentence(reason: str, packets: int, size: int) -> str:
    amount = f"{size / 1e6:.1f} MB" if size >= 100_000 else f"{size / 1e3:.1f} kB"
    return f"{packets} packets ({amount}) cannot be read: they {UNREAD[reason]}"
