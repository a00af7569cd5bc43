"""What stands in for a window of which the decoder has reported nothing."""

from qoemon.pictures.messages import Sample, Status
from qoemon.pictures.results import Results


def test_a_quantiser_lasts_as_long_as_the_size_does():
    sample = Sample(502.0, Status.SCORED, frame_mos=4.0, width=1280, height=720)
    results = Results({100: sample}, quantisers={99: 0.4, 100: 0.8})
    readings = [results.reading(end, Status.SCORED) for end in (505, 510, 515, 520)]
    found = [(each.width, each.quantiser) for each in readings]
    assert found == [(1280, 0.8), (1280, 0.4), (1280, 0.4), (None, None)]
