import importlib
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from untuned.core.extras import EXTRAS, require_extra

BASE_INSTALL_SCRIPT = """
import importlib, pkgutil, sys
import untuned

for module in pkgutil.walk_packages(untuned.__path__, "untuned."):
    if not module.name.startswith(("untuned.integrations.", "untuned.io.remote", "untuned.__")):
        importlib.import_module(module.name)
model = untuned.Regressor()
model.learn_many([{"a": 1.0}, {"a": 2.0}], [3.0, 3.0])
print(round(model.predict_one({"a": 1.5})), *sys.modules)
"""


def test_the_base_install_imports_no_extra():
    packages = set().union(*(packages for _, packages in EXTRAS.values()))
    output = subprocess.check_output([sys.executable, "-c", BASE_INSTALL_SCRIPT], text=True)
    prediction, *modules = output.split()
    assert prediction == "3"
    assert "untuned.cli.learn" in modules
    assert packages.isdisjoint(modules)


@pytest.mark.parametrize("extra", ["river", "sklearn", "torch"])
def test_a_missing_extra_names_the_install_command(extra, monkeypatch):
    for name in [extra, *(name for name in sys.modules if name.startswith(f"{extra}."))]:
        monkeypatch.setitem(sys.modules, name, None)
    monkeypatch.delitem(sys.modules, f"untuned.integrations.{extra}", raising=False)
    with pytest.raises(ModuleNotFoundError, match=rf'pip install "\.\[{extra}\]"$'):
        importlib.import_module(f"untuned.integrations.{extra}")


def test_another_missing_module_is_reported_unchanged():
    with (
        pytest.raises(ModuleNotFoundError, match=r"^No module named 'nowhere'$"),
        require_extra("dask"),
    ):
        importlib.import_module("nowhere")


def test_every_extra_that_a_message_names_exists():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    assert EXTRAS.keys() <= project["optional-dependencies"].keys()
