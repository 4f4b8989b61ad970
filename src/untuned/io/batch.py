"""What the reader is told about the columns, and the batches that it yields."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from untuned.core.arrays import Floats, Integers
from untuned.schema.catalog import SchemaUpdate
from untuned.schema.columns import Mask, Table
from untuned.schema.targets import CodedLabels, Label

type Hashes = NDArray[np.uint64]


@dataclass
class ColumnRoles:
    """What each column is for. The reader fills in what it infers, and the files' spellings."""

    target: str | None = None
    task: str | None = None
    target_kind: str | None = None
    classes: list[Label] = field(default_factory=list)
    weight: str | None = None
    ignore: list[str] = field(default_factory=list)
    categorical: list[str] = field(default_factory=list)
    keep: list[str] = field(default_factory=list)
    time: str | None = None
    by: str | None = None
    #: A saved model's columns and their types, to which the reader adds those that it reads.
    known_columns: dict[str, str] = field(default_factory=dict)
    predict_only: bool = False  # read no target, no weight and only the known columns
    allow_unlabelled: bool = False  # a file may lack the target and the weight


class RowHashes(NamedTuple):
    rows: Integers  # the rows' indexes in their file, ascending
    features: Hashes
    labels: Hashes  # of the target and the weight; 0 if there is no target
    targets: Hashes  # of the target alone, from which a number's order can be recovered

    @property
    def is_labelled(self) -> Mask:
        return np.asarray(self.labels != 0)

    def take(self, selection: Mask) -> RowHashes:
        return RowHashes._make(array[selection] for array in self)


class Batch(NamedTuple):
    table: Table
    targets: Floats | CodedLabels | None
    weights: Floats  # 0 for a skipped row
    times: pl.Series | None
    #: Apply it to the model's schema before the model learns this batch.
    schema_update: SchemaUpdate
    skipped_rows: list[int]
    kept_columns: pl.DataFrame
    line_numbers: Integers
    source_label: str  # the file's name, and what `line_numbers` counts
    bytes_read: int  # of all files so far
    file_index: int = 0
    hashes: RowHashes | None = None  # if the reader has a digest of the file
    #: Whether the rows may precede those already learned, as when their labels were filled in.
    is_rewound: bool = False
    ends_short: bool = False  # whether its last row has fewer cells than the header

    def locate_row(self, row: int) -> str:
        return f"{self.source_label} {self.line_numbers[row]:,}"
