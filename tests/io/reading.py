"""Reads files as the command line does, without a model."""

import numpy as np
import polars as pl
import pytest

from tests.parsed_rows import list_cells
from untuned.io.batch import ColumnRoles
from untuned.io.errors import InputError
from untuned.io.formats import open_parser
from untuned.io.inputs import resolve_inputs
from untuned.io.options import FormatOptions
from untuned.io.reader import Reader
from untuned.io.source import WHOLE_FILE


def read_rows(*paths, target="sales", options=None, shard=None, **roles):
    """Return each row's target and parsed cells."""
    roles, rows = ColumnRoles(target, "regression", **roles), []
    for batch in Reader(paths, roles, options or FormatOptions(), shard=shard):
        targets = [None if np.isnan(y) else y for y in batch.targets.tolist()]
        rows += zip(targets, list_cells(batch.table), strict=True)
    return rows


def read_blocks(path, options=None, shard=WHOLE_FILE, **roles):
    blocks = []
    for file in resolve_inputs([path]):
        with open_parser(file, options or FormatOptions(), ColumnRoles(**roles), shard) as parser:
            blocks += parser.read_blocks(parser.sample.columns, ())
    return blocks


def read_frame(path, options=None, **roles):
    """Return what the parser delivers, before the schema reads it."""
    return pl.concat(block.frame for block in read_blocks(path, options, **roles))


def get_error(*paths, **arguments):
    with pytest.raises(InputError) as raised:
        read_rows(*paths, **arguments)
    return str(raised.value)
