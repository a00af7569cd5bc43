"""What a frame's headers say, read by FFmpeg's parsers: its quantiser, and if it makes sense."""

from typing import NamedTuple

import av
import av.logging
from av.bitstream import BitStreamFilterContext

from qoemon.pictures.decoder import logged, padded

# The ranges in which browsers report QP.
_HIGHEST_QP = {"h264": 51, "h265": 51, "vp8": 127, "vp9": 255, "av1": 255}


class Header(NamedTuple):
    quantiser: float | None
    """As a share of the codec's range."""
    invalid: bool
    random: bool
    """It holds a mix of settings that no encoder chooses."""


class Headers:
    """Takes each frame of a turn, since a header can refer to those before it."""

    def __init__(self, codec: str) -> None:
        self._codec = codec
        self._parser = BitStreamFilterContext("trace_headers", {"h265": "hevc"}.get(codec, codec))
        self._initial_qp = 26

    def read(self, chunks: list[bytes]) -> Header:
        invalid = False
        with logged(av.logging.INFO) as log:
            for chunk in chunks:
                try:
                    self._parser.filter(padded(chunk))
                except av.FFmpegError:
                    invalid = True
        # A field is logged as "position name bits = value".
        rows = (message.split() for _, _, message in log if " = " in message)
        fields = {row[1]: row[-1] for row in rows}
        for name in ("pic_init_qp_minus26", "init_qp_minus26"):
            if name in fields:
                self._initial_qp = 26 + int(fields[name])
        if "slice_qp_delta" in fields:
            qp = self._initial_qp + int(fields["slice_qp_delta"])
        else:
            qp = int(fields.get("base_q_idx") or fields.get("base_qindex") or -1)
        highest = _HIGHEST_QP[self._codec]
        random = "base_qindex" in fields and _vp8_oddities(fields) > 1
        return Header(qp / highest if 0 <= qp <= highest else None, invalid, random)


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
