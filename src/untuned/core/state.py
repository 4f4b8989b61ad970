"""A part's state as named arrays: the one basis of saving, restoring, resizing and comparing."""

import functools
from collections.abc import Container, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

State = dict[str, NDArray[Any]]


@functools.lru_cache(4096)
def _join_paths(names: Sequence[Any], path: str) -> list[str]:
    return [f"{path}.{name}".lstrip(".") for name in names]


def _iterate_children(node: Any, path: str) -> Iterator[tuple[str, Any]]:
    names = getattr(node, "_fields", None) or range(len(node))
    return zip(_join_paths(names, path), node, strict=True)


def iterate_parts(node: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Yield every part of a state tree with its dotted path, parents first, except scratch."""
    if isinstance(node, tuple) and not path.endswith("scratch"):
        yield path, node
        for child_path, child in _iterate_children(node, path):
            yield from iterate_parts(child, child_path)


def get_arrays(node: Any, path: str = "") -> State:
    """Return the arrays of a state tree, not copied, by dotted name. Scratch is excluded."""
    if isinstance(node, np.ndarray):
        return {path: node}
    arrays: State = {}
    for child_path, child in _iterate_children(node, path) if isinstance(node, tuple) else ():
        if not child_path.endswith("scratch"):
            arrays |= get_arrays(child, child_path)
    return arrays


def get_state(node: Any, path: str = "") -> State:
    """Like `get_arrays`, but a record array gives a view of each field, as a file needs."""
    return {
        f"{name}.{field}" if field else name: array[field] if field else array
        for name, array in get_arrays(node, path).items()
        for field in array.dtype.names or [""]
    }


def add_prefix(path: str, state: State) -> State:
    return {f"{path}.{name}": array for name, array in state.items()}


def select_prefix(path: str, state: State) -> State:
    """Return the arrays below `path`, named relative to it."""
    start = len(path) + 1
    return {name[start:]: array for name, array in state.items() if name[:start] == path + "."}


def replace_arrays(node: Any, replacements: Mapping[str, Any], path: str = "") -> Any:
    """Return the state tree with the arrays or parts at these dotted paths replaced."""
    if path in replacements or path.endswith("scratch") or not isinstance(node, tuple):
        return replacements.get(path, node)
    children = [
        replace_arrays(child, replacements, child_path)
        for child_path, child in _iterate_children(node, path)
    ]
    return type(node)(*children) if hasattr(node, "_fields") else tuple(children)


def require_same_shapes(expected: State, state: State, growable: Container[str] = ()) -> None:
    """Raise ValueError unless `state` matches. `growable` arrays may have a longer first axis."""
    if mismatched := expected.keys() ^ state.keys():
        raise ValueError(f"the array {min(mismatched)!r} is missing or unexpected")
    for name, array in state.items():
        dtype, shape = expected[name].dtype, expected[name].shape
        if name in growable:
            shape = max(array.shape[:1], shape[:1]) + shape[1:]
        if (array.dtype, array.shape) != (dtype, shape):
            raise ValueError(
                f"the array {name!r} is {array.dtype} of shape {array.shape}; "
                f"expected {dtype} of shape {shape}"
            )


def require_in_range(values: Any, limit: Any, name: str) -> None:
    """Raise ValueError unless ``0 <= values < limit``, elementwise."""
    if not np.all(valid := (values >= 0) & (values < limit)):
        value, bound = (
            np.broadcast_to(a, np.shape(valid)).flat[np.argmin(valid)] for a in (values, limit)
        )
        raise ValueError(f"{name} holds {value}; expected at least 0 and below {bound}")


def validate_parts(node: Any, *context: Any, skipped_path: str | None = None) -> None:
    """Call each part's ``validate_state(*context)``, which raises ValueError on an invalid index.

    Compiled code checks no index, so every part whose state holds indices or lengths defines it.
    The parts of a keyed model also take a stack of states, whose arrays have a first axis more.
    """
    for path, part in iterate_parts(node):
        if hasattr(part, "validate_state") and not (skipped_path and path.startswith(skipped_path)):
            try:
                part.validate_state(*context)
            except ValueError as error:
                raise ValueError(f"in {path!r}, {error}") from None


def restore_state[Part](template: Part, state: State) -> Part:
    """Return `template` holding validated copies of `state`, which must match array for array.

    The arrays of a part whose property ``grows`` is true may be longer.
    """
    growable = {
        name
        for path, node in iterate_parts(template)
        if getattr(node, "grows", False)
        for name in get_arrays(node, path)
    }
    require_same_shapes(get_state(template), state, growable)
    copies = {name: np.array(array, order="C") for name, array in state.items()}
    restored: Part = replace_arrays(template, copies)
    validate_parts(restored)
    return restored


def copy_state[Part](state: State, target: Part) -> Part:
    """Copy `state` into `target`, the same state tree with another capacity, and return that."""
    for name, array in get_state(target).items():
        if array is not state[name]:
            common = get_common_slices(array, state[name])
            array[common] = state[name][common]
    return target


def get_common_slices(first: NDArray[Any], second: NDArray[Any]) -> tuple[slice, ...]:
    """Return the index of the region that two arrays of different capacity share."""
    if first.shape == second.shape:
        return ()
    return tuple(map(slice, map(min, first.shape, second.shape)))


def resize_state[Part](source: Part, target: Part) -> Part:
    """Like `copy_state`, but arrays whose shape is unchanged are reused and not copied."""
    old, new = get_arrays(source), get_arrays(target)
    reused = {name: array for name, array in old.items() if array.shape == new[name].shape}
    resized: Part = replace_arrays(target, reused)
    return copy_state(get_state(source), resized)


def load_state[Part](state: State, target: Part) -> Part:
    """Copy `state` into a state tree that must have exactly its shapes, or raise ValueError."""
    require_same_shapes(get_state(target), state)
    return copy_state(state, target)


def are_states_equal(first: Mapping[str, NDArray[Any]], second: Mapping[str, NDArray[Any]]) -> bool:
    """Return whether two states are equal bit for bit."""
    return first.keys() == second.keys() and all(
        (array.shape, array.tobytes()) == (second[name].shape, second[name].tobytes())
        for name, array in first.items()
    )
