"""Writes a workbook's sheet as CSV. `workbook.py` runs this module in a child process."""

import contextlib
import pickle
import re
import sys
import zipfile
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
lazy import resource

import polars as pl
lazy import fastexcel

from untuned.io.errors import DataError, InputError, Parameter, UsageError
from untuned.io.limits import MAX_SHEET_CELLS, MAX_WORKBOOK_MEMORY_BYTES, validate_column_count
from untuned.io.options import MAX_TITLE_ROWS, FormatOptions

_ERROR_CELLS = {
    **{"Div0": "#DIV/0!", "NA": "#N/A", "Name": "#NAME?", "Null": "#NULL!", "Num": "#NUM!"},
    **{"Ref": "#REF!", "Value": "#VALUE!"},
}
_DATETIME = r"^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d(\.\d+)?$"
_EPOCH, _MAX_DURATION = "1899-12-31", "1900-03-01"  # as fastexcel spells a time or a duration
#: A formula with no value. One of type "str" has been evaluated, to empty text.
_UNEVALUATED_FORMULA = re.compile(
    rb'<c r="([A-Z]+([0-9]+))"(?![^<>]*t="str")[^<>]*>'
    rb"<f\b[^<>]*>(?:[^<]*</f>)?(?:<v ?/>|<v></v>)?</c>"
)


def write_sheet(
    name: str, path: Path, csv_path: Path, options: FormatOptions, known_names: list[str]
) -> str:
    """Write a line for each row, from the sheet's first. Return the sheet's name."""
    try:
        workbook = fastexcel.read_excel(path.read_bytes())
    except fastexcel.FastExcelError:
        raise DataError(f"{name} is not a valid workbook, or it is encrypted.") from None
    sheet = _select_sheet(name, workbook, options.sheet, known_names if options.has_header else [])
    sheet_name, label = sheet.name, f"{name}, sheet {sheet.name!r},"
    if not sheet.height:
        raise DataError(f"{label} is empty.")
    if sheet.height * sheet.width > MAX_SHEET_CELLS:
        raise MemoryError
    validate_column_count(sheet.width, label)
    text = _read_text(sheet)
    del sheet
    if cell := _find_unevaluated_formula(path, sheet_name, len(text[0])):
        raise DataError(
            f"{label} has a formula with no saved value in cell {cell}. "
            "Open the workbook in a spreadsheet program, and save it."
        )
    numbers = _load_sheet(workbook, sheet_name, "float").to_polars()
    columns = [_format_dates(_restore_digits(*pair)) for pair in zip(text, numbers, strict=True)]
    if options.decimal == ",":  # it describes the text cells, so the numeric cells must follow it
        flags = _load_sheet(workbook, sheet_name, "boolean").to_polars()  # null for text
        columns = [
            column.zip_with(flag.is_null(), column.str.replace(".", ",", literal=True))
            for column, flag in zip(columns, flags, strict=True)
        ]
    pl.DataFrame(columns).write_csv(csv_path, include_header=False)
    return sheet_name


def _load_sheet(workbook: fastexcel.ExcelReader, name: str, dtype: Any) -> fastexcel.ExcelSheet:
    """One type for all cells, since inferred types would turn the cells that differ into nulls."""
    return workbook.load_sheet(name, header_row=None, skip_rows=0, dtypes=dtype)


def _select_sheet(
    name: str, workbook: fastexcel.ExcelReader, sheet_name: str | None, known_names: list[str]
) -> fastexcel.ExcelSheet:
    names, parameter = workbook.sheet_names, Parameter("sheet")
    if sheet_name is not None:
        if matches := [other for other in names if other.casefold() == sheet_name.casefold()]:
            return _load_sheet(workbook, matches[0], "string")
        listed = ", ".join(map(repr, names))
        raise UsageError(t"{parameter} names {sheet_name!r}, but {name} has the sheets {listed}.")
    sheets = [sheet for n in names if (sheet := _load_sheet(workbook, n, "string")).width]
    sheets = [sheet for sheet in sheets if sheet.visible == "visible"] or sheets
    if len(sheets) > 1:
        sheets = [sheet for sheet in sheets if _has_any_name(sheet, known_names)] or sheets
    if len(sheets) > 1:
        listed = ", ".join(repr(sheet.name) for sheet in sheets)
        raise UsageError(t"{name} has data in the sheets {listed}. Choose one with {parameter}.")
    if not sheets:
        raise DataError(f"{name} is empty.")
    return sheets[0]


