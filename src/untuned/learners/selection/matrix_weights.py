"""Matrix multiplicative weights, in a trace-norm ball or with the trace norm unknown."""

import math
from collections.abc import Mapping
from typing import ClassVar, NamedTuple, Self

import numpy as np

from untuned.core.arrays import Floats, Integers, as_count, as_positive
from untuned.core.parts import part
from untuned.core.rounds import OK, REFUSED, Context
from untuned.core.vectors import add_scaled, largest_size, norm, set_scaled
from untuned.experts.multi_scale import MAX_SCALE
from untuned.experts.multi_scale_weights import MultiScaleWeights
from untuned.learners.selection.matrices import MatrixLearner
from untuned.learners.selection.mirror_descent import MirrorDescent
from untuned.learners.selection.radius_grid import BallLearner, RadiusGridEnsemble
from untuned.learners.selection.selector import AggregationMode, RuleFactory
from untuned.learners.selection.spectra import SemidefiniteSpectrum, SingularSpectrum, Spectrum


@part
class MatrixWeightsPart(NamedTuple):
    radius: float
    entropy: float  # the log of the number of weighted eigenvalues
    rounds: Integers
    longest: Floats  # the largest spectral norm so far
    total: Floats  # the gradient sum
    direction: Floats
    stability: Floats  # the cumulative stability term of the regret bound
    spectrum_scratch: Spectrum

    def compute_temperature(self) -> float:
        """Return the inverse of the next round's learning rate."""
        return float(self.longest[0] * math.sqrt((self.rounds[0] + 1) / self.entropy))

    def play(self, context: Context, out: Floats) -> None:
        set_scaled(out, self.radius, self.direction)

    def admit(self, context: Context, gradient: Floats) -> int:
        return OK if largest_size(gradient) <= MAX_SCALE else REFUSED

    def learn(self, context: Context, gradient: Floats) -> None:
        gradient_norm = norm(gradient)  # at least the spectral norm, and far cheaper
        if gradient_norm > self.longest[0]:
            gradient_norm = self.spectrum_scratch.compute_spectral_norm(gradient)
        temperature = self.compute_temperature()
        factor = 2.0 if gradient_norm >= 4 * temperature else gradient_norm / (2 * temperature)
        self.stability[0] += gradient_norm * factor
        self.longest[0] = max(self.longest[0], gradient_norm)
        self.rounds[0] += 1
        add_scaled(self.total, 1.0, gradient)
        if self.compute_temperature() > 0:
            self.spectrum_scratch.write_exponential(
                self.total, self.compute_temperature(), self.direction
            )


