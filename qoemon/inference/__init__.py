"""Decides what the ledger's counts mean. Detectors take events, and book spans through `Spans`.

A hand-set number has its source beside it: an RFC, a file of libwebrtc or of a gateway, or real
recordings. A name such as `blackout-down` is a recording, in tests/lab/recordings or among the
shared ones. "The Janus calls" are the shared calls and rooms, from Chromium through Janus. The
other numbers only bound memory or time, or follow from arithmetic.
"""
