"""Sizes and durations as people say them."""

from pydantic import ByteSize


def size_in_words(n_bytes: float) -> str:
    return ByteSize(n_bytes).human_readable(decimal=True, separator=" ")


def duration_in_words(seconds: float) -> str:
    if seconds < 10:
        return f"{seconds:.1f} s"
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
