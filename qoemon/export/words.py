"""Columns of words as small numbers, which numpy can count and pack."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Word = str | tuple[str, ...] | None
_MOST_WORDS = 2**16


class Vocabulary(dict[Word, int]):
    """Code 0 is None. So is any word past the most that a code can tell apart."""

    def __init__(self) -> None:
        super().__init__({None: 0})

    def __missing__(self, word: Word) -> int:
        return self.setdefault(word, len(self)) if len(self) < _MOST_WORDS else 0

    def codes(self, words: NDArray[Any]) -> NDArray[np.uint16]:
        each = words.tolist()
        if each and each.count(each[0]) == len(each):
            return np.full(len(each), self[each[0]], np.uint16)
        return np.fromiter(map(self.__getitem__, each), np.uint16, len(each))

    def words(self, codes: NDArray[Any]) -> NDArray[Any]:
        return np.fromiter(self, object, len(self)).take(codes)
