"""Every finding of an analysis, with its rule and its evidence, for people."""

from datetime import UTC, datetime

from qoemon.findings import RULES, Finding
from qoemon.people import Stream
from qoemon.text import printable
from qoemon.windows import Windows

_JOINED_SECONDS = 0.5


class Explanation:
    def __init__(self) -> None:
        self._streams: dict[str, tuple[Stream, list[Finding]]] = {}

    def add(self, windows: Windows) -> None:
        for stream, findings in zip(windows.streams, windows["findings"].tolist(), strict=True):
            for finding in findings or ():
                _extend(self._streams.setdefault(stream.id, (stream, []))[1], finding)

    def text(self) -> str:
        lines = []
        for stream, findings in self._streams.values():
            lines += [f"{stream.id}  {printable(_ends(stream))}", *map(_line, findings), ""]
        if not lines:
            return "No freeze, outage, concealment or pause was found."
        return "\n".join([*lines, "Times are UTC. `qoemon rules` says how each rule decides."])


def _extend(findings: list[Finding], new: Finding) -> None:
    """A finding that goes on from one window into the next is listed once."""
    for place in range(len(findings) - 1, max(len(findings) - len(RULES), -1), -1):
        old = findings[place]
        if (old.kind, old.rule) == (new.kind, new.rule) and new.start < old.end + _JOINED_SECONDS:
            findings[place] = old._replace(
                end=max(old.end, new.end), seconds=old.seconds + new.seconds
            )
            return
    findings.append(new)


def _ends(stream: Stream) -> str:
    sender = stream.sender.name if stream.sender else stream.identity.sender or "a sender"
    return f"{sender} to {stream.receiver.name if stream.receiver else 'the gateway'}"


def _line(it: Finding) -> str:
    start, end = (
        datetime.fromtimestamp(time, UTC).strftime("%H:%M:%S.%f")[:-5]
        for time in (it.start, it.end)
    )
    evidence = RULES[it.rule].sentence(it.seconds)
    return f"  {start} to {end}  {it.kind:<11}  {it.rule} ({it.basis}): {evidence}"
