"""Label delay for a library that passes each row only together with its label."""

from typing import Any

from numpy.typing import ArrayLike, NDArray

from untuned.core.state import get_common_slices, get_state
from untuned.tabular.builder import TableState
from untuned.tabular.model import TableModel


class DelayedReplay:
    """Makes a model whose labels come late weight its latest errors no more than they deserve.

    River passes a row only with its label, so the model sees each row right after the one before,
    and would learn to rely on errors that are stale when it really predicts. A second model, with
    `delay=`, replays the rows as they were predicted, and its meta learners replace the first's.
    """

    def __init__(self, delayed: TableModel) -> None:
        self.delayed = delayed
        self._states: tuple[Any, Any] = None, None
        self._array_pairs: list[tuple[NDArray[Any], NDArray[Any]]] = []

    def __reduce__(self) -> tuple[Any, ...]:
        return DelayedReplay, (self.delayed,)  # the rest only points into the two models

    def learn_one(self, model: TableModel, x: Any, y: Any, w: float) -> None:
        model.learn_one(x, y, w)
        self.delayed.learn_one(x, y, w)
        self._copy_meta_learners(model)

    def learn_many(self, model: TableModel, X: Any, y: Any, w: ArrayLike | None) -> None:
        try:
            model.learn_many(X, y, w)
        finally:  # after a bad row, both must have learned the rows before it
            try:
                self.delayed.learn_many(X, y, w)
            finally:
                self._copy_meta_learners(model)

    def _copy_meta_learners(self, model: TableModel) -> None:
        source, target = self.delayed.engine.state, model.engine.state
        if source is not self._states[0] or target is not self._states[1]:
            self._states, self._array_pairs = (source, target), []
            for first, second in zip(_list_arrays(source), _list_arrays(target), strict=True):
                common = get_common_slices(first, second)
                self._array_pairs.append((first[common], second[common]))
        for source_array, target_array in self._array_pairs:
            target_array[...] = source_array


def _list_arrays(state: TableState) -> list[NDArray[Any]]:
    return list(get_state(tuple(state.predictor.list_meta_learners())).values())
