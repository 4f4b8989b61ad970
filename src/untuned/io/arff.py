"""Weka's ARFF format: typed attributes, then dense or sparse rows."""

import itertools
import re
from collections import Counter
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from untuned.io.blocks import Block, Layout
from untuned.io.errors import DataError, Message
from untuned.io.limits import MAX_BLOCK_CELLS, validate_column_count
from untuned.io.lines import MalformedLineError
from untuned.io.options import SAMPLE_ROWS
from untuned.io.source import ByteSource, ShardSpec
from untuned.io.text import LineBuffer

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_ATTRIBUTE = re.compile(
    rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\{{.*\}}|\w+)\s*(.*)", re.IGNORECASE
)
_TOKEN = re.compile(rf"""{_QUOTED}|[^\s,{{}}%'"][^\s,{{}}%]*|%.*|\S""")
_NEEDS_TOKENIZER = re.compile(r"""[\s{}%'"]""")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_DEFAULT_DATE_FORMAT = "yyyy-MM-dd'T'HH:mm:ss"
#: From Java's SimpleDateFormat. A run of one letter that is not listed is looked up by that letter.
_DATE_FIELDS = {
    **{"y": "%Y", "yy": "%y", "M": "%m", "MMM": "%b", "MMMM": "%B", "d": "%d", "D": "%j"},
    **{"E": "%a", "EEEE": "%A", "H": "%H", "h": "%I", "a": "%p", "m": "%M", "s": "%S"},
    **{"S": "%3f", "Z": "%#z", "X": "%#z"},
}

type Line = tuple[int, str]  # its number, from 1, and its text


class Attribute(NamedTuple):
    name: str
    kind: str  # numeric, nominal, string or date
    default: str | None = None  # the value that a sparse row omits
    levels: tuple[str, ...] = ()
    date_format: str = ""


class ArffParser:
    """`source` must not be sharded, since every shard needs the header, however long it is."""

    line_unit, description = "line", "ARFF"
    layout: Layout = "columns"
    separator: str | None = ","
    unnamed_columns: Collection[str] = ()

    def __init__(self, source: ByteSource, live: bool, shard: ShardSpec) -> None:
        self.name, self._source, self._shard = source.name, source, shard
        self._chunks = _read_lines(LineBuffer(source, live, min_lines=1))
        self.warnings: list[Message] = []
        self._attributes: list[Attribute] = []
        self._head = self._read_header()
        self._max_block_rows = 1 + MAX_BLOCK_CELLS // len(self._attributes)
        sample_rows = min(SAMPLE_ROWS, self._max_block_rows)
        while len(self._head) < sample_rows and not (live and source.is_pipe and self._head):
            if (lines := next(self._chunks, None)) is None:
                break
            self._head += lines
        names = {attribute.name for attribute in self._attributes}
        self.sample = self._create_block(self._head[:sample_rows], names).frame

    def _read_header(self) -> list[Line]:
        """Read the attributes, and return the rows that follow them in their last chunk."""
        for lines in self._chunks:
            for index, (line_number, line) in enumerate(lines):
                if line.lower().startswith("@data") and self._attributes:
                    name, count = Counter(a.name for a in self._attributes).most_common(1)[0]
                    if count > 1:
                        raise DataError(f"{self.name}: {count} attributes are named {name[:60]!r}.")
                    return lines[index + 1 :]
                try:
                    if not line.lower().startswith("@relation"):
                        self._attributes.append(_parse_attribute(line))
                except MalformedLineError as error:
                    raise DataError(f"{self.name}, line {line_number:,}: {error}.") from None
                validate_column_count(len(self._attributes), self.name)
        raise DataError(f"{self.name} has no @data line, which ends an ARFF header.")

    def read_blocks(
        self, selected_columns: Collection[str], float_columns: Collection[str]
    ) -> Iterator[Block]:
        shard_index, shard_count, block_bytes = self._shard
        selected, offset = set(selected_columns), 0
        for lines in itertools.chain([self._head], self._chunks):
            offsets = offset + np.cumsum([0, *(len(line) for _, line in lines)])
            is_selected, offset = offsets // block_bytes % shard_count == shard_index, offsets[-1]
            for batch in itertools.batched(
                itertools.compress(lines, is_selected), self._max_block_rows, strict=False
            ):
                yield self._create_block(list(batch), selected)

    def _create_block(self, lines: list[Line], selected: Collection[str]) -> Block:
        rows: list[list[str | None]] = []
        malformed_rows = {}
        defaults = [attribute.default for attribute in self._attributes]
        for row, (_, line) in enumerate(lines):
            try:
                rows.append(_parse_row(line, defaults))
            except MalformedLineError as error:
                rows.append([None] * len(defaults))
                malformed_rows[row] = str(error)
        columns, cells_by_column = [], zip(*rows, strict=True) if rows else itertools.repeat(())
        for attribute, cells in zip(self._attributes, cells_by_column, strict=False):
            if attribute.name in selected:
                text = pl.Series(attribute.name, cells, pl.String)
                columns.append(_convert_cells(text, attribute))
                for row in (columns[-1].is_null() & text.is_not_null()).arg_true():
                    cause = f"{text[row][:60]!r} does not fit its declared {attribute.kind} type"
                    malformed_rows.setdefault(row, f"column {attribute.name!r}: {cause}")
        line_numbers = np.array([line_number for line_number, _ in lines], np.int64)
        return Block(pl.DataFrame(columns), line_numbers, malformed_rows, self._source.position)


