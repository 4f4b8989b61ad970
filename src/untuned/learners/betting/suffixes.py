"""Suffixes of a history of signs, written newest first: "-+" is a + followed by a -.

In compiled code a history is an integer whose lowest bit is the newest sign, with 1 for minus.
A suffix's key is its bits under a leading 1, which distinguishes suffixes of different lengths.
"""

import itertools
from collections.abc import Iterable
from typing import Any

from untuned.core.arrays import as_count
from untuned.core.parts import kernel

MAX_DEPTH = 62  # the longest suffix whose key fits in 64 bits


@kernel
def compute_suffix_key(history: int, length: int) -> int:
    return (1 << length) | (history & ((1 << length) - 1))


def encode_suffix(suffix: str) -> int:
    return int("1" + suffix[::-1].translate(str.maketrans("+-", "01")), 2)


def decode_suffix(key: int) -> str:
    return f"{key:b}"[:0:-1].translate(str.maketrans("01", "+-"))


def as_depth(depth: Any) -> int:
    """Return `depth` as a number of signs that a history can hold."""
    if as_count(depth, "depth", minimum=0) > MAX_DEPTH:
        raise ValueError(f"depth must be at most {MAX_DEPTH}, to fit in 64 bits; got {depth}.")
    return int(depth)


def list_internal_nodes(suffixes: Iterable[str]) -> list[str]:
    """Return the internal nodes of a suffix tree, the root first."""
    return sorted({suffix[:length] for suffix in suffixes for length in range(len(suffix))})


def as_suffix_tree(values: Iterable[str]) -> list[str]:
    """Return the suffixes, sorted, if every history matches exactly one of them."""
    suffixes = list(values) if isinstance(values, Iterable) and not isinstance(values, str) else []
    if not suffixes or not all(
        isinstance(suffix, str) and not suffix.strip("+-") for suffix in suffixes
    ):
        raise ValueError(
            "A suffix tree is a list of strings of + and -, newest sign first, such as "
            f"['+', '-+', '--']; got {suffixes or values!r}."
        )
    suffixes.sort()
    as_depth(max(map(len, suffixes)))
    for shorter, longer in itertools.pairwise(suffixes):
        if longer.startswith(shorter):
            raise ValueError(
                f"Invalid suffix tree: a history that matches {longer!r} also matches "
                f"{shorter!r}. Remove one of the two."
            )
    internal_nodes = list_internal_nodes(suffixes)
    if missing := {node + sign for node in internal_nodes for sign in "+-"} - {
        *internal_nodes,
        *suffixes,
    }:
        raise ValueError(
            f"Invalid suffix tree: no suffix matches the history {min(missing)!r} (newest sign "
            "first). Add it to the list."
        )
    return suffixes
