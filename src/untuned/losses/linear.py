"""The sequence of a linear model's losses over the rows of a feature matrix."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from untuned.core.arrays import Floats, as_floats
from untuned.core.learner import Learner
from untuned.core.parts import part
from untuned.core.rounds import Context
from untuned.core.vectors import dot, set_scaled
from untuned.losses.loss import Loss, LossPart


@part
class LinearLossesPart(NamedTuple):
    loss: LossPart
    features: Floats
    targets: Floats

    def context(self, t: int) -> Context:
        row = self.features[t]
        return Context(0, row[:0], row[:0], row)

    def reveal(self, t: int, point: Floats, out: Floats) -> None:
        row = self.features[t]
        set_scaled(out, self.loss.slope(dot(point, row), self.targets[t]), row)


class LinearLosses:
    """The stream whose loss at ``w`` in round t is ``loss(w @ features[t], targets[t])``.

    Examples
    --------
    >>> from untuned.domains import Ball
    >>> from untuned.learners import GradientDescent
    >>> from untuned.losses import Absolute
    >>> stream = LinearLosses(Absolute(), features=[[1.0], [1.0], [1.0]], targets=[2.0, 2.0, 2.0])
    >>> iterates = stream.run(GradientDescent(Ball(dim=1, radius=2.0)))
    >>> stream.values(iterates)
    array([2., 0., 0.])
    """

    def __init__(self, loss: Loss, features: ArrayLike, targets: ArrayLike) -> None:
        if not isinstance(loss, Loss):
            raise ValueError(f"loss must be one of untuned.losses, like Squared(); got {loss!r}.")
        self.loss = loss
        self.features = as_floats(features, "The features", (None, None))
        self.rounds, self.dim = self.features.shape
        self.targets = loss.as_targets(targets, (self.rounds,))
        self.part = LinearLossesPart(loss.part, self.features, self.targets)

    def run(self, learner: Learner, *, keep_plays: bool = True) -> Floats:
        """Run `learner` over the rows, compiled. Return its iterates, or none unless `keep_plays`.

        A learner that uses ``features`` receives each row before it predicts.
        """
        if learner.dim != self.dim:
            raise ValueError(
                f"{learner!r} has dim={learner.dim}, but there are {self.dim} "
                f"features. Create it with dim={self.dim}."
            )
        if missing := learner.needs - {"features"}:
            raise ValueError(
                f"{learner!r} requires {min(missing)}=, which LinearLosses does not "
                "supply. Call its predict and update for each row."
            )
        return learner.face(self.part, self.rounds, keep_plays=keep_plays)

    def predictions(self, weights: ArrayLike) -> Floats:
        """Return each round's prediction by one point, or by one point for each round."""
        shape = (self.rounds, self.dim) if np.ndim(weights) > 1 else (self.dim,)
        return np.asarray(np.vecdot(self.features, as_floats(weights, "The weights", shape)))

    def values(self, weights: ArrayLike) -> Floats:
        """Return each round's loss for one point, or for one point for each round."""
        return self.loss.value(self.predictions(weights), self.targets)

    def gradients(self, weights: ArrayLike) -> Floats:
        """Return each round's gradient at one point, or at one point for each round."""
        return self.loss.slope(self.predictions(weights), self.targets)[:, None] * self.features
