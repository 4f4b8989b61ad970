"""Owns a model's compiled state: resizes it, drives its loop and handles the loop's statuses."""

import copy
from typing import Protocol, Self

import numpy as np

from untuned.core.arrays import Floats
from untuned.core.pinning import pin
from untuned.core.rounds import OK
from untuned.core.state import State, copy_state, get_state, resize_state
from untuned.stream.loop import LEARN, PipelineState, process_rows
from untuned.stream.metrics import Metrics
from untuned.stream.protocols import QUEUE_FULL, Predictor
from untuned.stream.reset import reset_state
from untuned.stream.rows import NO_ROWS, Rows


class StateBuilder[P: Predictor](Protocol):
    """Knows a model's configuration and its present capacity."""

    def create_state(self, queue_capacity: int) -> PipelineState[P]:
        """Return an initial state with the present capacity."""

    def create_reset_state(self, queue_capacity: int) -> PipelineState[P]:
        """The same, after discarding any learned state that the builder holds itself."""

    def handle_status(self, predictor: P, status: int) -> P:
        """Return a predictor that can learn the row that gave `status`, or raise ValueError."""

    def copy(self) -> Self:
        """Return a builder that can change independently."""


class Engine[P: Predictor, B: StateBuilder[P]]:  # type: ignore[name-defined]
    def __init__(self, builder: B, state: PipelineState[P] | None = None) -> None:
        self.builder = builder
        self.reset_count = 0
        self.set_state(state or builder.create_state(1))

    def set_state(self, state: PipelineState[P]) -> None:
        self.state, self.pinned = state, pin(state)

    @property
    def pending_count(self) -> int:
        return int(self.state.queue.length[0])

    @property
    def queue_capacity(self) -> int:
        return len(self.state.queue.targets)

    def resize_state(self, queue_capacity: int = 0) -> None:
        """Move the state into arrays of the builder's present capacity."""
        self.state.queue.compact_queue()
        target = self.builder.create_state(queue_capacity or self.queue_capacity)
        self.set_state(resize_state(self.state, target))

    def copy_state(self, builder: B) -> PipelineState[P]:
        """Return a copy of the state with `builder`'s capacity, and space for one more row."""
        self.state.queue.compact_queue()
        return copy_state(get_state(self.state), builder.create_state(self.pending_count + 1))

    def export_state(self, builder: B) -> State:
        return get_state(self.copy_state(builder))

    def copy(self) -> Self:
        engine = copy.copy(self)
        engine.builder = self.builder.copy()
        engine.set_state(self.copy_state(engine.builder))
        return engine

    def process_rows(self, rows: Rows, mode: int, outputs: Floats, metrics: Metrics) -> None:
        status, row = process_rows(self.pinned, rows, 0, mode, outputs, metrics)
        self.resume_rows(status, row, rows, outputs, metrics)

    def resume_rows(
        self, status: int, row: int, rows: Rows, outputs: Floats, metrics: Metrics
    ) -> None:
        """Handle the status at which the loop stopped, and learn the remaining rows."""
        while status != OK:
            if status == QUEUE_FULL:
                self.resize_state(2 * self.queue_capacity)
            elif status < OK:
                self.reset_count += 1
                initial = self.builder.create_reset_state(self.queue_capacity)
                self.set_state(reset_state(self.state, initial, status))
            else:
                predictor = self.builder.handle_status(self.state.predictor, status)
                self.set_state(self.state._replace(predictor=predictor))
            status, row = process_rows(self.pinned, rows, row, LEARN, outputs, metrics)

    def learn_ready_rows(self) -> None:
        self.process_rows(NO_ROWS, LEARN, np.empty((0, 1)), Metrics.create())
