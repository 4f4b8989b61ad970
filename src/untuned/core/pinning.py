"""Passes a whole tree of parts to compiled code as one address.

Numba unpacks its arguments array by array on every call, which for a large state costs more than
a round of learning. We write the arrays' addresses and shapes into a table once instead.
"""

import array
import ctypes
import functools
import itertools
import struct
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
from numba import from_dtype, types
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array


class _Layout(tuple[Any, ...]):
    """Caches its hash, which for a large tree costs more than a small batch."""

    @functools.cached_property
    def _hash(self) -> int:
        return super().__hash__()

    def __hash__(self) -> int:
        return self._hash


class Pinned(NamedTuple):
    """A value's layout and table entries. They are valid as long as its arrays are not replaced."""

    value: Any
    layout: Hashable
    words: array.array[int]


_layouts: dict[Hashable, Hashable] = {}
_read_word = ctypes.c_ssize_t.from_address


def pin(value: Any) -> Pinned:
    """Describe an array, a number or a tree of them. What is pinned already is reused."""
    words = array.array("q")

    def describe_node(node: Any) -> Hashable:
        if isinstance(node, np.ndarray):
            if not node.flags.c_contiguous:
                raise TypeError("Compiled code takes only C-ordered arrays.")
            # In NumPy's C interface the address follows the object's header; `ctypes.data` is slow.
            words.append(_read_word(id(node) + object.__basicsize__).value)
            words.extend(node.shape)
            return np.ndarray, node.dtype, node.ndim
        if isinstance(node, Pinned):
            words.extend(node.words)
            return node.layout
        if isinstance(node, tuple):
            return type(node), *map(describe_node, node)
        if isinstance(node, float):
            words.frombytes(struct.pack("d", node))
            return float
        if isinstance(node, int | np.integer | np.bool_):
            words.append(int(node))
            return bool if isinstance(node, bool | np.bool_) else int
        raise TypeError(f"A part holds arrays, numbers and other parts; got {node!r}.")

    layout = describe_node(value)
    if isinstance(layout, tuple):
        layout = _layouts.get(layout) or _layouts.setdefault(layout, _Layout(layout))
    return Pinned(value, layout, words)


def list_part_classes(layout: Any) -> set[type]:
    """Return the classes of the parts in a layout."""
    if not isinstance(layout, tuple) or layout[0] is np.ndarray:
        return set()
    return ({layout[0]} - {tuple}).union(*map(list_part_classes, layout[1:]))


def _get_numba_type(layout: Any) -> Any:
    if not isinstance(layout, tuple):
        return {float: types.float64, int: types.int64, bool: types.boolean}[layout]
    kind, *members = layout
    if kind is np.ndarray:
        return types.Array(from_dtype(members[0]), members[1], "C")
    return types.BaseTuple.from_types([_get_numba_type(member) for member in members], kind)


def create_unpinner(layout: Hashable) -> Any:
    """Return the compiled function that rebuilds a value of this layout from its table."""
    root_type = _get_numba_type(layout)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        table = builder.inttoptr(arguments[0], arguments[0].type.as_pointer())
        offsets = (context.get_constant(types.intp, offset) for offset in itertools.count())
        words = (builder.load(builder.gep(table, [offset])) for offset in offsets)

        def read_value(kind: Any) -> Any:
            if isinstance(kind, types.BaseTuple):
                return context.make_tuple(builder, kind, [read_value(member) for member in kind])
            if kind == types.float64:
                return builder.bitcast(next(words), context.get_value_type(kind))
            if not isinstance(kind, types.Array):
                return context.cast(builder, next(words), types.int64, kind)
            view = context.make_array(kind)(context, builder)
            data = builder.inttoptr(next(words), view.data.type)
            shape = [next(words) for _ in range(kind.ndim)]
            size = context.get_abi_sizeof(context.get_data_type(kind.dtype))
            strides = [context.get_constant(types.intp, size)]
            for length in reversed(shape[1:]):
                strides.insert(0, builder.mul(strides[0], length))
            populate_array(view, data, shape, strides, size, meminfo=None)
            return view._getvalue()

        return read_value(root_type)

    return intrinsic(lambda context, address: (root_type(address), generate))
