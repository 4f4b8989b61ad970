"""Vowpal Wabbit's text format and svmlight: a label, then features, with absent ones zero."""

import itertools
import re
from collections.abc import Collection

import numpy as np
import polars as pl

from untuned.io.blocks import Block, Layout
from untuned.io.limits import MAX_COLUMNS
from untuned.io.lines import MIN_BULK_BYTES, LineParser, MalformedLineError, Row, create_text_frame
from untuned.io.options import SAMPLE_ROWS
from untuned.io.source import ByteSource
from untuned.io.tokenizer import Tokenizer
from untuned.schema.text_series import encode_text

LABEL, IMPORTANCE, TAG = "label", "importance", "tag"
_PLAIN_LABEL = r"^([-+.0-9eE]+) "
_VW_TOKEN = re.compile(r"[^ \t]+")  # other white space, such as a no-break space, is text
_SPACE_AFTER_COLON = re.compile(r":[ \t]+(?=[^ \t])")
_DECIMAL_COMMA = re.compile(r"[-+]?[\d.]*,[\d.,]+")


class ExampleParser(LineParser):
    layout: Layout = "examples"
    fields: tuple[str, ...]

    def __init__(self, source: ByteSource, live: bool, use_tokenizer: bool) -> None:
        """Without `use_tokenizer` every line is parsed alone, so that features can have roles."""
        super().__init__(source, live)
        self.sample = create_text_frame(self.read_sample_rows(SAMPLE_ROWS), self.fields)
        has_namespaces = isinstance(self, VowpalWabbitParser)
        self._tokenizer = Tokenizer(has_namespaces) if use_tokenizer else None

    def parse_bulk(
        self, data: bytes, selected_columns: Collection[str], float_columns: Collection[str]
    ) -> Block | None:
        if not self._tokenizer or len(data) <= MIN_BULK_BYTES:
            return None
        if (tokenized := self._tokenizer.tokenize(data)) is None:
            return None
        heads, table = tokenized
        frame = self._parse_heads(heads, selected_columns)
        if frame is None or np.any(table.rows[MAX_COLUMNS:] == table.rows[:-MAX_COLUMNS]):
            return None
        line_numbers = self._buffer.line_number + np.arange(table.length)
        return Block(frame, line_numbers, {}, self._buffer.source.position, table)

    def _parse_heads(
        self, heads: pl.Series, selected_columns: Collection[str]
    ) -> pl.DataFrame | None:
        """Parse each distinct head once. A label that is a plain number is factored out first."""
        labels = heads.str.extract(_PLAIN_LABEL)
        _, codes, distinct = encode_text(heads.str.replace(_PLAIN_LABEL, "0 "))
        try:
            rows = [self.parse_line(head, selected_columns) for head in distinct]
        except MalformedLineError:
            return None
        if not all(row and not row.features for row in rows):
            return None
        frame = create_text_frame([row.fields for row in rows if row], selected_columns)
        frame = frame[codes] if selected_columns else frame
        if LABEL in selected_columns:
            frame = frame.with_columns(labels.fill_null(frame[LABEL]).alias(LABEL))
        return frame


class VowpalWabbitParser(ExampleParser):
    """``[label [importance [base]]] [tag]|namespace[:scale] name[:value] ... |namespace ...``"""

    description, fields = "Vowpal Wabbit", (LABEL, IMPORTANCE, TAG)

    def parse_line(self, line: str, selected_columns: Collection[str] | None) -> Row:
        head, *namespaces = line.split("|")
        if not namespaces:
            raise MalformedLineError("it has no | before its features")
        tokens, fields = _VW_TOKEN.findall(head), {LABEL: "", IMPORTANCE: "1"}
        if tokens and (tokens[-1].startswith("'") or head[-1] not in " \t"):
            fields[TAG] = tokens.pop().removeprefix("'")
        if len(tokens) > 3:
            raise MalformedLineError(
                "it has more before the | than a label, importance, base and tag"
            )
        fields.update(zip((LABEL, IMPORTANCE), tokens, strict=False))
        _require_one_label(fields[LABEL])
        features: dict[str, float | str] = {}
        if len(tokens) == 3:
            _add_feature(features, "(base)", _parse_value(tokens[2], tokens[2]))
        for namespace in namespaces:
            _parse_namespace(namespace, features)
        return Row(fields, features)


def _parse_namespace(text: str, features: dict[str, float | str]) -> None:
    tokens, prefix, scale = _VW_TOKEN.findall(_SPACE_AFTER_COLON.sub(":", text)), "", 1.0
    if text[:1].strip(" \t"):
        first = tokens.pop(0)
        prefix, colon, value = first.partition(":")
        prefix, scale = prefix and prefix + "^", _parse_value(value, first) if colon else 1.0
    anonymous_indexes = itertools.count()
    for token in tokens:
        name, colon, value = token.partition(":")
        name = prefix + (name or f":{next(anonymous_indexes)}")
        try:
            _add_feature(features, name, scale * (_parse_value(value, token) if colon else 1.0))
        except MalformedLineError:
            if not value or _DECIMAL_COMMA.fullmatch(value):
                raise
            if name in features:  # a column has one level a row, so further ones become features
                _add_feature(features, f"{name}:{value}", scale)
            else:
                features[name] = value


class SvmlightParser(ExampleParser):
    """``label [qid:n] index:value ... [# comment]``"""

    description, fields = "svmlight", (LABEL, "qid")

    def parse_line(self, line: str, selected_columns: Collection[str] | None) -> Row | None:
        tokens = line.partition("#")[0].split()
        if not tokens:
            return None
        fields = {LABEL: "" if ":" in tokens[0] else tokens.pop(0)}
        _require_one_label(fields[LABEL])
        features: dict[str, float | str] = {}
        for token in tokens:
            index, _, value = token.partition(":")
            if index == "qid":
                fields[index] = value
            elif index.isascii() and index.isdigit():
                _add_feature(features, index.lstrip("0") or "0", _parse_value(value, token))
            else:
                raise MalformedLineError(f"{token[:60]!r} is not index:value")
        return Row(fields, features)


def _require_one_label(label: str) -> None:
    if "," in label or ":" in label:
        raise MalformedLineError(
            f"{label[:60]!r} is not one label (a decimal comma, several labels or a cost)"
        )


def _parse_value(value: str, token: str) -> float:
    try:
        if value.isascii() and "_" not in value:  # Python reads more than C does
            return float(value)
    except ValueError:
        pass
    raise MalformedLineError(f"{token[:60]!r} needs a number, with a point as its decimal mark")


def _add_feature(features: dict[str, float | str], name: str, value: float) -> None:
    """Duplicates are summed, and a zero is the same as no feature."""
    if name in features:
        previous = features.pop(name)
        if isinstance(previous, str):
            _add_feature(features, f"{name}:{previous}", 1.0)
        else:
            value += previous
    if value:
        features[name] = value
