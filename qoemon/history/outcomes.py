"""In words, calls and joins that had no media both ways: refused, unanswered, silent or one-way."""

from typing import NamedTuple

from qoemon.history import facts
from qoemon.history.advice import MEDIA_BLOCKED
from qoemon.history.batch import Facts
from qoemon.history.call_summary import CallSummary
from qoemon.history.sentences import Names, clock, day, listed, series

_NO_FAULT = {
    "busy": "got a busy signal",
    "declined": "was declined",
    "cancelled": "was cancelled by the caller before an answer",
    "no answer": "rang and was not answered",
}
_FOR_A_STATUS = {
    404: "Check the number that was dialled, and that its phone is registered.",
    408: "Nothing replied, so check that the phone or trunk is registered and can be reached.",
    480: "Check that the phone that was called is registered and switched on.",
    484: "Check the number that was dialled, and the dial plan.",
    488: "Check that both ends have a codec and a kind of encryption in common.",
}
_FOR_A_CLASS = {
    4: "Check the caller's account, and whether it may call that number.",
    5: "Look at the log of the proxy or trunk that answered, for that time.",
}
_JOIN_BLOCKED = (
    "Check for a firewall or VPN that blocks UDP, and that a TURN server can be reached over TLS."
)
_BY_THE_PAGE = "reported by the page"
_ASK_THE_PAGE = "The application reported that itself, so look in its own log for the reason."
_SILENT = {
    facts.ONE_WAY: "was answered, but its media flowed only one way",
    facts.NO_MEDIA: "was answered, but no media flowed either way",
}


class Outcome(NamedTuple):
    headline: str = ""
    lines: tuple[tuple[str, str], ...] = ()


def outcome_lines(
    summary: CallSummary, names: Names, connections: dict[str, Facts], start: float, hurt: bool
) -> Outcome:
    """Empty for a call that everyone joined. `hurt` is whether it has incidents."""
    when, outcome = f"On {day(start)} at {clock(start)}", facts.outcome(summary)
    caller = next((key for key, own in connections.items() if "outcome" in own), None)
    if caller and summary.call_id and outcome != facts.CONNECTED:
        callees = [name for key, name in names.items() if key != caller]
        call = f"the call from {names[caller]}" + f" to {listed(callees)}" * bool(callees)
        what, to_try = _dialled(outcome, connections[caller])
        lines = ("what", f"{when}, {call} {what}"), *[("try", to_try)] * bool(to_try and not hurt)
        return Outcome(f"The call {what}", lines)
    if failed := {
        names[k]: str(own["failed"]) for k, own in connections.items() if own.get("failed")
    }:
        what = f"connection failed for {listed(failed)}"
        where = f"In the call on {day(start)}" if hurt or summary.scores.levels else when
        why = series(sorted(set(failed.values()))[:3])
        to_try = _ASK_THE_PAGE if why == _BY_THE_PAGE else _JOIN_BLOCKED
        return Outcome(f"A {what}.", (("what", f"{where}, a {what} ({why})."), ("try", to_try)))
    if caller and not summary.scores.levels:
        what = "was answered. It has no score, because qoemon saw none of its media."
        return Outcome(
            f"The call {what}", (("what", f"{when}, the call from {names[caller]} {what}"),)
        )
    return Outcome()


def _dialled(outcome: str, caller: Facts) -> tuple[str, str]:
    """What became of a SIP call, and what to try."""
    if outcome in _SILENT:
        return f"{_SILENT[outcome]}.", MEDIA_BLOCKED
    if not caller.get("failed"):
        return (
            f"{_NO_FAULT.get(str(caller.get('ended')), 'was not answered')}. That is no fault.",
            "",
        )
    status = int(caller.get("status_code", 0))
    to_try = _FOR_A_STATUS.get(status) or _FOR_A_CLASS.get(status // 100, _FOR_A_CLASS[5])
    return f"failed with {caller['failed']}.", to_try
