"""What a reader has read, skipped, or read as something other than what was written."""

import itertools
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from untuned.io.batch import Batch
from untuned.io.errors import Message, Parameter
from untuned.io.targets import RowMessages
from untuned.schema.columns import DenseTable, NumericNames, Table

MAX_SKIP_REASONS = 3


@dataclass
class ReadCounts:
    rows: int = 0
    cells: int = 0
    bad_rows: int = 0
    short_rows: int = 0
    resume_skipped_rows: int = 0
    filled_labels: int = 0
    first_short_row: str = ""
    skip_reasons: list[Message] = field(default_factory=list)  # of the first bad rows
    level_cells: Counter[str] = field(default_factory=Counter)  # by column
    case_matches: dict[str, tuple[str, str]] = field(default_factory=dict)  # an example by column
    syntax_warnings: list[list[Message]] = field(default_factory=list)  # by file; they grow

    def add_batch(self, batch: Batch, bad_rows: RowMessages, short_rows: tuple[int, ...]) -> None:
        table = batch.table
        if isinstance(table, DenseTable):
            self.cells += table.length * (1 + len(table.names) + len(table.categories))
        else:
            self.cells += table.length + len(table.rows)
        for row in batch.skipped_rows[: max(0, MAX_SKIP_REASONS - self.bad_rows)]:
            self.skip_reasons.append(Message(t"{batch.locate_row(row)}, {bad_rows[row]}"))
        if short_rows and not self.short_rows:
            self.first_short_row = batch.locate_row(short_rows[0])
        self.rows += table.length
        self.bad_rows += len(batch.skipped_rows)
        self.short_rows += len(short_rows)
        self.level_cells += _count_level_cells(table)
        self.case_matches = batch.schema_update.case_matches | self.case_matches

    def add_shard(self, other: ReadCounts) -> None:
        self.rows += other.rows
        self.bad_rows += other.bad_rows
        self.short_rows += other.short_rows
        self.first_short_row = self.first_short_row or other.first_short_row
        self.skip_reasons = self.skip_reasons + other.skip_reasons
        self.level_cells.update(other.level_cells)
        self.case_matches = other.case_matches | self.case_matches
        self.syntax_warnings = self.syntax_warnings + other.syntax_warnings

    def list_warnings(self) -> list[Message]:
        warnings = list(itertools.chain(*self.syntax_warnings))
        templates = []
        if count := self.resume_skipped_rows:
            skip_rows = Parameter("skip_rows")
            templates.append(t"Rows skipped as read before: {count:,} (see {skip_rows}).")
        if count := self.filled_labels:
            templates.append(t"Rows read before whose labels were filled in since: {count:,}.")
        if count := self.short_rows:
            first = self.first_short_row
            templates.append(t"Short rows, padded with empty cells: {count:,}. The first: {first}.")
        for name, (text, level) in list(self.case_matches.items())[:1]:
            templates.append(
                t"Read {text!r} as {level!r} in {name}. "
                t"To keep such spellings apart, pass {Parameter('match_case', True)}."
            )
        return list({str(w): w for w in [*warnings, *map(Message, templates)]}.values())


def _count_level_cells(table: Table) -> Counter[str]:
    counts: Counter[str] = Counter()
    if isinstance(table, DenseTable):
        counts.update({name: int(np.sum(codes >= 0)) for name, codes, _ in table.categories})
    elif not isinstance(table.names, NumericNames):
        for (name, level), count in zip(
            table.names, np.bincount(table.codes).tolist(), strict=False
        ):
            if level is not None:
                counts[name] += count
    return counts
