"""Well-formed JSON with seeded odd values in it: it may be refused, and nothing else."""

import copy
import json
import random

from tests.dialects.told import spoil
from tests.web import fuzz_targets as fuzz


def spoilt(value, chance, times):
    value = copy.deepcopy(value)
    for _ in range(times):
        spoil(value, chance) if value else None
    return value


def test_in_jitsis_messages():
    chance, messages = random.Random(1), [json.loads(each) for each in fuzz.jitsi_messages()]
    entries = [it["data"] for it in messages if "data" in it]
    entries = [{"data": json.loads(it) if isinstance(it, str) else it} for it in entries]
    for _ in range(40):
        lines = [json.dumps(spoilt(each, chance, chance.choice([0, 1, 4]))) for each in entries]
        fuzz.rtcstats_socket("\n".join(lines).encode())


def test_in_webhooks_and_tokens():
    chance = random.Random(2)
    for _ in range(1000):
        fuzz.livekit_webhooks("\n".join(map(json.dumps, spoilt(fuzz.EVENTS, chance, 3))).encode())
        fuzz.token(json.dumps(spoilt(fuzz.CLAIMS, chance, 3)).encode())
