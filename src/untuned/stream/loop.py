"""The one loop over rows: predict each, then learn it or the rows whose labels are ready."""

import math
from typing import NamedTuple

import numpy as np

from untuned.core.arrays import Floats, Integers
from untuned.core.dispatch import create_broadcast
from untuned.core.loops import Loop
from untuned.core.parts import kernel
from untuned.core.rounds import OK
from untuned.schema.columns import MAX_VALUE
from untuned.stream.metrics import Metrics
from untuned.stream.protocols import QUEUE_FULL, UNCHECKED_VALUE, Monitor, Observation, Predictor
from untuned.stream.queue import DelayQueue
from untuned.stream.rows import NEW_TIME, UNTIMED, Rows

PREDICT_FROZEN, PREDICT_ONLINE, LEARN = range(3)
# For a single row: one whose values may be infinite, and one whose record is still in scratch.
PREDICT_UNCHECKED, LEARN_PREDICTED = 3, 4
NOT_QUEUED = -1

record_outcome = create_broadcast("record_outcome")
observe_label = create_broadcast("observe_label")


class PipelineState[P: Predictor](NamedTuple):
    predictor: P
    monitors: tuple[Monitor, ...]
    queue: DelayQueue
    frozen_scratch: Floats  # the frozen prediction, for the monitors
    output_count_scratch: Integers  # the result of the last `predict_row`

    @staticmethod
    def create[Q: Predictor](
        predictor: Q, monitors: tuple[Monitor, ...], queue: DelayQueue, prediction_width: int
    ) -> PipelineState[Q]:
        scratch = np.zeros(prediction_width), np.zeros(1, np.int64)
        return PipelineState(predictor, monitors, queue, *scratch)


@Loop
def process_rows(
    state: PipelineState[Predictor],
    rows: Rows,
    start: int,
    mode: int,
    outputs: Floats,
    metrics: Metrics,
) -> tuple[int, int]:
    for i in range(rows.entries.starts[1] if mode == PREDICT_UNCHECKED else 0):
        if abs(rows.entries.values[i]) > MAX_VALUE:
            return UNCHECKED_VALUE, start
    mode = PREDICT_ONLINE if mode == PREDICT_UNCHECKED else mode
    return process_range(state, rows, start, len(rows.targets), mode, outputs, metrics)


@kernel
def process_range(
    state: PipelineState[Predictor],
    rows: Rows,
    row: int,
    stop: int,
    mode: int,
    outputs: Floats,
    metrics: Metrics,
) -> tuple[int, int]:
    """Process the rows from `row` to `stop`. Return a status and the next row to process.

    Each iteration predicts one row, new or from the queue, so that `predict_row` is inlined once.
    """
    predictor, queue = state.predictor, state.queue
    is_predicted, mode = mode == LEARN_PREDICTED, min(mode, LEARN)
    while True:
        boundary = (
            rows.step_boundaries[row] if row < min(stop, len(rows.step_boundaries)) else UNTIMED
        )
        is_timed, is_learned = boundary != UNTIMED, mode == LEARN and row < stop
        if is_learned and (boundary == NEW_TIME if is_timed else rows.weights[row] > 0):
            queue.end_step()
        if queue.has_ready_row():
            index = queue.head[0]
            target, weight = queue.targets[index], queue.weights[index]
            columns, values = queue.get_row(index)
            if predictor.is_new_class(target):
                predictor.add_class()
        elif row < stop:
            index, target, weight = NOT_QUEUED, rows.targets[row], rows.weights[row]
            if is_learned and weight > 0 and queue.is_full():
                return QUEUE_FULL, row
            if row + 1 < min(stop, len(rows.entries.starts)):
                columns, values = rows.entries.get_row(row + 1)
                predictor.prefetch_row(columns, values)
            columns, values = rows.entries.get_row(row)
        else:
            return OK, row
        if not (is_predicted and index == NOT_QUEUED):
            state.output_count_scratch[0] = predictor.predict_row(columns, values)
        is_predicted, is_delayed = False, index != NOT_QUEUED

        if not is_delayed:
            is_scored = is_learned and weight > 0 and not math.isnan(target)
            out = outputs[row]
            frozen = state.frozen_scratch[: len(out) * is_scored]
            predictor.write_prediction(mode == PREDICT_FROZEN, out, frozen)
            metrics.row_count[0] += 1
            if is_scored:
                record_outcome(state.monitors, out, frozen, target, weight, metrics)
                if metrics.is_snapshot_due():
                    predictor.write_snapshot(metrics.snapshots.members[metrics.add_snapshot()])
            row += 1
            if is_learned and boundary == NEW_TIME:
                queue.is_step_open[0] = 1
            if not is_learned or weight == 0:
                continue

        status, must_wait = OK, False
        if not is_delayed and (is_timed or queue.delay or predictor.is_new_class(target)):
            must_wait = True
        elif math.isnan(target):
            predictor.skip_row()
        else:
            record = predictor.record_scratch
            observation = Observation(target, weight, False, True, 1, 1)
            if is_delayed:
                record, has_record = queue.get_record(index), queue.has_record[index] > 0
                counts = queue.length[0], queue.backlog_scratch[0]
                observation = Observation(target, weight, True, has_record, *counts)
            status = predictor.learn_row(record, observation)
            if status <= OK:
                observe_label(state.monitors, target, weight)
            else:  # to be tried again, once Python has handled the status
                must_wait = not is_delayed

        if must_wait:
            index = queue.push_row(columns, values, target, weight)
            queue.set_record(index, predictor.record_scratch, state.output_count_scratch[0])
            if not is_timed:
                queue.end_step()
        elif is_delayed and status <= OK:
            queue.pop_ready_row()
        if status != OK:
            return status, row