def _read_lines(buffer: LineBuffer) -> Iterator[list[Line]]:
    """Yield each chunk's lines that are neither blank nor comments."""
    for data in buffer.read_chunks():
        buffer.decode(data)  # rejects bytes that are not text
        lines = [line.decode().strip() for line in data.splitlines()]
        numbered = enumerate(lines, buffer.line_number)
        buffer.line_number += len(lines)
        yield [(number, line) for number, line in numbered if line and line[0] != "%"]


def _parse_attribute(line: str) -> Attribute:
    if not (match := _ATTRIBUTE.fullmatch(line)):
        raise MalformedLineError(f"expected '@attribute NAME TYPE' in ARFF; got {line[:60]!r}")
    name, kind = _unquote(match[1]).strip(), match[2].lower()
    if kind.startswith("{"):
        tokens = _split_tokens(match[2])[1:-1]
        levels = tuple(_unquote(token) for token in tokens if token != ",")
        return Attribute(name, "nominal", next(iter(levels), None), levels)
    if kind in ("numeric", "real", "integer"):
        return Attribute(name, "numeric", "0")
    if kind == "date":
        pattern = " ".join(map(_unquote, _split_tokens(match[3]))) or _DEFAULT_DATE_FORMAT
        date_format = re.sub(r"'([^']*)'|([A-Za-z])\2*", _convert_date_field, pattern)
        return Attribute(name, kind, date_format=date_format)
    if kind == "string":
        return Attribute(name, kind)
    raise MalformedLineError(
        f"attribute {name!r} has the type {kind!r}; expected numeric, nominal, string or date"
    )


def _convert_date_field(match: re.Match[str]) -> str:
    if not match[2]:
        return match[1] or "'"
    if field := _DATE_FIELDS.get(match[0], _DATE_FIELDS.get(match[2])):
        return field
    raise MalformedLineError(f"the date format has the unsupported field {match[0]!r}")


def _split_tokens(text: str) -> list[str]:
    tokens = _TOKEN.findall(text)
    if "'" in tokens or '"' in tokens:
        raise MalformedLineError("a quote is opened and never closed")
    return [token for token in tokens if token[0] != "%"]


def _unquote(token: str) -> str:
    if not token.startswith(("'", '"')):
        return token
    return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), token[1:-1])


def _parse_row(line: str, defaults: list[str | None]) -> list[str | None]:
    """As in Weka, any run of commas and spaces separates two values."""
    tokens = _split_tokens(line) if _NEEDS_TOKENIZER.search(line) else line.split(",")
    tokens = [token for token in tokens if token not in ("", ",")]
    if "{" in tokens[1:]:
        raise MalformedLineError(
            "it has an instance weight in braces; make the weights an attribute"
        )
    values = [None if token == "?" else _unquote(token) for token in tokens]
    if tokens[:1] != ["{"]:
        if len(values) != len(defaults):
            raise MalformedLineError(
                f"it has {len(values)} values, but the header has {len(defaults)} attributes"
            )
        return values
    if tokens[-1] != "}" or len(tokens) % 2:
        raise MalformedLineError("a sparse row needs pairs of an index and a value, in braces")
    row = defaults.copy()
    for index, value in zip(tokens[1:-1:2], values[2::2], strict=True):
        if not (index.isdecimal() and len(index) < 10 and int(index) < len(row)):
            raise MalformedLineError(f"{index[:60]!r} is not an index from 0 to {len(row) - 1}")
        row[int(index)] = value
    return row


def _convert_cells(text: pl.Series, attribute: Attribute) -> pl.Series:
    """A cell that does not fit the attribute's type becomes null."""
    match attribute.kind:
        case "nominal":
            return text.set(~text.is_in(attribute.levels), None).cast(pl.Categorical)
        case "numeric":
            # Text keeps all the digits of an id. With a leading zero, it would be read as a code.
            is_invalid = text.cast(pl.Float64, strict=False).is_null()
            return text.set(is_invalid, None).str.replace(r"^0+([0-9])", "$1")
        case "date":
            return _parse_dates(text, attribute.date_format)
    return text


def _parse_dates(text: pl.Series, date_format: str) -> pl.Series:
    has_date, has_time = re.search("%[Yy]", date_format), re.search("%[HI]", date_format)
    dtype = pl.Datetime if has_date and has_time else pl.Time if has_time else pl.Date
    try:
        return text.str.strptime(dtype, date_format, strict=False)
    except pl.exceptions.PolarsError as error:
        raise DataError(
            f"The date format of attribute {text.name!r} is unusable: {error}"
        ) from None
