"""Online model selection among Python objects that predict and learn one row at a time."""

import copy
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from untuned.core.arrays import Floats, as_floats
from untuned.core.certificate import Certificate
from untuned.experts.multi_scale_weights import MultiScaleWeights
from untuned.learners.selection.constant import Constant
from untuned.learners.selection.selection import Selection, compute_complexities
from untuned.learners.selection.selector import AggregationMode, RuleFactory

FINITE_DIFFERENCE_STEP = 1e-9


class OnlineModel(Protocol):
    def predict_one(self, x: Any, /) -> Any: ...

    def learn_one(self, x: Any, y: Any, /) -> object: ...


def squared_error(prediction: Any, target: Any) -> float:
    return float(np.sum(np.square(prediction - target)))


class ModelSelection:
    """`Selection` among any objects with ``predict_one(x)`` and ``learn_one(x, y)``.

    The models must share only the shape of their predictions, a scalar or an array. They run in
    Python, and may be pretrained.

    Update: a multi-scale meta learner weights the models by their losses, and every model learns
    every row.

    Guarantee: that of `Selection` against each model. `certificate` gives the exact bound.

    Cost: that of all the models, plus ``O(N^2)`` a row for ``N`` of them.

    Parameters
    ----------
    models : list
        They are copied; the attribute `models` holds the copies.
    loss : function of a prediction and a target
        The squared error by default.
    scales : array, optional
        The maximum magnitude of each model's loss. Learned by default.
    complexity, play, rule, seed
        As in `Selection`.

    Examples
    --------
    >>> class MovingAverage:
    ...     def __init__(self, rate):
    ...         self.rate, self.level = rate, 0.0
    ...     def predict_one(self, x):
    ...         return self.level
    ...     def learn_one(self, x, y):
    ...         self.level += self.rate * (y - self.level)
    >>> model = ModelSelection([MovingAverage(0.001), MovingAverage(0.5)])
    >>> for t in range(300):
    ...     model.learn_one({}, np.sin(t / 20))
    >>> model.best.rate
    0.5
    """

    def __init__(
        self,
        models: Sequence[OnlineModel],
        loss: Callable[[Any, Any], float] = squared_error,
        scales: ArrayLike | None = None,
        *,
        complexity: ArrayLike | Callable[[Any], float] | None = None,
        play: AggregationMode = "averaged",
        rule: RuleFactory = MultiScaleWeights,
        seed: int = 0,
    ) -> None:
        if not len(models) or not all({"predict_one", "learn_one"} <= {*dir(m)} for m in models):
            raise ValueError(
                f"models must be a list of objects with predict_one and learn_one; got {models!r}."
            )
        self.models = [copy.deepcopy(model) for model in models]
        self.loss = getattr(loss, "value", loss)  # also accepts untuned.losses
        # Each model is a vertex of the simplex, so a point is the models' mixture weights.
        self.selection = Selection(
            [Constant(vertex) for vertex in np.eye(len(models))],
            scales,
            complexity=compute_complexities(models, complexity),
            play=play,
            centred=False,
            rule=rule,
            seed=seed,
        )

    @property
    def weights(self) -> Floats:
        """The weight of each model in the next round."""
        return self.selection.weights

    @property
    def best(self) -> Any:
        """The model with the lowest cumulative loss so far."""
        return self.models[self.selection.expert_losses.argmin()]

    def predict_one(self, x: Any) -> Any:
        """Return the models' weighted prediction, or that of the sampled model."""
        return np.tensordot(self.selection.predict(), self._predict_all(x), 1)[()]

    def learn_one(self, x: Any, y: Any) -> None:
        """Score each model on this row, then train it on the row."""
        predictions = self._predict_all(x)

        def compute_loss(mixture_weights: Floats) -> float:
            return float(self.loss(np.tensordot(mixture_weights, predictions, 1)[()], y))

        # Vertices ignore the gradient, but the convexity check uses it to set its tolerance.
        weights = self.selection.predict()
        difference = compute_loss(weights) - compute_loss((1 - FINITE_DIFFERENCE_STEP) * weights)
        gradient = np.full(len(weights), difference / FINITE_DIFFERENCE_STEP)
        self.selection.learn(lambda point: (compute_loss(point), gradient))
        for model in self.models:
            model.learn_one(x, y)

    def certificate(self, model: int | None = None) -> Certificate:
        """Return the regret against the model with index `model`; by default the best so far."""
        return self.selection.expert_certificate(model)

    def _predict_all(self, x: Any) -> Floats:
        predictions = [model.predict_one(x) for model in self.models]
        shape = (len(predictions), *np.shape(predictions[0]))
        return as_floats(predictions, "The models' predictions", shape)
