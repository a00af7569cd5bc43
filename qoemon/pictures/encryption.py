"""Tells end-to-end encryption from damage, where the cipher leaves a frame's first bytes clear.

The pictures cannot tell, for both look like noise. The bitstream can. Loss spoils what frames
refer to, but each frame that came whole is still as its encoder wrote it: it decodes, and needs
its last bytes to do so. A decoder that reads ciphertext fails, or is done long before the end.
"""

from collections import deque

import av
import numpy as np

from qoemon.pictures.decoder import Decoder
from qoemon.pictures.frames import planes

_APPEAL_FRAMES = 4
_RECENT_FRAMES = 16
_MOST = 0.75
_JUNK = b"\x55"
# The others adapt their entropy coding to each frame, so nothing can be read after a corrupt one.
_SURVIVE_CORRUPTION = ("h264", "h265", "vp8")


class EncryptionTest:
    def __init__(self, codec: str, encrypted: bool) -> None:
        self._codec = codec
        self._senseless: deque[bool] = deque(maxlen=_RECENT_FRAMES)
        self._suspect: list[bytes] = []  # What was coded from a senseless keyframe on.
        self._appeals: list[bool] = []
        self.encrypted = encrypted

    @property
    def settled(self) -> bool:
        """Whether it is encrypted, and only another keyframe could show otherwise."""
        return self.encrypted and not self._suspect

    def note_keyframe(self, chunks: list[bytes], first: av.VideoFrame | None, random: bool) -> None:
        """Takes a whole keyframe. `first` is what a new decoder made of it, if that is at hand."""
        self.encrypted = random or not self._is_sound(chunks, first)
        may_appeal = self.encrypted and self._codec in _SURVIVE_CORRUPTION
        self._suspect, self._appeals = list(chunks) if may_appeal else [], []

    def note_frame(self, chunks: list[bytes], senseless: bool) -> None:
        """Takes a frame that is not a keyframe, where loss cannot explain what became of it."""
        self._senseless.append(senseless)
        if self._suspect:
            # The keyframe may only have been corrupted. Then the frames after it are sound.
            self._suspect += chunks
            self._appeals.append(not senseless and self._is_sound(self._suspect, None))
            if len(self._appeals) == _APPEAL_FRAMES:
                self.encrypted, self._suspect = sum(self._appeals) < _MOST * _APPEAL_FRAMES, []
        # A cipher can be turned on in mid-call, with no keyframe.
        self.encrypted |= sum(self._senseless) > _RECENT_FRAMES * 2 // 3

    def _is_sound(self, chunks: list[bytes], picture: av.VideoFrame | None) -> bool:
        # Where a decoder stops early it leaves what its memory held, so both must be new.
        picture = picture or Decoder(self._codec).decode(chunks, flush=True)
        if picture is None or picture.is_corrupt:
            return False
        luma = planes(picture)[0]
        if np.ptp(luma[::8, ::8]) < 8:  # A blank picture needs few of its bytes.
            return True
        last = chunks[-1].rstrip(b"\0")
        tail = min(max(len(last) // 10, 8), len(last) // 2)
        if self._gives(picture, [*chunks[:-1], last[: len(last) - tail] + _JUNK * tail]):
            return False
        # H.265's decoder does not complain when it runs out of bytes.
        return self._codec != "h265" or self._gives(picture, [*chunks[:-1], last + _JUNK * 64])

    def _gives(self, picture: av.VideoFrame, chunks: list[bytes]) -> bool:
        other = Decoder(self._codec).decode(chunks, flush=True)
        return other is not None and all(map(np.array_equal, planes(picture), planes(other)))
