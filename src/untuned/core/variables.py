"""Keeps a kernel's parts out of stack slots, which saves much of the time to compile it.

Numba gives a slot to every variable that is used outside its block, and LLVM then removes each slot
field by field, at every use. A part may have hundreds of fields.
"""

from collections import Counter
from typing import Any

from numba.core import ir, lowering


class DirectValueLower(lowering.Lower):  # type: ignore[misc]
    """A variable that is assigned once, in the entry block, is its value wherever it is used."""

    def pre_lower(self) -> None:
        super().pre_lower()
        assignments = {label: list(b.find_insts(ir.Assign)) for label, b in self.blocks.items()}
        counts = Counter(each.target.name for found in assignments.values() for each in found)
        names = (each.target.name for each in assignments[min(assignments)])
        self._values: dict[str, Any] = {name: None for name in names if counts[name] == 1}

    def _alloca_var(self, name: str, value_type: Any) -> None:
        if name not in self._values:
            super()._alloca_var(name, value_type)

    def storevar(self, value: Any, name: str, argidx: int | None = None) -> None:
        if name in self._values:
            self._values[name] = value
        else:
            super().storevar(value, name, argidx)

    def loadvar(self, name: str) -> Any:
        return self._values[name] if name in self._values else super().loadvar(name)

    def delvar(self, name: str) -> None:
        """Kernels count no references, so there is nothing to release."""
