"""Mirror descent that needs no radius, in one norm or in several at once."""

from collections.abc import Sequence
from typing import Self

from numpy.typing import ArrayLike

from untuned.core.arrays import Floats
from untuned.experts.multi_scale_weights import MultiScaleWeights
from untuned.learners.selection.mirror_descent import MirrorDescent
from untuned.learners.selection.norms import Norm
from untuned.learners.selection.radius_grid import RadiusGridEnsemble
from untuned.learners.selection.selector import AggregationMode, RuleFactory


class ParameterFreeMirrorDescent(RadiusGridEnsemble):
    """Mirror descent in any norm, with no radius, learning rate or gradient bound to choose.

    Use it when the solution is small in some norm other than the Euclidean; with ``norm=1``,
    a sparse solution costs only the logarithm of the dimension. The method is that of Foster,
    Kale, Mohri and Sridharan (2017); the one-gradient form and the learned bound are ours.

    Update: `MirrorDescent` runs at doubling radii, and a multi-scale meta learner weights them.

    Guarantee: regret against every ``u`` up to the largest radius is
    ``O((|u| + least_radius) * L * sqrt(n * log / lam))``, where ``L`` bounds the gradients' dual
    norms and ``log`` is that of ``rungs * (1 + |u| / least_radius)``. Without `gradient_bound`,
    each round that restarts the meta learner adds its own regret. `certificate` gives the exact
    bound.

    Cost: ``O(d + rungs)`` time a round and memory; ``O(d * rungs)`` without `one_gradient`.

    Parameters
    ----------
    dim : int
    norm : float or Norm
        A number from 1 to 2 is the p of an lp norm.
    gradient_bound : float, optional
        A bound on the gradients' dual norms, if you know one. A round is rejected if an expert's
        loss exceeds this times its radius.
    least_radius, rungs
        The smallest radius, and the grid size. The defaults span 0.001 to 5e11.
    one_gradient : bool
        If true, all radii share one direction, which learns from the gradient at the prediction. If
        false, `learn` and `learn_many` evaluate the loss at each radius's own point.
    play, rule, seed
        As in `Selection`.

    Examples
    --------
    >>> import numpy as np
    >>> learner = ParameterFreeMirrorDescent(dim=3, norm=1.5)
    >>> for _ in range(5000):
    ...     learner.update(np.sign(learner.predict() - [40, 0, -10]))
    >>> bool(abs(learner.predict() - [40, 0, -10]).max() < 2)
    True
    """

    def __init__(
        self,
        dim: int,
        norm: Norm | float = 2,
        *,
        gradient_bound: float | None = None,
        least_radius: float = 2.0**-10,
        rungs: int = 50,
        one_gradient: bool = True,
        play: AggregationMode = "averaged",
        rule: RuleFactory = MultiScaleWeights,
        seed: int = 0,
    ) -> None:
        learners = [MirrorDescent(dim, norm)]
        super().__init__(
            learners, gradient_bound, least_radius, rungs, one_gradient, play, rule, seed
        )

    @classmethod
    def examples(cls) -> list[Self]:
        return [cls(dim=4, norm=1), cls(dim=2, gradient_bound=3.0, one_gradient=False)]


class MultiNormMirrorDescent(RadiusGridEnsemble):
    """`ParameterFreeMirrorDescent` in several norms at once, if the best norm is unknown.

    Update: `MirrorDescent` runs at every radius in every norm, and one meta learner weights them
    all.

    Guarantee: that of each norm alone, with the number of norms inside the logarithm.

    Cost: that of the norms together.

    Parameters
    ----------
    dim : int
    norms : list of float or Norm
        By default l1, for sparse solutions, and l2, for dense ones.
    gradient_bound : list of float, optional
        One bound for each norm.
    least_radius, rungs, one_gradient, play, rule, seed
        As in `ParameterFreeMirrorDescent`.

    Examples
    --------
    >>> import numpy as np
    >>> from untuned.losses import Absolute
    >>> X = np.random.default_rng(0).choice([-1.0, 1.0], size=(1000, 500))
    >>> learner = MultiNormMirrorDescent(dim=500, norms=[1, 2])
    >>> predictions = learner.learn_many(X, 3 * X[:, 0] - 2 * X[:, 1], Absolute())
    >>> int(learner.norm_shares.argmax())
    0
    """

    def __init__(
        self,
        dim: int,
        norms: Sequence[Norm | float] = (1, 2),
        *,
        gradient_bound: ArrayLike | None = None,
        least_radius: float = 2.0**-10,
        rungs: int = 50,
        one_gradient: bool = True,
        play: AggregationMode = "averaged",
        rule: RuleFactory = MultiScaleWeights,
        seed: int = 0,
    ) -> None:
        if not hasattr(norms, "__len__") or not len(norms):
            raise ValueError(f"norms must be a non-empty list such as [1, 2]; got {norms!r}.")
        learners = [MirrorDescent(dim, norm) for norm in norms]
        super().__init__(
            learners, gradient_bound, least_radius, rungs, one_gradient, play, rule, seed
        )

    @classmethod
    def examples(cls) -> list[Self]:
        return [cls(dim=4), cls(dim=3, norms=[1.2, 1.5], gradient_bound=[1, 2])]

    @property
    def norm_shares(self) -> Floats:
        """Each norm's fraction of the prediction: its experts' weights times radii, normalised."""
        weighted_radii: Floats = self.weights.reshape(-1, len(self.radii)) @ self.radii
        return weighted_radii / float(weighted_radii.sum())
