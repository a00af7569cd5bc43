"""Minutes of scheduling, with tracks whose costs are known."""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import pairwise

import pytest

from qoemon.pictures.budget import Budget, Claim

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
    budget, outcome, claims = Budget(cores), Outcome(), [Claim() for _ in tracks]
    for step in range(seconds * STEPS_PER_SECOND):
        now, spent = step / STEPS_PER_SECOND, 0.0
        for track in map(claims.index, budget.followed):
            spent += tracks[track][0] / STEPS_PER_SECOND
            claims[track].measure(tracks[track][0] / STEPS_PER_SECOND, now)
            outcome.followed_seconds[track] += 1 / STEPS_PER_SECOND
            outcome.scored_at[track].append(now)
        budget.advance(now)
        due = [t for t, (_, gap, first) in enumerate(tracks) if now >= first == now % gap]
        for track in [track for track in due if budget.offer(claims[track])]:
            spent += OPENING_SECONDS
            budget.opened(claims[track], OPENING_SECONDS)
            outcome.scored_at[track].append(now)
        budget.credit -= spent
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
    assert all(outcome.longest_wait(track) < 120 for track in range(400))  # 105 s at best.


@pytest.mark.parametrize("interval", [45, 1000])
def test_track_whose_keyframes_are_rare_keeps_its_place(interval):
    outcome = simulate([(0.09, interval, 0)] + [(0.07, 2, 1)] * 20)
    assert outcome.followed_seconds[0] > 299


def test_frequent_keyframes_do_not_crowd_out_rare_ones():
    outcome = simulate([(0.07, 1, 0)] * 50 + [(0.07, 10, n / 2) for n in range(20)])
    assert all(outcome.longest_wait(track) <= 40 for track in range(70))  # 18 s at best.


def test_track_above_the_whole_budget_gets_keyframes_and_ousts_nobody():
    outcome = simulate([(0.05, 1000, 0), (0.05, 2, 0), (0.9, 2, 1)])
    assert min(outcome.followed_seconds[0], outcome.followed_seconds[1]) > 299
    assert outcome.followed_seconds[2] < 10
    assert outcome.longest_wait(2) <= 6


def test_decoder_that_stays_behind_loses_its_tracks_one_by_one_but_the_last():
    budget = Budget(0.5)
    budget.advance(0)
    claims = [Claim() for _ in range(4)]
    assert all(map(budget.offer, claims))
    ended = [list(map(claims.index, budget.advance(now, behind=True))) for now in range(1, 6)]
    assert ended == [[3], [2], [1], [], []]


def test_no_budget_means_no_work():
    assert sum(simulate([(0.01, 2, 0)], 20, cores=0).spent) == 0