def _has_any_name(sheet: fastexcel.ExcelSheet, names: list[str]) -> bool:
    cells = (cell for row in sheet.to_polars().head(MAX_TITLE_ROWS).iter_rows() for cell in row)
    folded = {cell.strip().casefold() for cell in cells if cell}
    return not folded.isdisjoint(map(str.casefold, names))


def _read_text(sheet: fastexcel.ExcelSheet) -> list[pl.Series]:
    """Return the columns, with error cells spelled as a spreadsheet program exports them."""
    batch, errors = sheet.to_arrow_with_errors()
    error_cells: dict[int, dict[int, str]] = {}
    for error in errors.errors if errors else []:
        (row, column), kind = error.offset_position, re.search(r"Error\((\w+)\)", error.detail)
        error_cells.setdefault(column, {})[row] = _ERROR_CELLS.get(
            kind[1] if kind else "", "#ERROR!"
        )
    columns = pl.DataFrame(batch).get_columns()
    for index, cells in error_cells.items():
        columns[index].scatter(list(cells), list(cells.values()))
    return columns


def _restore_digits(text: pl.Series, numbers: pl.Series) -> pl.Series:
    """As text, fastexcel rounds a number to nine decimal places."""
    is_exact = (text.cast(pl.Float64, strict=False) == numbers).fill_null(True)
    return text.zip_with(is_exact, numbers.cast(pl.String))


def _format_dates(text: pl.Series) -> pl.Series:
    """fastexcel spells every date, time of day and duration as a date with a time."""
    is_datetime = text.str.contains(_DATETIME).fill_null(False)
    datetimes = text.filter(is_datetime)
    if datetimes.str.starts_with(_EPOCH).all():
        formatted = text.str.slice(len(_EPOCH) + 1)
    elif (datetimes < _MAX_DURATION).all() and (datetimes > _EPOCH).all():
        parsed = text.str.to_datetime("%F %T%.f", strict=False)
        durations = parsed - pl.Series([_EPOCH]).str.to_datetime("%F")
        formatted = durations.dt.total_seconds(fractional=True).cast(pl.String)
    elif datetimes.str.ends_with(" 00:00:00").all():
        formatted = text.str.head(len(_EPOCH))
    else:
        return text
    return text.zip_with(~is_datetime, formatted)


def _find_unevaluated_formula(path: Path, sheet_name: str, row_count: int) -> str | None:
    """Scripts write such formulas, which fastexcel reads as empty. A totals row may have them."""
    with contextlib.suppress(zipfile.BadZipFile, KeyError), zipfile.ZipFile(path) as archive:
        sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
        sheet = next(sheet for sheet in sheets if sheet.get("name") == sheet_name)
        identifier = next(value for key, value in sheet.items() if key.endswith("}id"))
        relations = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        target = next(r.attrib["Target"] for r in relations if r.get("Id") == identifier)
        xml = archive.read(target[1:] if target.startswith("/") else f"xl/{target}")
        if (match := _UNEVALUATED_FORMULA.search(xml)) and int(match[2]) < row_count:
            return match[1].decode()
    return None


def main() -> None:
    with contextlib.suppress(ImportError, ValueError):  # on Windows, or under a lower limit
        resource.setrlimit(resource.RLIMIT_DATA, (MAX_WORKBOOK_MEMORY_BYTES,) * 2)
    result: str | InputError
    try:
        result = write_sheet(*pickle.load(sys.stdin.buffer))
    except InputError as error:
        result = error
    except fastexcel.FastExcelError as error:
        sys.exit(str(error).partition("\n")[0])
    pickle.dump(result, sys.stdout.buffer)


if __name__ == "__main__":
    main()
