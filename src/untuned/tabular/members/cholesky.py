"""Solves a symmetric positive definite system with SIMD: a new model does so every few rows."""

import math
from typing import NamedTuple

from untuned.core.arrays import Floats
from untuned.core.parts import part
from untuned.core.simd import WIDTH, get_lane_indices, load, pack, store, sum_lanes, where, zeros


@part
class CholeskySolver(NamedTuple):
    """The matrix's upper triangle, with the right-hand side as one more column.

    It is stored in panels of eight columns, and becomes ``U``, where ``U.T @ U`` is the matrix.
    """

    panels: Floats

    @staticmethod
    def create(max_size: int) -> CholeskySolver:
        return CholeskySolver(zeros(max_size // WIDTH + 1, max_size))

    def clear_system(self, size: int) -> None:
        for panel in range(size // WIDTH + 1):
            for row in range(size):
                store(self.panels, panel, row, 0.0)

    def set_entry(self, row: int, column: int, value: float) -> None:
        self.panels[column >> 3, row, column & 7] = value

    def get_entry(self, row: int, column: int) -> float:
        return float(self.panels[column >> 3, row, column & 7])

    def factor_matrix(self, size: int, min_pivots: Floats) -> None:
        for row in range(size):
            for panel in range(row >> 3, size // WIDTH + 1):
                entries = load(self.panels, panel, row)
                for above in range(row):
                    entries = entries - self.get_entry(above, row) * load(self.panels, panel, above)
                store(self.panels, panel, row, entries)
            pivot = math.sqrt(max(self.get_entry(row, row), min_pivots[row]))
            for panel in range(row >> 3, size // WIDTH + 1):
                columns = get_lane_indices() + WIDTH * panel
                entries = load(self.panels, panel, row) / pivot
                entries = where(columns > row, entries, where(columns < row, 0.0, pivot))
                store(self.panels, panel, row, entries)

    def multiply_row(self, row: int, size: int, vector: Floats) -> float:
        """Return an entry of ``U @ vector``. The vector has zeros from `size` on."""
        sums = pack()
        for panel in range(row >> 3, size // WIDTH + 1):
            sums += load(self.panels, panel, row) * load(vector, panel)
        return sum_lanes(sums)

    def solve_system(self, size: int, out: Floats) -> None:
        for panel in range(size // WIDTH + 1):
            store(out, panel, 0.0)
        for row in range(size - 1, -1, -1):
            rest = self.get_entry(row, size) - self.multiply_row(row, size, out)
            value = rest / self.get_entry(row, row)
            store(out, row >> 3, where(get_lane_indices() == (row & 7), value, load(out, row >> 3)))
