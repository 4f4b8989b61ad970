"""Operations on named tensors. Migrations keep their own, so that no later change alters them."""

from collections.abc import Mapping
from typing import Any

from numpy.typing import NDArray

type State = dict[str, NDArray[Any]]


def select_prefix(path: str, state: State) -> State:
    prefix = path + "."
    return {n.removeprefix(prefix): array for n, array in state.items() if n.startswith(prefix)}


def add_prefix(path: str, state: State) -> State:
    return {f"{path}.{name}": array for name, array in state.items()}


def replace_prefix(path: str, state: State, arrays: State) -> State:
    others = {name: array for name, array in state.items() if not name.startswith(path + ".")}
    return others | add_prefix(path, arrays)


def rename_tensors(state: State, renames: Mapping[str, str | None]) -> State:
    """Replace the longest dotted prefix of each name that is in `renames`. None drops it."""
    renamed: State = {}
    for name, array in state.items():
        prefix = name
        while prefix and prefix not in renames:
            prefix = prefix.rpartition(".")[0]
        if (new := renames.get(prefix, "")) is not None:
            renamed[new + name.removeprefix(prefix)] = array
    return renamed
