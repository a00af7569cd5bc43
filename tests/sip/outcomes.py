"""What an engine says of each phone call."""

from collections import Counter, defaultdict

from tests.support.calls import Replay, batch, played


class Found:
    def __init__(self, counters):
        self.facts, self.outcomes, self.scores = defaultdict(dict), [], []
        self.counters = counters

    @property
    def people(self):
        ends = {each.name for s in self.scores for each in (s.sender, s.receiver) if each}
        return ends | self.facts.keys()

    @property
    def calls(self):
        return {score.call for score in self.scores}

    @property
    def paths(self):
        return {(s.sender.name, s.receiver.name) for s in self.scores if s.sender and s.receiver}

    @property
    def lowest(self):
        return min(score.mos for score in self.scores if score.mos)

    @property
    def blamed(self):
        def culprit(score):
            person = {"sender": score.sender, "receiver": score.receiver}.get(score.blame)
            return score.blame, person and person.name

        return {culprit(score) for score in self.scores if score.blame}

    @property
    def outage(self):
        """Seconds, by path."""
        seconds = Counter()
        for s in (s for s in self.scores if s.sender and s.receiver):
            seconds[s.sender.name, s.receiver.name] += s.outage_seconds or 0
        return seconds


def run(datagrams, *inputs):
    """Takes a list of `Datagram`, or of batches. Gives the calls in the order of their facts."""
    replay = Replay.start()
    for each in inputs:
        replay.engine.take(each)
    batches = [batch(datagrams)] if isinstance(datagrams[0], tuple) else datagrams
    updates = (update for rows in batches for update in played(replay.engine, rows))
    calls = defaultdict(lambda: Found(replay.counters))
    for stage in (updates, replay.engine.finish()):
        for update in stage:
            replay.take([update])
            for each in update.connections:
                found, outcome = calls[each.call_id], each.facts.get("outcome")
                found.facts[each.person.name] |= each.facts
                found.outcomes += [outcome] if outcome not in (None, *found.outcomes[-1:]) else []
    for score in replay.scores:
        if score.call.call_id:
            calls[score.call.call_id].scores.append(score)
    return list(calls.values())
