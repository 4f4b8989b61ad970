import os
import stat
import subprocess
import sys
from types import SimpleNamespace

import pytest

from untuned.core import cache


@pytest.mark.parametrize(
    ("edited_module", "is_imported"), [("untuned.domains.ball", True), ("untuned.checks", False)]
)
def test_source_hash_follows_imports(edited_module, is_imported, monkeypatch):
    modules, read_source = ["untuned.learners.gradient_descent"], cache.read_source
    original_hash = cache.hash_sources(modules)
    monkeypatch.setattr(
        cache, "read_source", lambda module: read_source(module) + b"#" * (module == edited_module)
    )
    assert (cache.hash_sources(modules) != original_hash) == is_imported


@pytest.mark.parametrize(
    "statement", [b"lazy import untuned.%b\n", b"lazy from untuned.%b import x\n"]
)
def test_source_hash_follows_lazy_imports_transitively(statement, monkeypatch):
    sources = {
        "untuned.core": b"",
        "untuned.first": statement % b"second",
        "untuned.second": statement % b"third",
        "untuned.third": b"x = 1\n",
    }
    monkeypatch.setattr(cache, "read_source", sources.get)
    original_hash = cache.hash_sources(["untuned.first"])
    sources["untuned.third"] = b"x = 2\n"
    assert cache.hash_sources(["untuned.first"]) != original_hash


def test_cache_is_reused_and_recompiles_if_corrupt_or_unwritable(tmp_path):
    script = (
        "import logging; logging.basicConfig(level='INFO');"
        "from untuned.domains import Ball; print(Ball(2).project([3, 4]))"
    )

    def triggers_compilation(cache_directory):
        environment = os.environ | {"UNTUNED_CACHE_DIR": str(cache_directory)}
        result = subprocess.run(
            [sys.executable, "-c", script], env=environment, capture_output=True, text=True
        )
        assert result.stdout == "[0.6 0.8]\n"
        return "Compiling" in result.stderr

    assert [triggers_compilation(tmp_path), triggers_compilation(tmp_path)] == [True, False]
    (entry,) = tmp_path.iterdir()
    entry.write_bytes(entry.read_bytes()[:-9])
    assert triggers_compilation(tmp_path)
    assert triggers_compilation(entry / "not a directory")


posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs owners and mode bits")


@pytest.fixture
def entry(tmp_path, monkeypatch):
    """The path of a stored entry, two new directories deep, written under a umask of 002."""
    directory = tmp_path / "parent" / "cache"
    monkeypatch.setenv("UNTUNED_CACHE_DIR", str(directory))
    umask = os.umask(0o002)
    try:
        cache.write_entry("entry", b"sources", "value")
    finally:
        os.umask(umask)
    assert cache.read_entry("entry", b"sources") == "value"
    return directory / "entry"


@posix_only
@pytest.mark.parametrize(
    ("depth", "mode", "cause"),
    [
        (0, 0o620, "group"),
        (0, 0o602, "all users"),
        (1, 0o770, "group"),
        (1, 0o707, "all users"),
        (1, 0o1777, "all users"),
        (2, 0o777, "all users"),
    ],
)
def test_entry_that_others_can_write_is_not_loaded(entry, depth, mode, cause, caplog):
    path = [entry, *entry.parents][depth]
    path.chmod(mode)
    assert [cache.read_entry("entry", b"sources") for _ in range(2)] == [None, None]
    (message,) = caplog.messages
    assert f"{path} is writable by {cause}" in message


@posix_only
@pytest.mark.parametrize(("depth", "mode"), [(0, 0o644), (1, 0o755), (2, 0o1777)])
def test_entry_that_others_can_only_read_is_loaded(entry, depth, mode):
    [entry, *entry.parents][depth].chmod(mode)
    assert cache.read_entry("entry", b"sources") == "value"


@posix_only
@pytest.mark.parametrize(("is_shared", "expected"), [(False, "value"), (True, None)])
def test_parent_may_be_writable_only_by_a_private_group(entry, is_shared, expected, monkeypatch):
    group = SimpleNamespace(gr_name="ada", gr_mem=["bob"] * is_shared)
    monkeypatch.setattr("grp.getgrgid", lambda _: group)
    monkeypatch.setattr("pwd.getpwuid", lambda _: SimpleNamespace(pw_name="ada"))
    entry.parents[1].chmod(0o775)
    assert cache.read_entry("entry", b"sources") == expected


@posix_only
def test_directory_of_another_user_is_neither_read_nor_written(entry, monkeypatch, caplog):
    monkeypatch.setattr(os, "geteuid", lambda: entry.stat().st_uid + 1)
    assert cache.read_entry("entry", b"sources") is None
    assert f"belongs to user {entry.stat().st_uid}" in caplog.text
    cache.write_entry("other", b"sources", "value")
    assert list(entry.parent.iterdir()) == [entry]


@posix_only
def test_group_writable_entry_is_replaced_by_a_private_one(entry):
    entry.chmod(0o664)
    cache.write_entry("entry", b"sources", "new")
    assert stat.S_IMODE(entry.stat().st_mode) == 0o600
    assert cache.read_entry("entry", b"sources") == "new"


@posix_only
def test_linked_entry_is_not_followed(entry, tmp_path):
    entry.symlink_to(target := entry.rename(tmp_path / "target"))
    content = target.read_bytes()
    assert cache.read_entry("entry", b"sources") is None
    cache.write_entry("entry", b"sources", "new")
    assert (cache.read_entry("entry", b"sources"), target.read_bytes()) == ("new", content)


@posix_only
def test_linked_directory_is_checked_at_its_target(entry, tmp_path, monkeypatch):
    (tmp_path / "link").symlink_to(entry.parent)
    monkeypatch.setenv("UNTUNED_CACHE_DIR", str(tmp_path / "link"))
    assert cache.read_entry("entry", b"sources") == "value"
    entry.parents[1].chmod(0o777)
    assert cache.read_entry("entry", b"sources") is None
