"""The inputs that a NARX may name, and how each cause is taken out of them."""

import numpy as np

from qoemon.scoring.causes import AUDIO_LOSS, LOW_BITRATE, LOW_FRAME_RATE, VIDEO_LOSS

VIDEO_LOSS_FEATURES = (
    "video_loss_ratio",
    "frame_loss_ratio",
    "worst_second_frame_loss_ratio",
    "broken_picture_ratio",
)
THE_NINE = (
    "video_loss_ratio",
    "video_bitrate",
    "frame_loss_ratio",
    "worst_second_frame_loss_ratio",
    "mean_frame_bytes",
    "broken_picture_ratio",
    "audio_loss_ratio",
    "worst_second_audio_loss_ratio",
    "frame_rate",
)
FURTHER_INPUTS: tuple[str, ...] = ()
INPUT_NAMES = (*THE_NINE, *FURTHER_INPUTS)

# Each cause is removed by holding some inputs within bounds. The rates are those at which viewers
# called a clean picture good, not the best that they saw.
WITHOUT = {
    VIDEO_LOSS: dict.fromkeys(VIDEO_LOSS_FEATURES, (0.0, 0.0)),
    AUDIO_LOSS: dict.fromkeys(("audio_loss_ratio", "worst_second_audio_loss_ratio"), (0.0, 0.0)),
    LOW_BITRATE: {"video_bitrate": (350_000.0, np.inf), "mean_frame_bytes": (1500.0, np.inf)},
    LOW_FRAME_RATE: {"frame_rate": (20.0, np.inf)},
}
