"""Holds each key's block of state: packed while the key is idle, and unpacked while it is used."""

from collections import OrderedDict

import numpy as np

from untuned.core.arrays import Floats
from untuned.tabular.keyed.size_classes import SizeClass

MAX_ACTIVE_BYTES = 2**27


class BlockStore:
    """An unpacked key is *resident* for good, or *active* until later keys need its memory."""

    def __init__(self) -> None:
        self.addresses: dict[int, int] = {}  # of the unpacked keys' blocks
        self._blocks: dict[int, Floats] = {}
        self._packed: dict[int, bytes] = {}
        self._active: OrderedDict[int, SizeClass] = OrderedDict()  # the oldest first
        self._active_bytes = 0

    def get_block(self, key: int, size_class: SizeClass) -> Floats:
        """Return a key's state, to read."""
        if key in self._blocks:
            return self._blocks[key]
        return size_class.unpack_block(self._packed[key])

    def get_blocks(self, keys: list[int], size_class: SizeClass) -> Floats:
        """Return a stack of the keys' blocks. Only a single unpacked one is not copied."""
        if len(keys) == 1 and keys[0] in self._blocks:
            return self._blocks[keys[0]][np.newaxis]
        blocks = size_class.layout.create_blocks(len(keys))
        for key, block in zip(keys, blocks, strict=True):
            block[:] = self.get_block(key, size_class)
        return blocks

    def get_packed(self, key: int, size_class: SizeClass) -> bytes:
        return self._packed.get(key) or size_class.pack_block(self._blocks[key])

    def set_packed(self, key: int, packed: bytes) -> None:
        self.remove_key(key)
        self._packed[key] = packed

    def set_block(self, key: int, block: Floats, size_class: SizeClass, is_resident: bool) -> None:
        """Keep `block` itself as the key's state. This may pack other active keys."""
        self.remove_key(key)
        if not is_resident:
            while self._active and self._active_bytes + block.nbytes > MAX_ACTIVE_BYTES:
                oldest, own_class = next(iter(self._active.items()))
                self.set_packed(oldest, self.get_packed(oldest, own_class))
            self._active[key] = size_class
            self._active_bytes += block.nbytes
        self._blocks[key], self.addresses[key] = block, block.ctypes.data

    def remove_key(self, key: int) -> None:
        self._packed.pop(key, None)
        if key in self._blocks:
            block, _ = self._blocks.pop(key), self.addresses.pop(key)
            if self._active.pop(key, None):
                self._active_bytes -= block.nbytes
