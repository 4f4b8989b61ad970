"""Parses the containers that hold rows: dicts, arrays, sparse matrices and data frames."""

import contextlib
import itertools
from typing import Any

import numpy as np

from untuned.schema import sparse
from untuned.schema.calendar import get_date_column
from untuned.schema.catalog import MAX_NARROW_COLUMNS, fold_name
from untuned.schema.column_parser import ColumnParser
from untuned.schema.columns import (
    MAX_LEVELS,
    MAX_VALUE,
    BadRowError,
    Column,
    DenseTable,
    Mask,
    Name,
    NumericColumn,
    NumericNames,
    RowErrors,
    SparseTable,
    Table,
    find_first_uses,
)
from untuned.schema.containers import Frame
from untuned.schema.value_parser import ValueParser


def parse_table(rows: Any, parser: ValueParser, learned: Mask, errors: RowErrors) -> Table:
    """Parse the result of `collect_rows`, adding an error to `errors` for each bad row."""
    if isinstance(rows, SparseTable) and parser.is_sparse_input:
        return _parse_sparse_cells(rows, parser, learned, errors)
    if isinstance(rows, DenseTable | SparseTable):
        _register_levels(rows, parser, learned)
        return rows
    if isinstance(rows, list):
        return _parse_rows(rows, parser, learned, errors)
    if isinstance(rows, Frame):
        return _parse_frame(rows, parser, learned, errors)
    if isinstance(rows, np.ndarray):
        return _parse_matrix(rows, list(map(str, range(rows.shape[1]))), parser, learned, errors)
    parser.begin_sparse_input(range(rows.shape[1]), learn=bool(learned.any()))
    return _parse_sparse_cells(sparse.read_sparse_matrix(rows), parser, learned, errors)


def _register_levels(table: Table, parser: ValueParser, learned: Mask) -> None:
    """Record the new levels of a table that is already parsed, in order of first learned use."""
    if not learned.any():
        return
    new_levels: list[Name] = []
    if isinstance(table, DenseTable):
        for name, codes, levels in table.categories:
            known = (index := parser.catalog.get_level_index(name)).levels
            if index.hashed_levels or (
                len(known) < MAX_LEVELS and not all(map(known.__contains__, levels))
            ):
                used = find_first_uses(codes, learned & (codes >= 0))[1].tolist()
                new_levels += [(name, levels[code]) for code in used]
    elif isinstance(table.names, NumericNames):
        parser.update.is_sparse = not parser.catalog.is_sparse
    else:
        used = find_first_uses(table.codes, learned[table.rows])[1].tolist()
        new_levels += map(table.names.__getitem__, used)
    for name, level in new_levels:
        if level is None:
            continue
        index = parser.catalog.get_level_index(name)
        if level not in index.levels or not index.get_text(level):
            parser.update.levels.setdefault(name, {})[level] = level


def _finish_table(table: DenseTable, parser: ValueParser, errors: RowErrors) -> DenseTable:
    """Report infinite values, clip huge ones, and remove the zeros that a column does not store."""
    matrix = table.matrix
    if parser.may_drop_zeros and any(is_dropped := list(map(parser.drops_zeros, table.names))):
        matrix = np.where((matrix == 0) & is_dropped, np.nan, matrix)
    if matrix.size and max(np.fmax.reduce(matrix, None), -np.fmin.reduce(matrix, None)) > MAX_VALUE:
        for row, column in np.argwhere(np.isinf(matrix)).tolist():
            errors.append(BadRowError(row, f"column {table.names[column]!r} is infinite"))
        matrix = matrix.clip(-MAX_VALUE, MAX_VALUE)
    return table._replace(matrix=matrix)


def _parse_frame(frame: Frame, parser: ValueParser, learned: Mask, errors: RowErrors) -> Table:
    # An index is a feature only where the caller declares it, or an older model has learned it.
    if indexes := [name for name in frame.index_names if not parser.is_known_name(name)]:
        frame = frame.drop_columns(indexes)
    names = parser.resolve_names(frame.names)
    if len(names) > MAX_NARROW_COLUMNS and sparse.is_sparse_frame(frame):
        parser.begin_sparse_input(names, learn=bool(learned.any()))
        return _parse_sparse_cells(sparse.read_sparse_frame(frame, names), parser, learned, errors)
    columns = dict(zip(names, frame.columns, strict=True))
    # To predict from no known column is a mistake, which zeros would hide from the model.
    if learned.any() or any(map(parser.is_known_name, names)):
        columns |= {n: np.zeros(frame.length) for n in parser.zero_columns if n not in columns}
    return _parse_columns(columns, parser, learned, errors)


def _parse_columns(
    columns: dict[str, Any], parser: ValueParser, learned: Mask, errors: RowErrors
) -> DenseTable:
    parsed: list[Column] = []
    for name, column in columns.items():
        parsed += ColumnParser(parser, name, learned, errors).parse_column(column)
    return _finish_table(DenseTable.from_columns(len(learned), parsed), parser, errors)


