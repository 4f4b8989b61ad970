"""Runs batches of forecasts through an engine, to learn them or only to combine them."""

import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from untuned.core.arrays import Floats
from untuned.core.pinning import pin
from untuned.forecasts.builder import CombinerEngine, add_forecasters
from untuned.forecasts.inputs import (
    find_new_forecasters,
    pair_values,
    parse_confidences,
    parse_forecasts,
)
from untuned.forecasts.predictor import INTERCEPT, WEIGHTS
from untuned.schema.columns import RowErrors, get_first_error
from untuned.schema.entries import RowEntries
from untuned.schema.schema import Schema
from untuned.stream.loop import LEARN, PREDICT_ONLINE
from untuned.stream.metrics import Metrics
from untuned.stream.rows import NEW_TIME, NO_BOUNDARIES, Rows

_UNUSED_METRICS: Any = pin(Metrics.create())  # a `Summary` scores the outputs when it is asked to


def _process_pairs(
    engine: CombinerEngine, pairs: Floats, mode: int, *labels: NDArray[Any]
) -> Floats:
    matrix = np.ascontiguousarray(pairs[:, : engine.builder.width]).reshape(
        -1, 2 * engine.builder.width
    )
    entries = RowEntries.from_matrix(matrix)
    outputs = np.empty((len(pairs), engine.builder.output_width))
    rows = Rows(entries, *labels) if labels else Rows.create_unlabelled(entries, len(pairs))
    engine.process_rows(rows, mode, outputs, _UNUSED_METRICS)
    return outputs


def learn_batch(
    engine: CombinerEngine,
    pairs: Floats,
    outcomes: Floats,
    weights: Floats,
    boundaries: NDArray[np.int8],
    new_names: dict[int, list[str]],
) -> Floats:
    """Learn rows that have a pair for each forecaster, including those who join on the way."""
    if not new_names:
        return _process_pairs(engine, pairs, LEARN, outcomes, weights, boundaries)
    builder = engine.builder
    outputs = np.zeros((len(pairs), builder.config.prediction_width + WEIGHTS + pairs.shape[1]))
    for start, stop in itertools.pairwise([*sorted({0, *new_names}), len(pairs)]):
        if start in new_names:
            if boundaries is NO_BOUNDARIES or boundaries[start] == NEW_TIME:
                engine.state.queue.end_step()
                engine.learn_ready_rows()
            add_forecasters(engine, new_names[start])
        rows = slice(start, stop)
        labels = outcomes[rows], weights[rows], boundaries[rows]
        outputs[rows, : builder.output_width] = _process_pairs(engine, pairs[rows], LEARN, *labels)
    return outputs


def predict_batch(
    engine: CombinerEngine, schema: Schema, X: Any, confidence: Any, mode: int
) -> Floats:
    """Combine rows and learn nothing. A trained model's frozen prediction ignores new names."""
    errors: RowErrors = []
    known, forecasts = engine.builder.names, parse_forecasts(X, schema, errors)
    confidences = parse_confidences(confidence, forecasts, schema, errors)
    accepts_new = mode == PREDICT_ONLINE or not known
    new_names = find_new_forecasters(forecasts, known, errors) if accepts_new else {}
    if error := get_first_error(errors):
        raise error
    if new_names:
        engine = engine.copy()
        add_forecasters(engine, [name for names in new_names.values() for name in names])
    elif not accepts_new and forecasts.names and set(forecasts.names).isdisjoint(known):
        raise ValueError(
            f"The model knows none of the columns {forecasts.names[:5]}; its forecasters are "
            f"{known[:5]}. Columns match by name, and an array's are named by position."
        )
    return _process_pairs(engine, pair_values(forecasts, confidences, engine.builder.names), mode)


def compute_consensus_weights(engine: CombinerEngine) -> tuple[dict[str, float], float]:
    """Return the weights and the intercept of a row in which all are awake and agree."""
    builder, count = engine.builder, engine.builder.width
    # Row k of these has forecaster k as its median, by a margin too small to matter.
    ranks = np.subtract.outer(np.arange(count), np.arange(count)) % count
    pairs = np.stack([1e-200 * ranks, np.ones((count, count))], axis=-1)
    outputs = _process_pairs(engine, pairs, PREDICT_ONLINE)
    details = outputs[:, builder.config.prediction_width :].mean(axis=0).tolist()
    intercept = round(details[INTERCEPT], 150)  # without the margin
    return dict(zip(builder.names, details[WEIGHTS:], strict=False)), intercept
