import pytest

from lab.scenarios import PHONES, scenarios

GATEWAYS = ("janus", "mediasoup", PHONES)


def is_hurt(scenario):
    return any(step.by == "network" for step in scenario.steps)


@pytest.mark.parametrize("minutes", [4, 7, 60])
@pytest.mark.parametrize("seed", range(3))
def test_a_set_fits_its_time_and_each_gateway_has_as_many_calm_calls_as_hurt_ones(seed, minutes):
    drawn = scenarios(seed, GATEWAYS, minutes)
    assert drawn == scenarios(seed, GATEWAYS, minutes) != scenarios(seed + 1, GATEWAYS, minutes)
    assert len({each.name for each in drawn}) == len(drawn)
    assert sum(each.seconds for each in drawn if each.gateway != PHONES) < 60 * minutes
    for gateway in GATEWAYS:
        hurt = [is_hurt(each) for each in drawn if each.gateway == gateway]
        assert hurt.count(True) == hurt.count(False) > 0


def test_a_whole_set_has_each_option_on_and_off_and_firefox_at_either_end():
    drawn = scenarios(0, ["mediasoup"])
    for option in ("dtx", "ignore_dtx", "audio_rtx", "simulcast", "temporal_layers", "one_port"):
        assert {getattr(each.media, option) for each in drawn} == {True, False}, option
    for name in ("Bob", "Alice"):
        assert any(each.people.get(name) == "firefox" for each in drawn)
