"""Locates Vowpal Wabbit, which has no wheel for Python 3.15 and runs in a separate environment."""

import functools
import os
import subprocess
import sys


@functools.cache
def find_vw_python() -> str | None:
    """Return the interpreter that `VW_PYTHON` names. If it is unset, warn once and return None."""
    interpreter = os.environ.get("VW_PYTHON")
    if not interpreter:
        print(
            "Vowpal Wabbit is skipped: VW_PYTHON is not set. Set it to a Python 3.14 interpreter "
            "with the vowpalwabbit package (see docs/benchmarks.md).",
            file=sys.stderr,
        )
        return None
    try:
        subprocess.run([interpreter, "-I", "-c", "import vowpalwabbit"], check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        raise SystemExit(f"VW_PYTHON={interpreter} cannot import vowpalwabbit: {error}") from None
    return interpreter


def create_vw_command(script: str, *arguments: object) -> tuple[str, ...] | None:
    """Return the command that runs `script` in Vowpal Wabbit's environment, or None without one."""
    if interpreter := find_vw_python():
        # Isolated mode ignores PYTHONPATH, which may hold packages built for this interpreter.
        return interpreter, "-I", "-c", script, *map(str, arguments)
    return None
