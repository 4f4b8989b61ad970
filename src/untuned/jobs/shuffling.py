"""Rows in a seeded random order: an external shuffle, and a reservoir sample."""

import itertools
import pickle
import tempfile
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from untuned.core.arrays import Floats, Integers
from untuned.io.batch import Batch
from untuned.io.sparse import merge_sparse_tables, slice_sparse_table, split_into_sparse
from untuned.schema.columns import SparseTable
from untuned.schema.targets import CodedLabels, Label

CELLS_PER_BUCKET, SEED = 2**20, 0

type Targets = Floats | CodedLabels


class LabelEncoder:
    """Gives class labels codes that are stable across batches. Numeric targets pass through."""

    def __init__(self) -> None:
        self._codes: dict[Label, int] = {}

    @property
    def class_count(self) -> int:
        return len(self._codes)

    def encode_targets(self, targets: Targets) -> Floats:
        if not isinstance(targets, CodedLabels):
            return targets
        codes = [
            np.nan if label is None else self._codes.setdefault(label, len(self._codes))
            for label in targets.labels
        ]
        return np.array([*codes, np.nan], float).take(targets.codes)

    def decode_targets(self, values: Floats) -> Targets:
        return CodedLabels.from_indexes(values, list(self._codes)) if self._codes else values


class KeyedRows(NamedTuple):
    """Rows with their encoded targets, in ascending order of `sort_keys`."""

    table: SparseTable
    sort_keys: Floats
    targets: Floats
    weights: Floats

    @staticmethod
    def create(
        tables: Iterable[SparseTable], sort_keys: Floats, targets: Floats, weights: Floats
    ) -> KeyedRows:
        """Sort rows whose cells are spread over `tables`."""
        order = sort_keys.argsort(kind="stable")
        ranks = order.argsort()
        table = merge_sparse_tables(
            len(order), (table._replace(rows=ranks[table.rows]) for table in tables)
        )
        return KeyedRows(table, sort_keys[order], targets[order], weights[order])

    def slice_rows(self, start: int, stop: int) -> KeyedRows:
        return KeyedRows(
            slice_sparse_table(self.table, start, stop), *(a[start:stop] for a in self[1:])
        )


def _merge_rows(chunks: Iterable[KeyedRows]) -> KeyedRows:
    tables, columns, row_count = [], [np.zeros((3, 0))], 0
    for table, *arrays in chunks:
        tables.append(table._replace(rows=table.rows + row_count))
        columns.append(np.array(arrays))
        row_count += table.length
    return KeyedRows.create(tables, *np.concatenate(columns, axis=1))


class ReservoirSample:
    """A uniform sample of a stream: the `capacity` rows with the lowest random keys."""

    def __init__(self, capacity: int, seed: int) -> None:
        self._capacity, self._rng = max(1, capacity), np.random.default_rng(seed)
        self.rows, self.encoder = _merge_rows([]), LabelEncoder()

    def add_batch(self, batch: Batch) -> None:
        assert batch.targets is not None
        keys, capacity = self._rng.random(batch.table.length), self._capacity
        threshold = self.rows.sort_keys[-1] if self.rows.table.length == capacity else 1
        indices = np.flatnonzero(keys < threshold)
        indices = np.sort(indices[keys[indices].argsort()[:capacity]])
        candidates = KeyedRows.create(
            split_into_sparse(batch.table.take(indices)),
            keys[indices],
            self.encoder.encode_targets(batch.targets)[indices],
            batch.weights[indices],
        )
        merged = _merge_rows([self.rows, candidates])
        self.rows = merged.slice_rows(0, min(capacity, merged.table.length))


def concatenate_samples(
    samples: list[ReservoirSample],
) -> tuple[SparseTable, Targets, Floats, Integers]:
    """Return the rows, targets and weights of `samples`, and each row's sample index."""
    encoder, chunks = LabelEncoder(), []
    for index, sample in enumerate(samples):
        targets = encoder.encode_targets(sample.encoder.decode_targets(sample.rows.targets))
        chunks.append(sample.rows._replace(sort_keys=np.full(len(targets), index), targets=targets))
    table, indices, targets, weights = _merge_rows(chunks)
    return table, encoder.decode_targets(targets), weights, indices.astype(int)


def shuffle_batches(
    batches: Iterable[Batch], cell_count: int
) -> Iterator[tuple[SparseTable, Targets, Floats]]:
    """Yield tables, targets and weights in a random order that is independent of batch sizes.

    Rows are partitioned by random key into a temporary file. Only one bucket is in memory at a
    time, and `cell_count`, the size of the input, sets how many buckets there are.
    """
    rng, encoder = np.random.default_rng(SEED), LabelEncoder()
    edges = np.linspace(0, 1, 2 + cell_count // CELLS_PER_BUCKET)
    bucket_offsets: list[list[int]] = [[] for _ in edges[1:]]
    with tempfile.TemporaryFile() as file:
        for batch in batches:
            assert batch.targets is not None
            keys, targets = rng.random(batch.table.length), encoder.encode_targets(batch.targets)
            rows = KeyedRows.create(split_into_sparse(batch.table), keys, targets, batch.weights)
            ranges = itertools.pairwise(rows.sort_keys.searchsorted(edges).tolist())
            for offsets, (start, stop) in zip(bucket_offsets, ranges, strict=True):
                if start < stop:
                    offsets.append(file.tell())
                    pickle.dump(rows.slice_rows(start, stop), file)

        def read_chunk(offset: int) -> KeyedRows:
            file.seek(offset)
            chunk: KeyedRows = pickle.load(file)
            return chunk

        for offsets in filter(None, bucket_offsets):
            rows = _merge_rows(map(read_chunk, offsets))
            yield rows.table, encoder.decode_targets(rows.targets), rows.weights
