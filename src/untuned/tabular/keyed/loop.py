"""The loop over keys: each task runs the stream's loop on one key's rows and block of state."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from untuned.core.arrays import Floats, Integers
from untuned.core.blocks import offset_state
from untuned.core.loops import Loop
from untuned.core.parts import kernel
from untuned.core.rounds import OK
from untuned.core.vectors import copy, fill
from untuned.stream.loop import LEARN, PREDICT_FROZEN, process_range
from untuned.stream.metrics import Metrics
from untuned.stream.protocols import RESET_ALL
from untuned.stream.queue import DelayQueue
from untuned.stream.rows import Rows
from untuned.tabular.builder import TableState
from untuned.tabular.keyed.index import SHARED_CLASS, KeyFeatureIndex

# A task: its key; its block's address; its row of metrics; and where its rows start: those that are
# not scored, then the rest. The loop fills the last two fields.
KEY, ADDRESS, METRICS, UNSCORED, SCORED, STOP, PENDING, RESTARTS, FIELD_COUNT = range(9)


class Workspace(NamedTuple):
    """What the keys of one size class share."""

    state: TableState  # stored in `block`
    block: Floats
    initial_block: Floats
    reset_scopes: NDArray[np.int8]  # by word of a block; 0 for one that is never reset
    metrics: Metrics  # stored in `metrics_block`
    metrics_block: Floats
    probabilities_scratch: Floats


@Loop
def process_keys(
    workspace: Workspace,
    index: KeyFeatureIndex,
    tasks: Integers,
    selected: Integers,
    rows: Rows,
    mode: int,
    outputs: Floats,
    metrics: Floats,
) -> None:
    """Run the `selected` tasks. A frozen prediction works on a copy of the key's block."""
    for task_index in selected:
        task, block = tasks[task_index], workspace.block
        offset = task[ADDRESS] - int(block.ctypes.data)
        if mode == PREDICT_FROZEN:
            copy(block, offset_state(block, offset))
            offset = 0
        state = offset_state(workspace.state, offset)
        index.write_layout(task[KEY], state.predictor.features.layout_scratch)
        for span in (UNSCORED, SCORED):
            row, stop, status = task[span], task[span + 1], RESET_ALL
            if mode == PREDICT_FROZEN and span == UNSCORED:
                state.queue.release_all_rows()
            elif mode == PREDICT_FROZEN and span == SCORED:
                state.predictor.finalize_weights()
            copy(workspace.metrics_block, metrics[task[METRICS]])
            span_mode = mode if span == SCORED else LEARN
            while status != OK:
                status, row = process_range(
                    state, rows, row, stop, span_mode, outputs, workspace.metrics
                )
                if status > OK:
                    raise RuntimeError("A key's state has too little capacity.")
                if status != OK:
                    _reset_block(workspace, offset_state(block, offset), status)
                    task[RESTARTS] += 1
        if mode == LEARN:
            copy(metrics[task[METRICS]], workspace.metrics_block)
        task[PENDING] = state.queue.length[0]
        for row in range(task[UNSCORED], task[STOP] * (index.declared_class_count >= 0)):
            _restore_class_order(index, task[KEY], outputs[row], workspace.probabilities_scratch)


@Loop
def erase_learned_rows(queue: DelayQueue) -> None:
    """Zero all that the ring buffer still holds of rows that have left it."""
    capacity = len(queue.targets)
    for position in range(capacity):
        index = (queue.head[0] + position) % capacity
        if position >= queue.length[0]:
            queue.time_steps[index] = queue.entry_counts[index] = queue.has_record[index] = 0
            queue.targets[index] = queue.weights[index] = 0.0
        for i in range(queue.entry_counts[index], queue.values.shape[1]):
            queue.columns[index, i], queue.values[index, i] = 0, 0.0
        if not queue.has_record[index]:
            scores, inputs, quantiles = queue.get_record(index)
            for i in range(scores.size):
                scores.flat[i] = 0.0
            for i in range(inputs.size):
                inputs.flat[i] = 0.0
            fill(quantiles, 0.0)


@kernel
def _reset_block(workspace: Workspace, block: Floats, status: int) -> None:
    for word in range(len(block)):
        if workspace.reset_scopes[word] <= status:
            block[word] = workspace.initial_block[word]


@kernel
def _restore_class_order(
    index: KeyFeatureIndex, key: int, probabilities: Floats, scratch: Floats
) -> None:
    """Move each probability from the key's own class index to the shared one."""
    count = min(len(scratch), len(probabilities))
    copy(scratch[:count], probabilities)
    fill(probabilities, 0.0)
    for label in range(count):
        if scratch[label] > 0:
            probabilities[index.find_index(key, SHARED_CLASS, label)] = scratch[label]
