"""Passes a long sparse matrix to a model in chunks, since the schema may make it dense."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from untuned.core.arrays import Floats
from untuned.schema.columns import BadRowError
from untuned.schema.containers import collect_column, is_sparse_matrix, require_aligned_indexes
from untuned.tabular.base import BaseTableModel
from untuned.tabular.run import Run


def _list_chunks(model: BaseTableModel, X: Any) -> list[slice]:
    """Return the rows of each chunk, or nothing if `X` can be parsed at once."""
    if not is_sparse_matrix(X) or X.ndim != 2:
        return []
    row_count, max_rows = X.shape[0], model.schema.compute_max_sparse_rows(X.shape[1])
    starts = range(0, row_count, max_rows) if row_count > max_rows else ()
    return [slice(start, start + max_rows) for start in starts]


def _process_chunks[T](process: Callable[[slice], T], chunks: list[slice]) -> list[T]:
    results = []
    for rows in chunks:
        try:
            results.append(process(rows))
        except BadRowError as error:
            raise BadRowError(rows.start + error.row, error.reason, error.parameter) from None
    return results


def predict_in_chunks[F: Callable[..., Floats]](predict: F) -> F:
    """Decorate a model's `predict_frozen_outputs`."""

    @functools.wraps(predict)
    def predict_chunks(model: BaseTableModel, X: Any) -> Floats:
        if not (chunks := _list_chunks(model, X)):
            return predict(model, X)
        matrix = X.tocsr()
        return np.concatenate(_process_chunks(lambda rows: predict(model, matrix[rows]), chunks))

    return cast("F", predict_chunks)


def learn_in_chunks[F: Callable[..., Run]](learn: F) -> F:
    """Decorate a model's `learn_many`. Other threads may use the model between two chunks."""

    @functools.wraps(learn)
    def learn_chunks(
        model: BaseTableModel,
        X: Any,
        y: Any,
        w: Any = None,
        time: Any = None,
        *,
        after: Run | None = None,
    ) -> Run:
        if not (chunks := _list_chunks(model, X)):
            return learn(model, X, y, w, time, after=after)
        arguments, matrix, previous = {"y": y, "w": w, "time": time}, X.tocsr(), after
        require_aligned_indexes(**arguments)
        columns = {
            name: collect_column(values, name, X.shape[0])
            for name, values in arguments.items()
            if values is not None or name == "y"
        }

        def learn_chunk(rows: slice) -> Run:
            nonlocal previous
            sliced = {name: column[rows] for name, column in columns.items()}
            run = learn(model, matrix[rows], **sliced, after=previous)
            previous = run.scores_only()
            return run

        return _concatenate_runs(_process_chunks(learn_chunk, chunks))

    return cast("F", learn_chunks)


def _concatenate_runs(runs: list[Run]) -> Run:
    width = runs[-1].outputs.shape[1]  # a class has probability 0 before it arrives
    outputs = [np.pad(run.outputs, ((0, 0), (0, width - run.outputs.shape[1]))) for run in runs]
    return dataclasses.replace(
        runs[-1],
        targets=np.concatenate([run.targets for run in runs]),
        weights=np.concatenate([run.weights for run in runs]),
        outputs=np.concatenate(outputs),
        earlier_history=runs[0].earlier_history,
    )
