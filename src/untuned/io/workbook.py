"""Workbooks. A sheet is exported as CSV, so that it is read exactly as that CSV file would be."""

import importlib.util
import os
import pickle
import subprocess
import sys

from untuned.core.extras import require_extra
from untuned.io.errors import DataError, InputError
from untuned.io.inputs import InputFile
from untuned.io.limits import MAX_SHEET_CELLS, MAX_WORKBOOK_MEMORY_BYTES
from untuned.io.options import FormatOptions
from untuned.io.streams import InputStream


def export_sheet(
    stream: InputStream, options: FormatOptions, known_names: list[str]
) -> tuple[str, InputFile]:
    """Return the selected sheet's name, and a CSV file that lives as long as `stream`.

    fastexcel allocates a sheet's whole rectangle, and aborts if it cannot, as for one cell in
    the far corner. So it runs in a child process with a memory limit.
    """
    with require_extra("excel"):
        for package in ("fastexcel", "pyarrow"):
            if importlib.util.find_spec(package) is None:
                raise ModuleNotFoundError(name=package)
    csv_path = stream.create_temporary_path()
    arguments = stream.name, stream.get_seekable_path(), csv_path, options, known_names
    threads = {"POLARS_MAX_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}  # each reserves memory
    process = subprocess.run(
        [sys.executable, "-P", "-m", "untuned.io.sheet_export"],
        input=pickle.dumps(arguments),
        capture_output=True,
        env=os.environ | threads | {"PYTHONPATH": os.pathsep.join(sys.path), "RUST_BACKTRACE": "0"},
    )
    if process.returncode:
        cause = process.stderr.decode(errors="replace").strip()
        if "memory" in cause.lower():
            raise DataError(
                f"{stream.name} exceeds the limit of {MAX_SHEET_CELLS:,} cells in a sheet or "
                f"{MAX_WORKBOOK_MEMORY_BYTES >> 30} GB of memory. Delete any stray cell far from "
                "the table, or save the sheet as CSV."
            )
        cause = cause.rpartition("\n")[2] or f"its export ended with status {process.returncode}"
        raise DataError(f"{stream.name} cannot be read as a workbook: {cause}")
    result = pickle.loads(process.stdout)
    if isinstance(result, InputError):
        raise result
    return result, InputFile(str(csv_path), csv_path.stat().st_size)
