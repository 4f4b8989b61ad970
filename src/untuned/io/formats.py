"""Opens a file with the parser of its format."""

import contextlib
import dataclasses
from collections.abc import Collection, Iterator

from untuned.io.batch import ColumnRoles
from untuned.io.blocks import FileParser
from untuned.io.delimited import DelimitedParser
from untuned.io.errors import DataError
from untuned.io.examples import SvmlightParser, VowpalWabbitParser
from untuned.io.inputs import InputFile
from untuned.io.json_array import JsonSource
from untuned.io.json_lines import JsonLinesParser
from untuned.io.options import FormatOptions
from untuned.io.source import ByteSource, ShardSpec
from untuned.io.streams import InputStream, open_stream
lazy from untuned.io.arff import ArffParser
lazy from untuned.io.columnar import ColumnarParser
lazy from untuned.io.partitions import PartitionedParser
lazy from untuned.io.workbook import export_sheet


@contextlib.contextmanager
def open_parser(
    file: InputFile, options: FormatOptions, roles: ColumnRoles, shard: ShardSpec
) -> Iterator[FileParser]:
    """A signature in the file's first bytes takes precedence over `options` and the extension."""
    with contextlib.ExitStack() as stack:
        stream = stack.enter_context(open_stream(file))
        file_format = stream.format or options.get_format(stream.content_name)
        named_columns = {
            name.casefold() for name in [*_list_role_columns(roles), *roles.known_columns]
        }
        categorical_columns: Collection[str] = ()
        parser: FileParser
        if file_format in ("parquet", "feather"):
            parser = columnar = ColumnarParser(stream, file_format, shard, named_columns)
            categorical_columns = columnar.declarations.categorical_columns
            _ignore_kept_index(roles, columnar.declarations.index_columns)
        elif stream.format == "excel":
            sheet_name, csv_file = export_sheet(stream, options, _list_header_names(roles))
            source = ByteSource(stack.enter_context(InputStream(csv_file)), shard=shard)
            source.name = stream.name
            parser = _create_delimited_parser(source, ",", options, roles)
            parser.description = parser.description.replace(
                "separated by commas", f"sheet {sheet_name!r}"
            )
        else:  # some programs export delimited text under a workbook's extension
            parser = _create_text_parser(stream, file_format, options, roles, shard)
        partitions = [p for p in file.optional_partitions if p[0].casefold() in named_columns]
        if partitions := [*partitions, *file.partitions]:
            if parser.layout == "examples":
                raise DataError(
                    f"{parser.name} is in the partition {partitions[0][0]!r}, but "
                    f"{parser.description} has no columns. Pass one partition's files."
                )
            parser = PartitionedParser(parser, partitions, categorical_columns)
        yield parser


def _create_text_parser(
    stream: InputStream,
    file_format: str,
    options: FormatOptions,
    roles: ColumnRoles,
    shard: ShardSpec,
) -> FileParser:
    live = _is_live(roles)
    if file_format in ("json", "jsonl"):
        json_source = JsonSource(stream, options.encoding, shard)
        return JsonLinesParser(json_source, live, _list_role_columns(roles), roles.known_columns)
    if file_format == "arff":
        return ArffParser(ByteSource(stream, options.encoding), live, shard)
    source = ByteSource(stream, options.encoding, shard)
    if file_format in ("vw", "svmlight"):
        parser_class = VowpalWabbitParser if file_format == "vw" else SvmlightParser
        has_roles = roles.ignore or roles.categorical or roles.by
        return parser_class(source, live, use_tokenizer=not has_roles)
    separator = options.separator or ("\t" if file_format == "tsv" else None)
    return _create_delimited_parser(source, separator, options, roles)


def _create_delimited_parser(
    source: ByteSource, separator: str | None, options: FormatOptions, roles: ColumnRoles
) -> DelimitedParser:
    known_names = _list_header_names(roles)
    return DelimitedParser(source, separator, known_names, _is_live(roles), options.has_header)


def _list_header_names(roles: ColumnRoles) -> list[str]:
    """Return the names of which a header must have at least one."""
    names = [roles.target] if roles.target else []
    return names if names and not roles.allow_unlabelled else [*names, *roles.known_columns]


def _is_live(roles: ColumnRoles) -> bool:
    """Return whether a pipe's rows can be answered without a sample that shows the task."""
    return bool(roles.task or not roles.target)


def _list_role_columns(roles: ColumnRoles) -> list[str]:
    names = [roles.target, roles.weight, roles.time, roles.by, *roles.keep]
    return list(filter(None, names + roles.ignore + roles.categorical))


def _ignore_kept_index(roles: ColumnRoles, index_columns: Collection[str]) -> None:
    """Copying an index to the predictions must not make it a feature."""
    other_names = [*_list_role_columns(dataclasses.replace(roles, keep=[])), *roles.known_columns]
    kept_only = set(map(str.casefold, roles.keep)) - set(map(str.casefold, other_names))
    roles.ignore = roles.ignore + [name for name in index_columns if name.casefold() in kept_only]
