"""The per-feature state of the diagonal members, one cache line for each feature."""

from typing import NamedTuple

from untuned.core.arrays import Floats
from untuned.core.parts import part
from untuned.core.simd import WIDTH, load, pack, prefetch, store, transpose, zeros
from untuned.features.layout import Capacity
from untuned.features.row import PackedFeatures, count_max_vectors

SAVED_FIELD_COUNT = 7  # the eighth field exists only while a row's state is gathered


@part
class FeatureStateTable(NamedTuple):
    """Eight fields for each output and slot.

    A row's state is gathered and transposed to shape (vector, field, lane). So members work on
    full SIMD vectors, however scattered the row's features are.
    """

    values: Floats
    gathered_scratch: Floats

    @staticmethod
    def create(capacity: Capacity) -> FeatureStateTable:
        gathered = zeros(capacity.outputs, count_max_vectors(capacity), WIDTH)
        return FeatureStateTable(zeros(capacity.outputs, WIDTH * capacity.groups), gathered)

    def prefetch_slot(self, slot: int) -> None:
        prefetch(self.values, WIDTH * slot)

    def gather_state(self, packed: PackedFeatures, output: int, length: int) -> None:
        table, slots = self.values[output], packed.slots
        for i in range(length):
            gathered, start = self.gathered_scratch[output, i], WIDTH * i
            fields = transpose((
                load(table, slots[start]), load(table, slots[start + 1]),
                load(table, slots[start + 2]), load(table, slots[start + 3]),
                load(table, slots[start + 4]), load(table, slots[start + 5]),
                load(table, slots[start + 6]), load(table, slots[start + 7]),
            ))  # fmt: skip
            for field in range(SAVED_FIELD_COUNT):
                store(gathered, field, fields[field])

    def scatter_state(self, packed: PackedFeatures, output: int, length: int) -> None:
        table = self.values[output]
        for i in range(length):
            gathered = self.gathered_scratch[output, i]
            features = transpose((
                load(gathered, 0), load(gathered, 1), load(gathered, 2), load(gathered, 3),
                load(gathered, 4), load(gathered, 5), load(gathered, 6), pack(),
            ))  # fmt: skip
            for lane in range(WIDTH):
                store(table, packed.slots[WIDTH * i + lane], features[lane])
