"""How compiled stages read and write columns, and what they keep of each stream."""

from enum import IntEnum

import numpy as np

from qoemon.windows import Layout, recalled


class Figure(IntEnum):
    MOS, VIDEO_FROZEN_SECONDS, COSTS_LATE_AUDIO, AUDIO_USABLE = range(4)


def test_a_table_is_written_as_the_columns_that_it_was_read_from():
    given = {
        "mos": np.array([4.2, np.nan]),
        "video.frozen_seconds": np.array([0.0, 3.0]),
        "costs.late audio": np.array([0.5, 0.0]),
        "audio.usable": np.array([True, False]),
    }
    layout, written = Layout(Figure, flags=Figure.AUDIO_USABLE), {}
    table = layout.read(given)
    assert table[1, Figure.VIDEO_FROZEN_SECONDS] == 3
    layout.write(written, table)
    np.testing.assert_equal(written, given)
    assert written["audio.usable"].dtype == np.bool_


def test_a_stream_keeps_its_past_until_a_fresh_one_takes_its_row():
    by_row = []

    def recall(rows, fresh):
        return recalled(by_row, {"row": np.array(rows), "fresh": np.array(fresh)}, object)

    first, second = recall([5, 0], [True, True])
    again, taken_over, never_seen = recall([5, 0, 9], [False, True, False])
    assert again is first
    assert taken_over is not second
    assert never_seen is not None
    assert recall([0, 9], [False, False]) == [taken_over, never_seen]
