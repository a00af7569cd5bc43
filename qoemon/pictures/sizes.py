"""A picture that is small by choice, as a thumbnail is, has lost nothing by its size."""

import numpy as np

from qoemon.windows import Windows

USUAL_LINES = 360
"""From here up the model itself leaves the size out, since calls are sent so by choice."""
_COST_OF_HALVING, _MOST_COST = 2.0, 2.5
"""What the model takes from clean pictures below that."""


def excuse_chosen_size(windows: Windows) -> None:
    """Leaves in `picture_loss` only the fall from the size that the scorer finds wanted."""
    sides = windows["video.width"], windows["video.height"]
    lines = np.maximum(np.maximum(*sides) * 9 / 16, np.minimum(*sides))
    wanted = lines * np.fmax(windows["features.enlargement"], 1)
    halvings = np.log2(USUAL_LINES / np.maximum(wanted, 1))
    chosen = np.minimum(_COST_OF_HALVING * np.fmax(halvings, 0), _MOST_COST)
    windows.columns["picture_loss"] = np.maximum(windows["picture_loss"] - chosen, 0)
