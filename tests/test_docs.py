"""Runs the pages' `sh` and `python` blocks. Their `pycon` blocks are doctests.

A block that cannot run here follows a line such as ``<!-- not run: it never ends -->``.
"""

import itertools
import os
import re
import shlex
import subprocess
import sys
import textwrap
import tomllib
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import pytest
import typer.main

import untuned
from tests.commands import run_command
from tests.example_files import write_example_files
from untuned.cli import app

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(DOCS.rglob("*.md"))]
PAGES.remove(DOCS / "commands.md")  # its blocks are synopses
REFERENCE_ARGUMENTS = "-m typer untuned.cli utils docs --name untuned --title Commands --output"
BLOCK_PATTERN = re.compile(
    r"(<!-- not run: .+ -->\s+)?^ *```(\w*).*\n((?s:.*?))^ *```$", re.MULTILINE
)
SHELL_LANGUAGES = ("sh", "bash", "shell", "console")
SHELL_OPERATORS = set("();<>|&")
ENVIRONMENT = os.environ | {"PYTHONPATH": str(ROOT / "src")}


class Block(NamedTuple):
    language: str
    code: str
    is_runnable: bool

    def parse_commands(self):
        """Return each shell command as its text and its words."""
        if self.language not in SHELL_LANGUAGES:
            return []
        lines = self.code.replace("\\\n", " ").splitlines()
        if self.language == "console":
            lines = [line[2:] for line in lines if line.startswith("$ ")]
        return [(line, split_words(line)) for line in lines]


def parse_blocks(text):
    matches = BLOCK_PATTERN.findall(text)
    return [
        Block(language, textwrap.dedent(code), not marker) for marker, language, code in matches
    ]


def split_words(line):
    lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    return list(lexer)


def is_operator(word):
    return bool(word) and set(word) <= SHELL_OPERATORS


def find_untuned_calls(words):
    """Return the arguments of each call of `untuned`, as in a pipeline."""
    stages = (list(stage) for _, stage in itertools.groupby(words, is_operator))
    return [arguments for program, *arguments in stages if program == "untuned" and arguments]


def run_shell_line(line, words):
    """A plain call runs in this process; pipes, redirections and globs need a shell."""
    if words[0] == "untuned" and not any(map(is_operator, words)) and "*" not in line:
        status, _, stderr = run_command(shlex.join(words[1:]))
    else:
        script = f'untuned() {{ {shlex.quote(sys.executable)} -m untuned "$@"; }}\n{line}'
        # Unlike Python's timeout, timeout(1) terminates the whole pipeline.
        shell = ["timeout", "--verbose", "120", "bash", "-o", "pipefail", "-c", script]
        result = subprocess.run(shell, input="", capture_output=True, text=True, env=ENVIRONMENT)
        status, stderr = result.returncode, result.stderr
    assert status == 0, f"{line}\n{stderr}"


def run_examples(text):
    namespace = {"__name__": "__main__"}
    for block in parse_blocks(text):
        if block.language == "python":
            code = compile(block.code, "<example>", "exec")
            if block.is_runnable:
                exec(code, namespace)
        for line, words in block.parse_commands():
            if block.is_runnable and find_untuned_calls(words):
                run_shell_line(line, words)


def find_unknown_names(text):
    """Yield each command, option, module and extra that a block names and the project lacks."""
    commands = typer.main.get_command(app).commands
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    for line, words in (
        command for block in parse_blocks(text) for command in block.parse_commands()
    ):
        for name, *arguments in find_untuned_calls(words):
            parameters = commands[name].params if name in commands else []
            known = {*commands, "--help"}.union(*(p.opts + p.secondary_opts for p in parameters))
            options = [word.partition("=")[0] for word in arguments if word.startswith("--")]
            yield from (word for word in (name, *options) if word not in known)
        modules = re.findall(r"-m ((?:benchmarks|experiments)\.\w+)", line)
        yield from (module for module in modules if not find_spec(module))
        for extras in re.findall(r"\.\[([\w,]+)\]", line):
            yield from set(extras.split(",")) - set(project["optional-dependencies"])


@pytest.fixture
def _example_directory(tmp_path, monkeypatch):
    write_example_files(tmp_path)
    monkeypatch.chdir(tmp_path)


@pytest.mark.usefixtures("_example_directory")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_page_examples_run_in_order(page):
    text = page.read_text("utf-8")
    assert not list(find_unknown_names(text))
    run_examples(text)


@pytest.mark.usefixtures("_example_directory")
@pytest.mark.parametrize(
    "block",
    [
        "```sh\nuntuned solve \\\n  absent.csv  # a comment\n```",
        "```console\n$ untuned solve absent.csv | cat\n```",
        "```python\nassert not 'absent.csv', 'absent.csv'\n```",
    ],
)
def test_broken_example_fails_unless_marked_not_run(block):
    with pytest.raises(AssertionError, match=r"absent\.csv"):
        run_examples(block)
    run_examples(f"<!-- not run: it is broken -->\n{block}")


def test_unknown_names_are_found_in_example_marked_not_run():
    text = """<!-- not run: it never ends -->
        ```sh
        pip install ".[river,ocean]" && python -m benchmarks.absent
        tail -f log | untuned learn - --no-shuffle --rate=1 && untuned tune
        ```"""
    assert set(find_unknown_names(text)) == {"ocean", "benchmarks.absent", "--rate", "tune"}


def test_command_reference_is_up_to_date(tmp_path):
    output_path = tmp_path / "commands.md"
    subprocess.run(
        [sys.executable, *REFERENCE_ARGUMENTS.split(), output_path], check=True, env=ENVIRONMENT
    )
    is_current = output_path.read_text("utf-8") == (DOCS / "commands.md").read_text("utf-8")
    assert is_current, f"Run: python {REFERENCE_ARGUMENTS} docs/commands.md"


def test_navigation_lists_exactly_the_existing_pages():
    navigation = tomllib.loads((ROOT / "zensical.toml").read_text("utf-8"))["project"]["nav"]
    listed = set(re.findall(r"[\w/-]+\.md", str(navigation)))
    assert listed == {page.relative_to(DOCS).as_posix() for page in DOCS.rglob("*.md")}


def test_api_reference_has_every_model_and_adapter():
    """The other packages' names are found by the site's builder."""
    pages = "".join(page.read_text("utf-8") for page in DOCS.glob("api/*.md"))
    files = (ROOT / "src/untuned/integrations").glob("*.py")
    adapters = [f"integrations.{f.stem}" for f in files if f.stem != "__init__"]
    missing = [name for name in untuned.__all__ + adapters if f"::: untuned.{name}\n" not in pages]
    assert not missing
