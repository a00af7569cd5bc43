"""When the daemon warns that input gives no score."""

from qoemon.counters import Counters
from qoemon.daemon.diagnostics import Diagnostics
from qoemon.export.board import Board
from qoemon.export.fleet import Fleet
from qoemon.export.status import Status
from qoemon.notices import Notices


def warned_after(*spells):
    """The first second with a notice. A spell is its seconds, and each second's input or reject."""
    status = Status(Board(10), Fleet(["hep"]), Counters(), Notices())
    diagnostics = Diagnostics(status)
    seconds = (what for count, what in spells for _ in range(count))
    for second, what in enumerate(seconds, 1):
        status.counters.inputs["hep"] += what is not None
        status.counters.rejects.update([what] if what not in (None, "input") else [])
        diagnostics.tick()
        if status.notices.current:
            return second
    return None


def test_a_call_may_ring_and_wait_for_its_reports_but_not_for_ever():
    assert warned_after((45, "input")) is None
    assert warned_after((90, "input")) == 60


def test_input_that_cannot_be_read_is_named_sooner():
    assert warned_after((30, "hep_malformed")) == 15


def test_a_new_call_does_not_inherit_the_wait_of_one_that_ended():
    assert warned_after((2, "input"), (20, None), (10, "rtcp_encrypted")) is None
