"""Sizes of block. A key moves to a larger size class as its names and its forest grow."""

import functools
from collections.abc import Callable
from compression import zstd

import numpy as np

from untuned.core.arrays import Floats, Integers
from untuned.core.blocks import BlockLayout
from untuned.core.pinning import pin
from untuned.core.state import copy_state, get_arrays, get_state, replace_arrays
from untuned.features.layout import Capacity
from untuned.stream.metrics import create_metrics_layout
from untuned.stream.protocols import RESET_ALL, RESET_WEIGHTS
from untuned.stream.reset import reset_state
from untuned.tabular.builder import create_table_state
from untuned.tabular.config import ModelConfig
from untuned.tabular.keyed.loop import Workspace, erase_learned_rows

#: A size class is given by these numbers.
SIZE_FIELDS = (*Capacity._fields, "queue")
COMPRESSION_LEVEL = 1  # 1% larger than at the default level, in half the time
#: A packed block is padded to expand no further, so a file's size bounds the memory to load it.
MAX_EXPANSION = 1024
MAX_STACK_BYTES = 2**22


def round_sizes(sizes: Integers) -> Integers:
    """Round rows of `SIZE_FIELDS` up, so that few size classes serve all keys.

    Most go to a power of two. Two multiply the size of the Gram matrix, and keep three bits.
    """
    bits = np.array([3 if name in ("outputs", "ridge_groups") else 0 for name in SIZE_FIELDS])
    steps = 2 ** (np.frexp(sizes - 1)[1] - bits).clip(0)
    return np.asarray(-(-sizes // steps) * steps)


class SizeClass:
    """The layout of its keys' blocks, and a scratch `block` of which `state` is a view."""

    def __init__(self, config: ModelConfig, sizes: tuple[int, ...]) -> None:
        self.sizes, self.capacity, self.queue_capacity = sizes, Capacity(*sizes[:-1]), sizes[-1]
        self.layout = BlockLayout(create_table_state(config, self.capacity, self.queue_capacity))
        self.block = self.layout.create_blocks()
        self.state = self.layout.view_blocks(self.block)
        self._compressor = zstd.ZstdCompressor(COMPRESSION_LEVEL)
        metrics_layout = create_metrics_layout(config.range_count)
        metrics_block = metrics_layout.create_blocks()
        workspace = Workspace(
            self.state,
            self.block,
            self.layout.initial_block,
            self._find_reset_scopes(),
            metrics_layout.view_blocks(metrics_block),
            metrics_block,
            np.zeros(max(2, self.capacity.outputs)),
        )
        self.workspace = pin(workspace)

    def _find_reset_scopes(self) -> np.ndarray:
        """Return, for each word of a block, the weakest status that resets it."""
        state, initial = self.state, self.layout.view_blocks(self.layout.initial_block)
        scopes, kept = np.zeros(len(self.block), np.int8), get_arrays(state)
        for status in (RESET_ALL, RESET_WEIGHTS):
            for name, array in get_arrays(reset_state(state, initial, status)).items():
                if array is not kept[name]:
                    scopes[self.layout.get_words(name)] = status
        return scopes

    def split_keys(self, keys: Integers) -> list[Integers]:
        """Return chunks of keys whose blocks are few enough to unpack at once."""
        length = max(1, MAX_STACK_BYTES // self.block.nbytes)
        return np.split(keys, range(length, len(keys), length))

    def convert_blocks(self, blocks: Floats, source: SizeClass) -> Floats:
        """Return a stack of blocks of this size class, with the state of those of another."""
        old, new = source.layout.view_blocks(blocks), self.layout.create_blocks(len(blocks))
        if source.queue_capacity != self.queue_capacity:
            queues = get_arrays(old.queue)
            for i in np.flatnonzero(old.queue.head).tolist():
                own = {name: array[i] for name, array in queues.items()}
                replace_arrays(old.queue, own).compact_queue()
        copy_state(get_state(old), self.layout.view_blocks(new))
        return new

    @functools.cached_property
    def _erase_learned_rows(self) -> Callable[[], None]:
        return erase_learned_rows.bind(self.state.queue)

    def pack_block(self, block: Floats) -> bytes:
        """Return a block as one Zstandard frame, with no trace of rows that have been learned."""
        self.block[:] = block
        self._erase_learned_rows()
        frame = self._compressor.compress(self.block.data, zstd.ZstdCompressor.FLUSH_FRAME)
        return frame.ljust(-(-block.nbytes // MAX_EXPANSION), b"\0")

    def unpack_block(self, packed: bytes) -> Floats:
        """Return a read-only, unaligned block, or raise ValueError if `packed` is not one."""
        decompressor, size = zstd.ZstdDecompressor(), self.block.nbytes
        try:
            content = decompressor.decompress(packed, max_length=size + 1)
        except zstd.ZstdError as error:
            raise ValueError(f"a packed key cannot be decompressed: {error}") from None
        if len(content) != size or not decompressor.eof:
            raise ValueError(f"a packed key does not expand to the {size} bytes of its size class")
        return np.frombuffer(content)
