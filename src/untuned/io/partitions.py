"""Adds the columns of Hive partitions, which directories such as ``city=Oslo`` hold."""

from collections.abc import Collection, Iterable, Iterator

import polars as pl

from untuned.io.blocks import Block, FileParser
from untuned.io.inputs import Partition


class PartitionedParser:
    """A value is text, as in CSV. A column that the file itself has takes precedence."""

    def __init__(
        self,
        parser: FileParser,
        partitions: Iterable[Partition],
        categorical_columns: Collection[str],
    ) -> None:
        self.name, self.description, self.layout = parser.name, parser.description, parser.layout
        self.line_unit, self.separator = parser.line_unit, parser.separator
        self.unnamed_columns, self.warnings = parser.unnamed_columns, parser.warnings
        self._parser, self._categorical_columns = parser, categorical_columns
        stored_names = {name.casefold() for name in parser.sample.columns}
        self._values = {n: value for n, value in partitions if n.casefold() not in stored_names}
        self.sample = self._add_columns(parser.sample, len(parser.sample))

    def _add_columns(self, frame: pl.DataFrame, row_count: int) -> pl.DataFrame:
        columns = frame.get_columns()
        for name, value in self._values.items():
            dtype = pl.Categorical if name in self._categorical_columns else pl.String
            column = pl.repeat(value, row_count, dtype=pl.String, eager=True)
            columns.append(column.cast(dtype).alias(name))
        return pl.DataFrame(columns)

    def read_blocks(
        self, selected_columns: Collection[str], float_columns: Collection[str]
    ) -> Iterator[Block]:
        stored = [name for name in selected_columns if name not in self._values]
        stored_floats = set(float_columns) - self._values.keys()
        features = {name: value for name, value in self._values.items() if value is not None}
        for block in self._parser.read_blocks(
            stored or self._parser.sample.columns[:1], stored_floats
        ):
            block = block._replace(frame=self._add_columns(block.frame, len(block.line_numbers)))
            if isinstance(block.features, list):
                block = block._replace(features=[features | row for row in block.features])
            yield block
            stored_floats.clear()
            stored_floats |= set(float_columns) - self._values.keys()
