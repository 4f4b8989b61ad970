"""Stores a whole state tree in one block of memory, so that many share one compiled loop."""

import math
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from untuned.core.arrays import Floats
from untuned.core.simd import WIDTH, zeros
from untuned.core.state import get_arrays, replace_arrays

CACHE_LINE_BYTES = 8 * WIDTH


class BlockLayout:
    """The offset of each of a state tree's arrays in a block. Scratch stays outside, shared."""

    def __init__(self, state_tree: Any) -> None:
        self._state_tree, self._arrays = state_tree, get_arrays(state_tree)
        self._offsets: dict[str, int] = {}
        size = 0
        # Whole cache lines first, so that SIMD vectors stay aligned with no padding.
        for name, array in sorted(
            self._arrays.items(), key=lambda item: item[1].nbytes % CACHE_LINE_BYTES > 0
        ):
            self._offsets[name], size = size, size + 8 * math.ceil(array.nbytes / 8)
        self.initial_block = zeros(math.ceil(size / CACHE_LINE_BYTES)).ravel()
        for name, view in get_arrays(self.view_blocks(self.initial_block)).items():
            view[...] = self._arrays[name]
        self._nonzero = np.flatnonzero(self.initial_block.view(np.int64))

    def create_blocks(self, *shape: int) -> Floats:
        """Return a block that holds the state tree as it was given, or a stack of such blocks."""
        length = len(self.initial_block)
        blocks = zeros(*shape, length // WIDTH).reshape(*shape, length)
        blocks[..., self._nonzero] = self.initial_block[self._nonzero]  # untouched zeros are free
        return blocks

    def get_words(self, name: str) -> slice:
        """Return where in a block an array lies."""
        start = self._offsets[name] // 8
        return slice(start, start + math.ceil(self._arrays[name].nbytes / 8))

    def copy_block(self, content: Floats) -> Floats:
        """Return a block of its own memory, aligned for SIMD."""
        block = zeros(len(content) // WIDTH).ravel()
        block[:] = content
        return block

    def describe_arrays(self) -> dict[str, tuple[int, ...]]:
        """Return each array's offset in bytes, followed by its shape."""
        return {name: (self._offsets[name], *array.shape) for name, array in self._arrays.items()}

    def view_blocks(self, blocks: Floats) -> Any:
        """Return the state tree as views of a block. A stack gives each array a first axis."""
        views = {
            name: np.ndarray(
                blocks.shape[:-1] + array.shape,
                array.dtype,
                blocks,
                self._offsets[name] if array.size and blocks.size else 0,
                blocks.strides[:-1] + array.strides,
            )
            for name, array in self._arrays.items()
        }
        return replace_arrays(self._state_tree, views)


@intrinsic  # type: ignore[untyped-decorator]
def offset_state(typing: Any, state_tree: Any, byte_offset: Any) -> Any:
    """Return the state tree whose block lies `byte_offset` further on. For compiled code only."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def offset_value(kind: Any, value: Any) -> Any:
            if isinstance(kind, types.Array):
                array = context.make_array(kind)(context, builder, value)
                address = builder.ptrtoint(array.data, arguments[1].type)
                array.data = builder.inttoptr(builder.add(address, arguments[1]), array.data.type)
                return array._getvalue()
            if isinstance(kind, types.BaseTuple):
                for i, name in enumerate(getattr(kind, "fields", [""] * len(kind))):
                    if not name.endswith("scratch"):
                        child = offset_value(kind[i], builder.extract_value(value, i))
                        value = builder.insert_value(value, child, i)
            return value

        return offset_value(state_tree, arguments[0])

    return state_tree(state_tree, types.int64), generate
