"""The options that several commands share."""

import enum
import os
import stat
import sys
from pathlib import Path
from typing import Annotated, Any, TextIO

from typer import Argument, Option

from untuned.io.errors import UsageError
lazy from untuned.core.files import find_descriptor, require_writable
lazy from untuned.io.inputs import convert_file_url, is_data_path, walk_directory


class FileFormat(enum.StrEnum):
    csv = "csv"
    tsv = "tsv"
    parquet = "parquet"
    feather = "feather"
    excel = "excel"
    json = "json"
    jsonl = "jsonl"
    arff = "arff"
    vw = "vw"
    svmlight = "svmlight"


def create_option(metavar: str, help: str, *names: str, **constraints: Any) -> Any:
    return Option(*names, metavar=metavar, help=help, **constraints)


Files = Annotated[
    list[str],
    Argument(
        metavar="FILE...",
        help="CSV, Parquet, Feather, Excel, JSON, ARFF, VW or svmlight, compressed or not; "
        "a directory or a URL; - is standard input.",
    ),
]
ModelPath = Annotated[str, Argument(metavar="MODEL", help="A file written by --model.")]
Keep = Annotated[
    list[str] | None, create_option("COL", "Copy a column to the predictions. Repeatable.")
]
SavedModel = Annotated[str | None, create_option("OUT", "Save the model here.", "--model")]
Resume = Annotated[str | None, create_option("MODEL", "Resume training from a saved model.")]
Predictions = Annotated[
    str | None, create_option("OUT", "Write the online predictions; - is standard output.")
]
Report = Annotated[str | None, create_option("OUT.html", "Write an HTML report.")]
Quantiles = Annotated[
    str | None, create_option("LIST", "Quantile levels to predict, as in 0.1,0.5,0.9.")
]
Interval = Annotated[
    float | None, create_option("P", "Predict an interval with coverage P, as in 0.9.")
]
Time = Annotated[
    str | None, create_option("COL", "Predict all rows of a time step before learning any.")
]
Weight = Annotated[str | None, create_option("COL", "The column of row weights.")]
AsJson = Annotated[bool, Option("--json", help="Print one JSON object instead of the summary.")]
SkipBad = Annotated[
    bool,
    Option("--skip-bad", help="Skip and count bad rows, instead of stopping."),
]
SkipRows = Annotated[
    int | None, create_option("N", "Skip N rows. By default, those that --resume has read.", min=0)
]
Format = Annotated[
    FileFormat | None, Option(help="By default, inferred from the first bytes or the extension.")
]
Separator = Annotated[
    str | None, create_option("CHAR", "By default, inferred from the first rows.")
]
Decimal = Annotated[str | None, create_option("CHAR", "By default, inferred from the numbers.")]
Encoding = Annotated[str | None, create_option("NAME", "By default, UTF-8.")]
DateFormat = Annotated[
    str | None,
    create_option("FORMAT", "Such as %d/%m/%Y, or excel. By default, inferred from the dates."),
]
NoHeader = Annotated[
    bool, Option("--no-header", help="The first row is data. Columns are named 1, 2 and so on.")
]
Sheet = Annotated[
    str | None, create_option("NAME", "A workbook's sheet. By default, the only one with data.")
]


def parse_number(text: str, option: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise UsageError(f"{option} needs a number, such as 0.5; got {text!r}.") from None


def parse_quantiles(text: str | None) -> list[float] | None:
    if text is None:
        return None
    return sorted({parse_number(level, "--quantiles") for level in text.split(",")})


def resolve_delay(delay: int | None, horizon: int | None) -> int | None:
    if delay is not None and horizon not in (None, delay + 1):
        raise UsageError(f"--delay {delay} is horizon {delay + 1}, which contradicts --horizon.")
    return delay if horizon is None else horizon - 1


def drop_unset(**settings: object) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if value is not None}


def check_outputs(outputs: dict[str, str | None], inputs: list[str | None]) -> None:
    """Reject, before any work, an output that is unwritable or is an input or another output."""
    paths = [convert_file_url(path) for path in inputs if path]
    directories = [Path(path) for path in paths if path != "-" and Path(path).is_dir()]
    paths += [str(file) for directory in directories for file in walk_directory(directory)]
    used_files = [_identify_file(sys.stdin if path == "-" else path) for path in paths]
    for option, path in outputs.items():
        if path is None:
            continue
        is_stdout = path == "-" or find_descriptor(path) == 1
        if path == "-" and option in ("--model", "--report"):
            raise UsageError(f"{option} needs a file name.")
        identity = _identify_file(sys.stdout if is_stdout else path)
        if identity is not None and identity in used_files:
            raise UsageError(f"{option} {path} would overwrite another of this command's files.")
        if not is_stdout:
            _require_outside(directories, option, path)
            require_writable(Path(path))
        used_files.append(identity)


def _require_outside(directories: list[Path], option: str, path: str) -> None:
    output = Path(path).resolve()
    for directory in directories:
        root = directory.resolve()
        if output.is_relative_to(root) and is_data_path(output.relative_to(root)):
            raise UsageError(
                f"{option} {path} is in the input directory {directory}, so a later run would "
                "read it as data. Write it elsewhere."
            )


def _identify_file(file: str | TextIO) -> object:
    """Return a value that is equal for all paths of one file, or None for a pipe or a device."""
    try:
        status = Path(file).stat() if isinstance(file, str) else os.fstat(file.fileno())
    except OSError:
        return os.path.realpath(file) if isinstance(file, str) else None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None
