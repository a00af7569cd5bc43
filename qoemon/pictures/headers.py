"""What a frame's headers say, read by FFmpeg's parsers: its quantiser, and if it makes sense."""

from typing import NamedTuple

import av
import av.logging
import numpy as np
from av.bitstream import BitStreamFilterContext

from qoemon.pictures.decoder import logged, padded

# The ranges in which browsers report QP.
HIGHEST_QP = {"h264": 51, "h265": 51, "vp8": 127, "vp9": 255, "av1": 255}
# Some of a codec's quantisers, and the QP at which H.264 takes about as large a step.
_AS_VP9 = (0, 25, 50, 100, 150, 200, 255), (0, 16, 21, 27, 34, 42, 51)
_AS_H264 = {
    "vp8": ((0, 10, 29, 60, 95, 127), (8, 19, 26, 32, 39, 45)),
    "vp9": _AS_VP9,
    "av1": _AS_VP9,
}
_WEIGHT_OF_NEWEST = 0.15


class Header(NamedTuple):
    quantiser: float | None
    """As a share of the codec's range."""
    invalid: bool
    random: bool
    """It holds a mix of settings that no encoder chooses."""


class Headers:
    """Takes each frame of a turn, since a header can refer to those before it."""

    def __init__(self, codec: str, stream: av.VideoStream | None = None) -> None:
        """A file's `stream` holds the parameter sets that its frames lack."""
        self._codec, self._initial_qp = codec, 26
        self.recent_qp: float | None = None
        """A running mean over the last few frames, on H.264's scale whatever the codec."""
        with logged(av.logging.INFO) as log:
            source = stream or {"h265": "hevc"}.get(codec, codec)
            self._parser = BitStreamFilterContext("trace_headers", source)
        self._fields(log)

    def _fields(self, log: list[tuple[int, str, str]]) -> dict[str, str]:
        # A field is logged as "position name bits = value".
        rows = (message.split() for _, _, message in log if " = " in message)
        fields = {row[1]: row[-1] for row in rows}
        for name in ("pic_init_qp_minus26", "init_qp_minus26"):
            if name in fields:
                self._initial_qp = 26 + int(fields[name])
        return fields

    def read(self, chunks: list[bytes]) -> Header:
        invalid = False
        with logged(av.logging.INFO) as log:
            for chunk in chunks:
                try:
                    self._parser.filter(padded(chunk))
                except av.FFmpegError:
                    invalid = True
        fields = self._fields(log)
        if "slice_qp_delta" in fields:
            qp = self._initial_qp + int(fields["slice_qp_delta"])
        else:
            qp = int(fields.get("base_q_idx") or fields.get("base_qindex") or -1)
        highest = HIGHEST_QP[self._codec]
        random = "base_qindex" in fields and _vp8_oddities(fields) > 1
        if not 0 <= qp <= highest:
            return Header(None, invalid, random)
        now = float(np.interp(qp, *_AS_H264[self._codec])) if self._codec in _AS_H264 else qp
        before = now if self.recent_qp is None else self.recent_qp
        self.recent_qp = before + _WEIGHT_OF_NEWEST * (now - before)
        return Header(qp / highest, invalid, random)


def _vp8_oddities(fields: dict[str, str]) -> int:
    """Any bits parse as a VP8 header. Each of these holds for half of random ones, or more."""
    return sum(
        (
            fields.get("color_space", "0") != "0",
            fields["loop_filter_type"] != "0" and fields["profile"] == "0",
            fields["loop_filter_sharpness"] != "0",
            fields.get("y1dc_delta_q", "0") != "0",
            fields.get("y2ac_delta_q", "0") != "0",
            fields.get("uvdc_delta_q", "0") != fields.get("uvac_delta_q", "0"),
            fields.get("ref_frame_sign_bias_golden", "0") != "0",
        )
    )
