"""A compiled integer hash map, for loops that meet more names than Python could look up in time."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from untuned.core.arrays import GOLDEN_RATIO, Integers
from untuned.core.loops import Loop
from untuned.core.parts import part
from untuned.core.simd import prefetch

ABSENT = -1
# One record, so that a probe reads one cache line. `order` counts insertions from 1; 0 is empty.
BUCKET_DTYPE = np.dtype([("key", np.int64), ("value", np.int32), ("order", np.int32)])


@part
class IntHashMap(NamedTuple):
    """An open-addressed table, at most half full, that records the insertion order of its keys."""

    length: Integers
    buckets: NDArray[np.void]

    @staticmethod
    def create() -> IntHashMap:
        return IntHashMap(np.zeros(1, np.int64), np.zeros(2, BUCKET_DTYPE))

    def get_free_capacity(self) -> int:
        return int(len(self.buckets) // 2 - self.length[0])

    def reserve_capacity(self, key_count: int) -> IntHashMap:
        """Return this map, or a larger copy, with capacity for `key_count` more keys."""
        if key_count <= self.get_free_capacity():
            return self
        size = 2 << int(self.length[0] + key_count).bit_length()
        _rehash_buckets(self, larger := IntHashMap(self.length, np.zeros(size, BUCKET_DTYPE)))
        return larger

    def list_keys(self) -> Integers:
        """Return the keys in insertion order."""
        keys = np.zeros(self.length[0] + 1, np.int64)
        keys[self.buckets["order"]] = self.buckets["key"]
        return keys[1:]

    def _hash_key(self, key: int) -> int:
        # The highest bits select the bucket, so that rehashing writes the new table sequentially.
        mixed, half = np.uint64(key) * GOLDEN_RATIO, np.uint64(32)
        mixed = (mixed ^ mixed >> half) * GOLDEN_RATIO >> half
        return int(np.int64(mixed * np.uint64(len(self.buckets)) >> half))

    def find_bucket(self, key: int) -> int:
        """Return the index of the bucket that holds `key`, or of the empty one that would."""
        index = self._hash_key(key)
        while self.buckets[index]["key"] != key and self.buckets[index]["order"]:
            index = (index + 1) & (len(self.buckets) - 1)
        return index

    def prefetch_key(self, key: int) -> None:
        for probe_count in (0, 3):
            prefetch(self.buckets, self._hash_key(key) + probe_count)

    def find(self, key: int) -> int:
        bucket = self.buckets[self.find_bucket(key)]
        return int(bucket["value"]) if bucket["order"] else ABSENT

    def put(self, key: int, value: int) -> None:
        bucket = self.buckets[self.find_bucket(key)]
        if not bucket["order"]:
            self.length[0] += 1
            bucket["key"], bucket["order"] = key, self.length[0]
        bucket["value"] = value


@Loop
def _rehash_buckets(source: IntHashMap, target: IntHashMap) -> None:
    for index in range(len(source.buckets)):
        if source.buckets[index]["order"]:
            target.buckets[target.find_bucket(source.buckets[index]["key"])] = source.buckets[index]
