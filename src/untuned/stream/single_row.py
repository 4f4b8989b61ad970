"""The fast path for a single row: the compiled loop, bound once to buffers for one."""

from typing import Any

import numpy as np

from untuned.schema.entries import RowEntries
from untuned.stream.engine import Engine
from untuned.stream.loop import LEARN_PREDICTED, PREDICT_UNCHECKED, process_rows
from untuned.stream.metrics import Metrics
from untuned.stream.rows import UNTIMED, Rows


class RowBuffer:
    """One row and its prediction. Memory views exchange Python floats faster than arrays do."""

    def __init__(self, entry_capacity: int, output_width: int) -> None:
        label, boundary = np.zeros(2), np.full(1, UNTIMED, np.int8)
        self.entries = RowEntries.create(1, entry_capacity)
        self.rows = Rows(self.entries, label[:1], label[1:], boundary)
        self.output_array = np.zeros((1, output_width))
        self.outputs: Any = self.output_array[0].data
        self.label: Any = label.data  # the target and the weight


class SingleRowCall(RowBuffer):
    """Valid while the engine holds the same `state`."""

    def __init__(
        self,
        engine: Engine[Any, Any],
        entry_capacity: int,
        output_width: int,
        learn_mode: int = LEARN_PREDICTED,
    ) -> None:
        super().__init__(entry_capacity, output_width)
        self.engine, self.state, self._metrics = engine, engine.state, Metrics.create()
        # Both return a status and a row. The first rejects huge or infinite values, and the second
        # learns the row, with the target and weight in `label`.
        self.predict_row, self.learn_row = (
            process_rows.bind(engine.pinned, self.rows, 0, mode, self.output_array, self._metrics)
            for mode in (PREDICT_UNCHECKED, learn_mode)
        )

    def resume_row(self, status: int, row: int) -> None:
        """Handle a status of `learn_row`. The engine may then hold another state."""
        self.engine.resume_rows(status, row, self.rows, self.output_array, self._metrics)
