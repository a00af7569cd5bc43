"""Decides what the ledger's counts mean. Detectors take events, and book spans through `Spans`.

A hand-set number has its source beside it. "Janus calls" are real calls from Chromium through
Janus, as `make lab` records them; a name such as `blackout-down` is a recording, in
tests/lab/recordings or among the shared ones.
"""
