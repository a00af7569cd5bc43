"""Which pictures train a model, which tune it, and which are kept for the final figures."""

import zlib

TRAINING, VALIDATION, TEST = "training", "validation", "test"


def fold_of(source: str, folds: int) -> int:
    return zlib.crc32(source.encode(errors="replace")) % folds


def split_of(source: str) -> str:
    """70, 10 and 20% by name alone, so that adding pictures never moves one across."""
    tenth = fold_of(source, 10)
    return TEST if tenth < 2 else VALIDATION if tenth == 2 else TRAINING
