"""ML-Poly (Gaillard, Stoltz and van Erven, 2014), in the scale-free form of the R package opera."""

import math
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from untuned.core.arrays import Floats
from untuned.core.parts import kernel, part
from untuned.core.rounds import OK, REFUSED, Context
from untuned.core.simd import Lanes
from untuned.experts.rule import ExpertRule, as_prior
from untuned.experts.sleeping import add_example_confidences, compute_round_regrets, get_confidence

MAX_REGRET = 1e140  # so that sums of squares stay finite


@kernel
def compute_poly_weight(regret_sum: Lanes, square_sum: Lanes, max_square: Lanes) -> Lanes:
    """Return ``max(R, 0) / (V + B)``, of numbers or SIMD vectors. `max_square` must be positive."""
    return 0.5 * (regret_sum + abs(regret_sum)) / (square_sum + max_square)


@kernel
def accumulate_regret(regret_sum: Lanes, square_sum: Lanes, regret: Lanes) -> tuple[Lanes, Lanes]:
    """Return ``R`` and ``V`` after a round, of numbers or SIMD vectors."""
    return regret_sum + regret, square_sum + regret * regret


@kernel
def normalize_awake_weights(weights: Floats, awake: Floats, out: Floats) -> None:
    """Scale `weights` by the confidences and to sum to 1, here and in `out`. All 0 means equal."""
    total = 0.0
    for k in range(len(weights)):
        weights[k] *= get_confidence(awake, k)
        total += weights[k]
    if total == 0:
        for k in range(len(weights)):
            weights[k] = get_confidence(awake, k)
            total += weights[k]
    for k in range(len(weights)):
        out[k] = weights[k] = weights[k] / total


@part
class MLPolyPart(NamedTuple):
    """The weighted mean of each round's regrets is 0 and ``V + B`` never falls, so the sum of
    ``max(R, 0)^2 / (V + B)`` over the experts stays below `potential`. That gives the bound.
    """

    regrets: Floats
    squares: Floats
    max_square: Floats
    potential: Floats
    weights_scratch: Floats
    round_scratch: Floats

    @staticmethod
    def create(expert_count: int) -> MLPolyPart:
        sums, scratch = np.zeros((2, 2, expert_count))
        return MLPolyPart._make([*sums, *np.zeros((2, 1)), *scratch])

    def play(self, context: Context, out: Floats) -> None:
        weights, max_square = self.weights_scratch, self.max_square[0] or 1.0
        for k in range(len(weights)):
            weights[k] = compute_poly_weight(self.regrets[k], self.squares[k], max_square)
        normalize_awake_weights(weights, context.awake, out)

    def admit(self, context: Context, gradient: Floats) -> int:
        largest = compute_round_regrets(
            self.round_scratch, self.weights_scratch, gradient, context.awake
        )
        return OK if largest < MAX_REGRET else REFUSED

    def learn(self, context: Context, gradient: Floats) -> None:
        self.learn_regrets(self.round_scratch)

    def learn_regrets(self, regrets: Floats) -> None:
        """Learn from the regret against each expert, of a prediction that may be an earlier one."""
        previous_max = max_square = self.max_square[0]
        increase = 0.0
        for k in range(len(regrets)):
            square = regrets[k] * regrets[k]
            max_square = max(max_square, square)
            increase += square / (self.squares[k] + previous_max) if previous_max > 0 else 0.5
            self.regrets[k], self.squares[k] = accumulate_regret(
                self.regrets[k], self.squares[k], regrets[k]
            )
        self.max_square[0] = max_square
        self.potential[0] += increase * (max_square > 0)

    def compute_bound(self, expert: int) -> float:
        return math.sqrt(self.potential[0]) * math.sqrt(self.squares[expert] + self.max_square[0])

    def write_regrets(self, out: Floats) -> None:
        """Write each expert's regret in the first row of `out`, and its bound in the second."""
        for k in range(len(self.regrets)):
            out[0, k], out[1, k] = self.regrets[k], self.compute_bound(k)


class MLPoly(ExpertRule):
    """Polynomial weights with a learning rate for each expert, and no range to state.

    It aggregates the members of `Regressor` and `Classifier`, and takes ``awake=``.

    Update: ``w_k`` is proportional to ``max(R_k, 0) / (V_k + B)``, where ``R_k`` sums the regrets
    against expert ``k``, ``V_k`` their squares, and ``B`` is the largest square of any expert.

    Guarantee: ``R_k <= sqrt(P (V_k + B))`` after every round. ``P`` starts at ``K / 2`` and adds
    each round's ``sum r_k^2 / (V_k + B)``, with the earlier ``V_k`` and ``B``. The paper assumes a
    known range; this form of its potential argument is this project's.

    Cost: ``O(K)`` time a round and ``O(K)`` memory.

    Parameters
    ----------
    experts : int
        How many there are.

    Examples
    --------
    >>> rule = MLPoly(experts=3)
    >>> rule.update([0.0, 1.0, 0.2])
    >>> rule.predict().round(2)
    array([0.61, 0.  , 0.39])
    """

    uses = frozenset({"awake"})
    refusals: ClassVar = {REFUSED: f"its losses differ by over {MAX_REGRET:g}. Rescale them."}

    def __init__(self, experts: int) -> None:
        prior = as_prior(None, experts)
        super().__init__(MLPolyPart.create(len(prior)), prior)

    @classmethod
    def examples(cls) -> list[Self]:
        return [cls(experts=4)]

    def example_stream(self, gradients: Floats) -> tuple[Floats, dict[str, Any]]:
        return add_example_confidences(gradients)

    @property
    def regrets(self) -> Floats:
        return np.array(self.part.regrets)

    def bound(self, comparator: Floats) -> float:
        return float(comparator @ [*map(self.part.compute_bound, range(self.experts))])