def _parse_matrix(
    X: Any, names: list[str], parser: ValueParser, learned: Mask, errors: RowErrors
) -> Table:
    if parser.zero_columns and not parser.zero_columns.keys() <= set(names):
        return _parse_frame(Frame(len(X), names, list(X.T)), parser, learned, errors)
    matrix = np.asarray(X, float)
    table = DenseTable(len(X), names, matrix, [])
    if parser.catalog.numeric_columns.issuperset(names):
        return _finish_table(table, parser, errors)
    parsed: dict[str, list[Column]] = {}
    for index, name in enumerate(names):
        if name not in parser.catalog.numeric_columns:
            column_parser = ColumnParser(parser, name, learned, errors)
            has_integers = X.dtype.kind in "iu"
            if not column_parser.count_if_numbers(matrix[:, index], has_integers=has_integers):
                parsed[name] = column_parser.parse_column(X[:, index])
    if parsed:
        columns = (parsed.get(n, [NumericColumn(n, matrix[:, i])]) for i, n in enumerate(names))
        table = DenseTable.from_columns(len(X), list(itertools.chain.from_iterable(columns)))
    return _finish_table(table, parser, errors)


def _parse_rows(rows: list[Any], parser: ValueParser, learned: Mask, errors: RowErrors) -> Table:
    if len(rows) > 1 and set(map(type, rows)) == {dict}:
        keys = sorted(set().union(*rows), key=str)
        names = list(map(str, keys))
        distinct = set(map(fold_name, names) if parser.folds_names else names)
        cell_count = sum(map(len, rows))
        omits_keys = cell_count < len(keys) * len(rows) or parser.catalog.columns.keys() - names
        if (
            len(keys) * len(rows) <= 2 * cell_count
            and len(distinct) == len(keys)
            # Whether x or "x (hour)" is renamed depends on which of them is learned first.
            and distinct.isdisjoint(map(get_date_column, distinct))
            and not (omits_keys and _scan_omissions(rows, parser, learned))
        ):
            columns: dict[str, Any] = dict.fromkeys(parser.zero_columns, np.zeros(len(rows)))
            for key, name in zip(keys, parser.resolve_names(names), strict=True):
                defaults = itertools.repeat(0.0 if name in parser.zero_columns else None)
                columns[name] = list(map(dict.get, rows, itertools.repeat(key), defaults))
            return _parse_columns(columns, parser, learned, errors)
    return _parse_each_row(rows, parser, learned, errors)


def _scan_omissions(rows: list[dict[Any, Any]], parser: ValueParser, learned: Mask) -> bool:
    """Record whether a learned row omits a known key, and return whether one turns sparse."""
    if not parser.watches_omissions:
        return False
    scanner, complete_keys = ValueParser(parser.catalog), None
    for x in itertools.compress(rows, learned):
        if not scanner.watches_omissions:
            break
        if x.keys() != complete_keys:
            with contextlib.suppress(BadRowError):  # which the parser reports
                scanner.parse_row(x, learn=True)
            if not scanner.may_omit_zeros and all(map(scanner.is_known_name, map(str, x))):
                complete_keys = x.keys()  # more rows with these keys change nothing
    if not scanner.update.is_sparse:
        parser.update.omits_keys = scanner.update.omits_keys
    return scanner.update.is_sparse


def _parse_each_row(
    rows: list[Any], parser: ValueParser, learned: Mask, errors: RowErrors
) -> SparseTable:
    names: list[Name] = []
    values: list[float] = []
    cell_counts = np.zeros(len(rows), np.int64)
    for row, (x, learn) in enumerate(zip(rows, learned.tolist(), strict=True)):
        try:
            cells = parser.parse_row(x, learn, row)
        except BadRowError as error:
            errors.append(error)
            continue
        names += cells
        values += cells.values()
        cell_counts[row] = len(cells)
    codes = dict(zip(dict.fromkeys(names), itertools.count()))
    cell_codes = np.fromiter(map(codes.__getitem__, names), np.int64, len(names))
    cell_rows = np.repeat(np.arange(len(rows)), cell_counts)
    return SparseTable(len(rows), list(codes), cell_rows, cell_codes, np.array(values, float))


def _parse_sparse_cells(
    table: SparseTable, parser: ValueParser, learned: Mask, errors: RowErrors
) -> Table:
    """Parse numbers with `NumericNames`. Columns that store their zeros are made dense."""
    if not (names := list(parser.zero_columns)):
        return _finish_cells(table, errors)
    matrix, rest = sparse.extract_columns(table, names)
    if not len(rest.values):
        return _parse_matrix(matrix, names, parser, learned, errors)
    if any(map(parser.counts_numbers, names)):
        return _parse_each_row(sparse.list_rows(table), parser, learned, errors)
    dense = _finish_table(
        DenseTable(table.length, names, np.asarray(matrix, float), []), parser, errors
    )
    return sparse.insert_columns(_finish_cells(rest, errors), names, dense.matrix)


def _finish_cells(table: SparseTable, errors: RowErrors) -> SparseTable:
    """The same as `_finish_table`, for columns that store neither zeros nor missing values."""
    table = table._replace(values=np.asarray(table.values, float))
    magnitudes = abs(table.values)
    if magnitudes.min(initial=1) > 0 and magnitudes.max(initial=0) <= MAX_VALUE:
        return table
    for cell in np.flatnonzero(np.isinf(magnitudes)).tolist():
        name = table.names[table.codes[cell]][0]
        errors.append(BadRowError(int(table.rows[cell]), f"column {name!r} is infinite"))
    table = table._replace(values=table.values.clip(-MAX_VALUE, MAX_VALUE))
    return sparse.select_cells(table, magnitudes > 0)