class MatrixWeights(MatrixLearner, BallLearner):
    """Matrix multiplicative weights, for matrices of trace norm at most `radius`.

    If you do not know the radius, use `ParameterFreeMatrixWeights`.

    Update: the prediction is the matrix exponential of ``-eta`` times the summed gradients,
    normalised. In round ``t``, ``eta = sqrt(ln(D) / t) / L``, where ``L`` is the largest spectral
    norm so far and ``D`` is ``rows + columns``, or ``rows + 1`` if `semidefinite`.

    Guarantee: if no gradient exceeds `gradient_bound`, regret against every matrix of the ball is
    at most ``2 * radius * L * sqrt(n * ln(D))``. The bound from `certificate` holds for any
    gradients.

    Cost: one or two eigenvalue or singular value decompositions a round.

    Parameters
    ----------
    shape : (int, int)
    radius : float
    semidefinite : bool
        Whether to predict only symmetric, positive semidefinite matrices.
    gradient_bound : float, optional
        The initial value of ``L``.

    Examples
    --------
    >>> learner = MatrixWeights((2, 2), radius=3.0, semidefinite=True)
    >>> _ = learner.run([[[-1.0, 0.0], [0.0, 0.0]]] * 200)
    >>> learner.predict().round(3)
    array([[3., 0.],
           [0., 0.]])
    """

    refusals: ClassVar[Mapping[int, str]] = MirrorDescent.refusals

    def __init__(
        self,
        shape: tuple[int, int],
        radius: float = 1.0,
        *,
        semidefinite: bool = False,
        gradient_bound: float | None = None,
    ) -> None:
        if np.shape(shape) != (2,) or (semidefinite and shape[0] != shape[1]):
            raise ValueError(
                f"shape must be (rows, columns), and square if semidefinite; got {shape!r}."
            )
        row_count, column_count = as_count(shape[0], "rows"), as_count(shape[1], "columns")
        self.shape = row_count, column_count
        self.radius, self.semidefinite = as_positive(radius, "radius"), semidefinite
        max_gradient_norm = (
            0 if gradient_bound is None else as_positive(gradient_bound, "gradient_bound")
        )
        rank = min(row_count, column_count)
        values = np.zeros(rank)
        left = np.zeros((rank, row_count))
        right = np.zeros((rank, column_count))
        matrix_weights = MatrixWeightsPart(
            radius=self.radius,
            entropy=math.log(row_count + (1 if semidefinite else column_count)),
            rounds=np.zeros(1, np.int64),
            longest=np.array([float(max_gradient_norm)]),
            total=np.zeros(row_count * column_count),
            direction=np.eye(row_count, column_count).ravel()
            * (1 / (row_count + 1) if semidefinite else 0.0),
            stability=np.zeros(1),
            spectrum_scratch=(
                SemidefiniteSpectrum(values, left)
                if semidefinite
                else SingularSpectrum(left, values, right)
            ),
        )
        super().__init__(matrix_weights, row_count * column_count)

    @classmethod
    def examples(cls) -> list[Self]:
        return [cls((3, 3), radius=2.0, semidefinite=True), cls((2, 4), gradient_bound=1.0)]

    def compute_min_radius(self, point: Floats) -> float | None:
        matrix = point.reshape(self.shape)
        trace_norm = float(np.linalg.norm(matrix, "nuc"))
        # The trace equals the trace norm only for a positive semidefinite matrix.
        if self.semidefinite and np.trace(matrix) < trace_norm * (1 - 1e-13):
            return None
        return trace_norm

    def compute_ball_bound(self) -> float:
        matrix_weights = self.part
        regularisation = matrix_weights.longest[0] * math.sqrt(
            matrix_weights.rounds[0] * matrix_weights.entropy
        )
        return float(self.radius * (regularisation + matrix_weights.stability[0]))


class ParameterFreeMatrixWeights(MatrixLearner, RadiusGridEnsemble):
    """Learns a matrix whose trace norm is unknown. The trace norm is a convex proxy for rank.

    Update: `MatrixWeights` runs at doubling radii, and a multi-scale meta learner weights them.

    Guarantee: regret against every matrix ``U`` up to the largest radius is
    ``O((|U| + least_radius) * L * sqrt(n * log))``, where ``|U|`` is the trace norm, ``L`` bounds
    the gradients' spectral norms, and ``log`` also covers the number of rows and columns.
    Without `gradient_bound`, each round that restarts the meta learner adds its own regret.

    Cost: that of `MatrixWeights`; `rungs` times as much without `one_gradient`.

    Parameters
    ----------
    shape : (int, int)
    semidefinite : bool
        Whether to predict only symmetric, positive semidefinite matrices.
    gradient_bound, least_radius, rungs, one_gradient, play, rule, seed
        As in `ParameterFreeMirrorDescent`.

    Examples
    --------
    >>> target = np.diag([20.0, 0.0])
    >>> learner = ParameterFreeMatrixWeights((2, 2), semidefinite=True)
    >>> for _ in range(2000):
    ...     learner.update(np.sign(learner.predict() - target))
    >>> bool(abs(learner.predict() - target).max() < 2)
    True
    """

    def __init__(
        self,
        shape: tuple[int, int],
        *,
        semidefinite: bool = False,
        gradient_bound: float | None = None,
        least_radius: float = 2.0**-10,
        rungs: int = 50,
        one_gradient: bool = True,
        play: AggregationMode = "averaged",
        rule: RuleFactory = MultiScaleWeights,
        seed: int = 0,
    ) -> None:
        learner = MatrixWeights(shape, semidefinite=semidefinite, gradient_bound=gradient_bound)
        super().__init__(
            [learner], gradient_bound, least_radius, rungs, one_gradient, play, rule, seed
        )
        self.shape = learner.shape

    @classmethod
    def examples(cls) -> list[Self]:
        return [cls((3, 3), semidefinite=True), cls((2, 2), semidefinite=True, gradient_bound=2.0)]
