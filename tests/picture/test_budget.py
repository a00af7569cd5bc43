"""Minutes of scheduling, with tracks whose costs are known."""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import pairwise

import pytest

from qoemon.pictures.budget import Budget, Grant

OPENING_SECONDS = 0.05
STEPS_PER_SECOND = 4


@dataclass
class Outcome:
    spent: list[float] = field(default_factory=list)
    scored_at: dict[int, list[float]] = field(default_factory=lambda: defaultdict(list))
    followed_seconds: dict[int, float] = field(default_factory=lambda: defaultdict(float))

    def longest_wait(self, track):
        end = len(self.spent) / STEPS_PER_SECOND
        return max(b - a for a, b in pairwise([0, *self.scored_at[track], end]))

    def busiest_half_minute(self):
        steps = 30 * STEPS_PER_SECOND
        return max(sum(self.spent[at : at + steps]) for at in range(len(self.spent))) / 30


def simulate(tracks, seconds=300, cores=0.5):
    """Each track is its cost in cores, its keyframe interval, and its first keyframe's time."""
    budget, outcome, followed = Budget(cores), Outcome(), set()
    for step in range(seconds * STEPS_PER_SECOND):
        now, spent = step / STEPS_PER_SECOND, 0.0
        for track in followed:
            spent += tracks[track][0] / STEPS_PER_SECOND
            budget.measured(track, tracks[track][0] / STEPS_PER_SECOND, now)
            outcome.followed_seconds[track] += 1 / STEPS_PER_SECOND
            outcome.scored_at[track].append(now)
        followed -= set(budget.advance(now))
        due = [t for t, (_, gap, first) in enumerate(tracks) if now >= first == now % gap]
        for track, grant in [(track, budget.offer(track)) for track in due]:
            if grant:
                spent += OPENING_SECONDS
                budget.opened(track, OPENING_SECONDS)
                outcome.scored_at[track].append(now)
                followed.add(track)
                if grant is Grant.KEYFRAME:
                    followed.remove(track)
                    budget.release(track)
        budget.charge(spent)
        outcome.spent.append(spent)
    return outcome


def test_tracks_that_fit_are_followed_throughout():
    outcome = simulate([(0.07, 2, 0)] * 5)
    assert all(outcome.followed_seconds[track] > 299 for track in range(5))


@pytest.mark.parametrize("interval", [1, 2, 10])
@pytest.mark.parametrize("in_step", [True, False])
def test_twenty_tracks_take_turns_within_the_budget(interval, in_step):
    outcome = simulate([(0.07, interval, 0 if in_step else n / 2 % interval) for n in range(20)])
    assert outcome.busiest_half_minute() <= 0.52  # Saved credit adds a little.
    assert 0.25 < sum(outcome.spent) / 300 <= 0.5
    assert all(outcome.followed_seconds[track] >= 15 for track in range(20))
    assert all(outcome.longest_wait(track) <= max(15, 2 * interval) for track in range(20))


def test_none_starves_when_hundreds_send_keyframes_at_once():
    outcome = simulate([(0.07, 2, 0)] * 400)
    assert sum(outcome.spent) / 300 <= 0.5
    assert all(outcome.longest_wait(track) < 150 for track in range(400))  # 105 s at best.


def test_track_with_one_keyframe_keeps_its_place():
    outcome = simulate([(0.09, 1000, 0)] + [(0.07, 2, 1)] * 20)
    assert outcome.followed_seconds[0] > 299


def test_track_above_the_whole_budget_gets_keyframes_and_ousts_nobody():
    outcome = simulate([(0.05, 1000, 0), (0.05, 2, 0), (0.9, 2, 1)])
    assert min(outcome.followed_seconds[0], outcome.followed_seconds[1]) > 299
    assert outcome.followed_seconds[2] < 10
    assert outcome.longest_wait(2) <= 6


def test_decoder_that_stays_behind_loses_its_tracks_one_by_one_but_the_last():
    budget = Budget(0.5)
    budget.advance(0)
    assert {budget.offer(track) for track in range(4)} == {Grant.FOLLOW}
    assert [budget.advance(now, behind=True) for now in range(1, 6)] == [[3], [2], [1], [], []]


def test_no_budget_means_no_work():
    assert sum(simulate([(0.01, 2, 0)], 20, cores=0).spent) == 0
