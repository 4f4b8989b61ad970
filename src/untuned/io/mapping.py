"""Maps one file's columns to their roles, and converts its blocks to batches."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from untuned.core.arrays import Floats
from untuned.io.batch import Batch, ColumnRoles
from untuned.io.blocks import Block, FileParser
from untuned.io.delimited import NO_HEADER
from untuned.io.errors import DataError, Message, Parameter, UsageError, find_column
from untuned.io.examples import IMPORTANCE, LABEL, TAG, ExampleParser
from untuned.io.index_columns import find_index_columns
from untuned.io.limits import MAX_COLUMNS
from untuned.io.options import SAMPLE_ROWS, FormatOptions
from untuned.io.syntax import convert_to_text, drop_missing
from untuned.io.syntax_tracker import FileScanner, SyntaxTracker
from untuned.io.targets import (
    NUMERIC_TARGET,
    TEXT_LABELS,
    RowMessages,
    TargetColumnParser,
    add_row_messages,
    infer_target_kind,
    parse_weight_column,
    scan_target_kind,
)
from untuned.schema.catalog import SchemaUpdate
from untuned.schema.columns import Mask, RowErrors, SparseTable
from untuned.schema.inference import NUMBER
from untuned.schema.schema import Schema
from untuned.schema.targets import MAX_CLASSES, CodedLabels

MAX_HELD_CELLS = 2**22
MAX_BATCH_PROBABILITIES = 2**22  # each row gets one for each class


class ConvertedBlock(NamedTuple):
    batch: Batch
    bad_rows: RowMessages
    fatal_rows: RowMessages  # which `skip_bad` does not skip


class ColumnMapping:
    """Creating it records the file's syntax in `schema`, which must be the reader's own.

    `scan_file` lets later rows resolve an ambiguous decimal mark or date order.
    """

    def __init__(
        self,
        parser: FileParser,
        roles: ColumnRoles,
        options: FormatOptions,
        schema: Schema,
        *,
        is_first_file: bool,
        suggest_task: bool = True,
        scan_file: FileScanner = lambda _: (),
    ) -> None:
        self._parser, self._roles, self._schema = parser, roles, schema
        self._suggest_task = suggest_task
        #: What was left out or assumed. It grows while blocks are read and converted.
        self.warnings = parser.warnings
        sample, names = parser.sample, parser.sample.columns
        if is_first_file and parser.layout == "examples" and TAG in names and TAG not in roles.keep:
            roles.keep = [*roles.keep, TAG]
        self._keep = [find_column(name, names, "keep", parser.name) for name in roles.keep]
        self.time = roles.time and find_column(roles.time, names, "time", parser.name)
        #: The file's name for each feature, by the schema's name.
        self.features: dict[str, str] = {}
        if parser.layout == "examples":
            self.target = None if roles.predict_only else LABEL
            self.weight = IMPORTANCE if IMPORTANCE in names and not roles.predict_only else None
        else:
            self._check_numbered_columns(options.has_header)
            self._resolve_roles(is_first_file)
            self.features = self._match_features(names)
        time_features = (feature for feature, name in self.features.items() if name == self.time)
        self._time_feature = next(time_features, self.time or "")
        schema.key_column = roles.by or schema.key_column
        schema.declare_categorical(filter(None, [*roles.categorical, roles.by]))
        if isinstance(parser, ExampleParser) and not roles.predict_only:
            numbers = parser.list_sample_numbers(SAMPLE_ROWS)
            schema.declare_sparse_file([name for name in numbers if name not in roles.ignore])
        role_columns = set(filter(None, (self.target, self.weight, self.time, *self._keep)))
        used_columns = {*self.features.values(), *role_columns}
        for feature, name in self.features.items():
            self._require_flat_type(sample[name], t" Pass {Parameter('ignore', feature)}.")
        for name in role_columns:
            self._require_flat_type(sample[name], "")
        self._syntax = SyntaxTracker(
            parser, options, schema, self.features, self.warnings, scan_file
        )
        self._syntax.read_sample(name for name in names if name in used_columns)
        self._last_features: tuple[Block, Any] | None = None
        # In a JSON file the features come apart from the frame.
        selected = role_columns if parser.layout == "keys" else used_columns
        self.selected_columns = [name for name in names if name in selected]
        self.target_parser: TargetColumnParser | None = None
        if self.target and len(sample):
            self.target_parser = self._create_target_parser(sample[self.target])
        #: The columns that the parser may deliver as floats.
        self.float_columns: set[str] = set()
        self._update_float_columns()

    @property
    def description(self) -> str:
        return self._parser.description + ", with decimal commas" * (self._decimal == ",")

    @property
    def max_block_rows(self) -> int:
        """The rows to convert at once, given their classes and the zeros that they expand to."""
        class_count = (
            self.target_parser.class_count if self.target_parser else len(self._roles.classes)
        )
        max_rows = MAX_BATCH_PROBABILITIES // min(max(1, class_count), MAX_CLASSES)
        if self._parser.layout == "examples":
            return min(max_rows, self._schema.compute_max_sparse_rows())
        return max_rows

    @property
    def has_text_labels(self) -> bool:
        return self._roles.target_kind == TEXT_LABELS

    @property
    def time_format(self) -> str | None:
        """The date format of the time column, if that is a feature or the user gave one."""
        return self._schema.get_column(self._time_feature).date_format or self._syntax.given_format

    @property
    def _decimal(self) -> str:
        return self._syntax.decimal_mark

    def _update_float_columns(self) -> None:
        """Until a column's type is final, the schema needs its text: 007 may be a code."""
        if self._decimal == ".":
            features, is_final = self.features.items(), self._schema.is_final_number
            self.float_columns.update(name for feature, name in features if is_final(feature))
            if self.target and self._roles.target_kind == NUMERIC_TARGET:
                self.float_columns.add(self.target)
            self.float_columns -= {self.time, *self._keep}
        else:
            self.float_columns.clear()

    def _check_numbered_columns(self, has_header: bool) -> None:
        """Reject a file whose header, or lack of one, does not fit columns named by number."""
        roles, parser = self._roles, self._parser
        if parser.separator and not has_header and "0" in (roles.target, *roles.known_columns):
            raise DataError(
                t"{NO_HEADER} names the columns of {parser.name} from 1, but one named '0' is "
                t"expected. Count from 1, or add a header line such as 0,1,2."
            )
        absent = [name for name in roles.known_columns if name not in parser.sample]
        if parser.separator and not has_header and absent and absent[0].isdecimal():
            raise DataError(
                t"{parser.name} has no column {absent[0]}, which the model has learned. With "
                t"{NO_HEADER} each column must keep its position, so leave the target's empty."
            )
        target = roles.target if has_header and not roles.allow_unlabelled else None
        if target and target not in parser.sample and (advice := self._suggest_no_header(target)):
            raise UsageError(
                t"{Parameter('target')} names {target!r}, but {parser.name} has no such "
                t"column.{advice}"
            )

    def _suggest_no_header(self, name: str) -> Message | None:
        is_numbered = name.isdecimal() and self._parser.separator is not None
        return Message(t" If the file has no header, pass {NO_HEADER}.") if is_numbered else None

    def _resolve_roles(self, is_first_file: bool) -> None:
        roles, names, source = self._roles, self._parser.sample.columns, self._parser.name
        folded_names = {name.casefold() for name in names}
        if roles.allow_unlabelled and roles.target and roles.target.casefold() not in folded_names:
            self.target = self.weight = None
        else:
            self.target = roles.target and find_column(roles.target, names, "target", source)
            self.weight = roles.weight and find_column(roles.weight, names, "weight", source)
        if is_first_file and not roles.known_columns:
            roles.ignore = [find_column(name, names, "ignore", source) for name in roles.ignore]
            roles.categorical = [
                find_column(name, names, "categorical", source) for name in roles.categorical
            ]
            roles.by = roles.by and find_column(roles.by, names, "by", source)
        if roles.by and self._parser.layout == "columns":
            find_column(roles.by, names, "by", source)
        other_roles = self.weight, self.time, roles.by, *roles.ignore, *roles.categorical
        if self.target and self.target in other_roles:
            raise UsageError(f"{self.target!r} is the target, so no other option can name it.")

    def _match_features(self, names: list[str]) -> dict[str, str]:
        """Letter case matters only where the file has a known name in two spellings."""
        roles, known, file_names = self._roles, self._roles.known_columns, set(names)
        known_names = [*known, *roles.ignore, *filter(None, [roles.by])]
        by_folded_name = {name.casefold(): name for name in known_names if name not in file_names}
        features = {
            name if name in known else by_folded_name.get(name.casefold(), name): name
            for name in names
            if name not in (self.target, self.weight)
        }
        features = {
            feature: name for feature, name in features.items() if self._is_selected(feature)
        }
        self._drop_index_columns(features)
        if self._parser.layout == "columns" and known and features.keys().isdisjoint(known):
            example = next(iter(known))
            raise DataError(
                t"{self._parser.name} has none of the columns learned so far, such as {example!r}. "
                t"Its own begin with {names[0]!r}.{self._suggest_no_header(example) or ''}"
            )
        known |= {feature: NUMBER for feature in features if feature not in known}
        return features

    def _drop_index_columns(self, features: dict[str, str]) -> None:
        """An index leaks a sorted target. A model that learned one keeps getting it."""
        roles, index_columns = self._roles, find_index_columns(self._parser)
        declared = {*roles.known_columns, *roles.categorical, roles.by}
        for feature in [f for f, name in features.items() if name in index_columns]:
            if feature not in declared:
                warning = (
                    f"Left out {features.pop(feature)!r} of {self._parser.name}, which looks like "
                    "a frame's index. To learn from it, give it a name in the header."
                )
                self.warnings.append(Message(warning))

    def _is_selected(self, feature: str) -> bool:
        roles = self._roles
        is_known = feature in roles.known_columns or feature == roles.by
        return feature not in roles.ignore and (is_known or not roles.predict_only)

    def _require_flat_type(self, column: pl.Series, advice: object) -> None:
        if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object):
            raise DataError(
                t"{self._parser.name}: column {column.name!r} holds {column.dtype}, not numbers, "
                t"text or dates.{advice}"
            )

    def _create_target_parser(self, sample: pl.Series) -> TargetColumnParser:
        roles, source = self._roles, self._parser.name
        kind = roles.target_kind or infer_target_kind(sample, roles.task, self._decimal, source)
        roles.target_kind = kind
        target_parser = TargetColumnParser(kind, roles.classes, self._schema.match_case)
        # Without declared classes, a key's model would rule out those that it has not seen.
        if roles.by and not roles.classes and kind != NUMERIC_TARGET:
            codes, labels = target_parser.parse_column(sample, self._decimal, {})
            sampled = dict.fromkeys(labels[code] for code in codes if code >= 0)
            roles.classes = [label for label in sampled if label is not None]
        return target_parser

    def revise_task(self, blocks: Iterator[Block]) -> Iterator[Block]:
        """Hold back a pipe's blocks while its target is constant, and infer the task from them."""
        held: list[Block] = []
        values, cell_count = set[str](), 0
        for block in blocks:
            held.append(block)
            values.update(drop_missing(convert_to_text(block.frame[str(self.target)])).unique())
            cell_count += len(block.line_numbers) * block.frame.width
            if len(values) > 1 or cell_count > MAX_HELD_CELLS:
                break
        kind = scan_target_kind((block.frame[str(self.target)] for block in held), self._schema)
        if kind and kind != self._roles.target_kind:
            self._roles.target_kind, self.target_parser = kind, None
        yield from held
        yield from blocks

    def select_features(self, block: Block) -> Any:
        """Return the block's features under the schema's names, in a form that it parses."""
        if self._last_features is None or self._last_features[0] is not block:
            numeric_roles = self.weight, self.time, None if self.has_text_labels else self.target
            self._syntax.settle_decimal_mark(block.frame, filter(None, numeric_roles))
            features = self._rename_features(block)
            if self._parser.layout != "examples":
                features = self._syntax.read_dates(features)
            self._last_features = block, features
        return self._last_features[1]

    def _select_times(self, frame: pl.DataFrame) -> pl.Series | None:
        if not self.time:
            return None
        return convert_to_text(self._syntax.convert_serials(self._time_feature, frame[self.time]))

    def _rename_features(self, block: Block) -> Any:
        if block.features is None:
            columns = {feature: block.frame[name] for feature, name in self.features.items()}
            return pl.DataFrame(columns) if columns else [{}] * len(block.line_numbers)
        if isinstance(block.features, SparseTable):
            return block.features
        keys = dict.fromkeys(key for row in block.features for key in row)
        if self._parser.layout == "examples":
            names = {key: key for key in keys if key not in self._roles.ignore}
        else:
            renamed = {name: feature for feature, name in self.features.items()}
            names = {k: renamed.get(k, k) for k in keys if k not in (self.target, self.weight)}
            names = {key: name for key, name in names.items() if self._is_selected(name)}
        return [{names[k]: v for k, v in row.items() if k in names} for row in block.features]

    def convert_block(self, block: Block) -> ConvertedBlock:
        """Parse a block. Only the schema's syntax may change: the batch carries its update."""
        frame, row_count = block.frame, len(block.line_numbers)
        features = self.select_features(block)
        label_errors: RowMessages = {}
        weights = np.ones(row_count)
        if self.weight:
            weights = parse_weight_column(frame[self.weight], self._decimal, label_errors)
        targets: Floats | CodedLabels | None = None
        if self.target:  # a pipe may have delivered no row in time for the sample
            column = frame[self.target]
            self.target_parser = self.target_parser or self._create_target_parser(column)
            targets = self.target_parser.parse_column(
                column, self._decimal, label_errors, self._suggest_task
            )
        elif self._roles.target:
            targets = np.full(row_count, np.nan)
        learned = (weights > 0) & _find_labelled_rows(targets, row_count)
        learned[[*block.malformed_rows, *label_errors]] = False
        errors: RowErrors = []
        table, update = self._schema.infer_types(
            features,
            learned,
            errors,
            literal_numbers=self._parser.layout == "examples",
        )
        self._syntax.extend_update(update)
        bad_rows = {row: Message(reason) for row, reason in block.malformed_rows.items()}
        add_row_messages(bad_rows, errors)
        bad_rows = label_errors | bad_rows
        weights[list(bad_rows)] = 0
        fatal_rows: RowMessages = {}
        if self.target and self.target_parser and targets is not None:
            fatal_rows = self.target_parser.find_third_class(frame[self.target], targets, bad_rows)
            if case_match := self.target_parser.case_match:
                update.case_matches[self.target] = case_match
        batch = Batch(
            table,
            targets,
            weights,
            self._select_times(frame),
            update,
            sorted(bad_rows),
            pl.DataFrame({name: frame[name] for name in self._keep}),
            block.line_numbers,
            f"{self._parser.name}, {self._parser.line_unit}",
            block.bytes_read,
        )
        return ConvertedBlock(batch, bad_rows, fatal_rows)

    def commit_update(self, update: SchemaUpdate) -> None:
        """Apply the update of a batch that the reader is about to yield."""
        self._schema.apply_update(update)
        self._syntax.commit_update()
        known = self._roles.known_columns
        if self._parser.layout == "keys" and len(known) < MAX_COLUMNS:  # keys after the sample
            known |= {name: NUMBER for name in update.columns if name not in known}
        if update.columns or self._decimal != ".":
            self._update_float_columns()


def _find_labelled_rows(targets: Floats | CodedLabels | None, row_count: int) -> Mask:
    if isinstance(targets, CodedLabels):
        is_label = np.array([*(label is not None for label in targets.labels), False])
        return is_label.take(targets.codes)
    return np.zeros(row_count, bool) if targets is None else ~np.isnan(targets)
