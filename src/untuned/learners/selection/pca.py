"""Online principal component analysis with the rank unknown."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from untuned.core.arrays import Floats, Integers, as_count, as_floats, as_positive
from untuned.core.certificate import Certificate
from untuned.core.parts import part
from untuned.core.rounds import Context
from untuned.core.vectors import add_scaled, dot, fill, set_scaled
from untuned.experts.multi_scale_weights import MultiScaleWeights
from untuned.learners.selection.capping import cap_weights, sample_directions
from untuned.learners.selection.matrices import MatrixLearner
from untuned.learners.selection.selector import (
    FIRST_FREE_STATUS,
    AggregationMode,
    RuleFactory,
    Selector,
    SelectorLearner,
    create_selector,
)
from untuned.learners.selection.spectra import compose_matrix, decompose_symmetric

NOT_A_COVARIANCE = FIRST_FREE_STATUS
TOLERANCE = 1e-10
#: Rows are expanded to outer products in blocks of about this many floats, to bound memory.
BLOCK_SIZE = 2**18


@part
class OnlinePCAPart(NamedTuple):
    selector: Selector
    price: float
    trace: float
    rounds: Integers
    total: Floats  # the sum of the observed covariance matrices
    values: Floats  # the eigenvalues of `total`, ascending
    vectors: Floats
    shares: Floats  # by rank and eigenvector, the probability that the expert selects it
    covariance_scratch: Floats
    vectors_scratch: Floats
    first_scratch: Floats
    second_scratch: Floats

    def play(self, context: Context, out: Floats) -> None:
        selector, direction_weights = self.selector, self.first_scratch
        selector.compute_weights(context)
        if selector.sampled:
            rank = selector.sample_expert()
            sample_directions(
                self.shares[rank], rank, selector.draws.sample_uniform(), direction_weights
            )
        else:
            fill(direction_weights, 0.0)
            for rank, weight in enumerate(selector.weights_scratch):
                add_scaled(direction_weights, weight, self.shares[rank])
        compose_matrix(out, self.vectors, direction_weights, self.vectors)

    def admit(self, context: Context, gradient: Floats) -> int:
        covariance, variances, dim = self.covariance_scratch, self.first_scratch, len(self.values)
        set_scaled(covariance, -1.0, gradient)
        for i in range(dim):
            covariance[i * dim + i] += self.price
        decompose_symmetric(covariance, variances, self.vectors_scratch)
        is_bounded = variances[0] >= -TOLERANCE and variances[-1] <= 1 + TOLERANCE
        if not (is_bounded and variances.sum() <= self.trace + TOLERANCE):
            return NOT_A_COVARIANCE
        for i in range(dim):
            variances[i] = 0.0
            for j in range(dim):
                variances[i] += self.vectors[i, j] * dot(self.vectors[i], covariance[j * dim :])
        for rank in range(dim + 1):
            loss = self.price * rank - dot(self.shares[rank], variances)
            self.selector.losses_scratch[rank] = loss
        return self.selector.admit(context)

    def learn(self, context: Context, gradient: Floats) -> None:
        self.selector.learn(context, self.first_scratch.sum())
        self.rounds[0] += 1
        add_scaled(self.total, 1.0, self.covariance_scratch)
        decompose_symmetric(self.total, self.values, self.vectors)
        log_weights = self.first_scratch
        complement_weights = self.second_scratch
        dim = len(self.values)
        for rank in range(1, dim):
            effective_rank = min(rank, dim - rank)
            rate = math.sqrt(math.log(dim / effective_rank) / (self.rounds[0] + 1))
            if effective_rank == rank:
                set_scaled(log_weights, rate, self.values)
                cap_weights(log_weights, rank, self.shares[rank])
            else:  # learning the complement has the smaller regret
                set_scaled(log_weights, -rate, self.values[::-1])
                cap_weights(log_weights, effective_rank, complement_weights)
                for i in range(dim):
                    self.shares[rank, i] = 1 - complement_weights[dim - 1 - i]


class OnlinePCA(MatrixLearner, SelectorLearner):
    """Principal components of a stream, with automatic rank selection.

    A projection ``W`` has loss ``<I - W, Y> + price * trace(W)``: the unexplained variance plus a
    rank penalty. For a row ``x``, ``Y`` is ``outer(x, x)``; rows are not centred. For any other
    ``Y``, pass the gradient ``price * I - Y`` to `update`. The task is that of Foster, Kale, Mohri
    and Sridharan (2017). The penalty is ours: without it, full rank is always optimal.

    Update: each rank from 0 to ``d`` has an expert, capped matrix exponentiated gradient (Warmuth
    and Kuzmin, 2008), and a multi-scale meta learner weights the ranks.

    Guarantee: for every rank ``k`` at once, regret against its best projection is at most
    ``2 m sqrt(n ln(d / m))``, with ``m = min(k, d - k)``, plus the meta learner's bound for that
    rank.

    Cost: ``O(d^3)`` time a round, for all ranks together; ``O(d^2)`` memory.

    Parameters
    ----------
    dim : int
    price : float, optional
        The penalty per dimension, between 0 and 1. A direction is retained if its mean variance
        exceeds it. The default, ``1 / dim``, is the average over directions for rows of norm 1.
    trace : float
        The maximum trace of ``Y``, whose eigenvalues must be between 0 and 1.
    play : {"averaged", "sampled"}
        `predict` returns the mean of the experts' projections, or a projection sampled with that
        mean.
    rule, seed
        As in `Selection`.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(3000, 8)) * [1, 1, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1]
    >>> pca = OnlinePCA(dim=8)
    >>> pca.learn_many(X / np.linalg.norm(X, axis=1, keepdims=True))
    >>> pca.rank, pca.components.shape
    (2, (2, 8))
    """

    refusals: ClassVar[Mapping[int, str]] = {
        NOT_A_COVARIANCE: (
            "it must be price * I - Y, where the eigenvalues of Y are in [0, 1] and sum to at "
            "most the trace argument. Scale Y down, or pass rows to learn_many."
        )
    }

    def __init__(
        self,
        dim: int,
        price: float | None = None,
        *,
        trace: float = 1.0,
        play: AggregationMode = "averaged",
        rule: RuleFactory = MultiScaleWeights,
        seed: int = 0,
    ) -> None:
        dim, trace = as_count(dim, "dim", minimum=2), as_positive(trace, "trace")
        self.price = 1 / dim if price is None else as_positive(price, "price")
        if self.price >= 1:
            raise ValueError(f"price must be below 1, or the best rank is always 0; got {price!r}.")
        self.shape, ranks = (dim, dim), np.arange(dim + 1)
        scales = np.maximum(self.price * ranks, np.minimum(ranks, trace) - self.price * ranks)
        scales[0] = scales[1:].min()
        pca = OnlinePCAPart(
            selector=create_selector(rule, scales, scales, None, play, seed),
            price=self.price,
            trace=trace,
            rounds=np.zeros(1, np.int64),
            total=np.zeros(dim * dim),
            values=np.zeros(dim),
            vectors=np.eye(dim),
            shares=np.outer(ranks / dim, np.ones(dim)),
            covariance_scratch=np.zeros(dim * dim),
            vectors_scratch=np.zeros((dim, dim)),
            first_scratch=np.zeros(dim),
            second_scratch=np.zeros(dim),
        )
        super().__init__(pca, dim * dim)

    @classmethod
    def examples(cls) -> list[Self]:
        return [cls(dim=5), cls(dim=4, price=0.1, trace=2.0, play="sampled")]

    @property
    def rank(self) -> int:
        """The rank with the most weight."""
        return int(self.weights.argmax())

    @property
    def components(self) -> Floats:
        """The `rank` directions of most variance so far, one per row, in descending order."""
        return np.array(self.part.vectors[::-1][: self.rank])

    def learn_one(self, x: ArrayLike) -> None:
        """Learn from one row, of norm at most 1."""
        self.learn_many(as_floats(x, "x", self.shape[:1])[None])

    def learn_many(self, X: ArrayLike) -> None:
        """Learn from each row in turn, compiled. Each must have norm at most 1."""
        rows, max_norm = as_floats(X, "X", (None, self.shape[0])), min(1, self.part.trace) ** 0.5
        relative_norms = np.hypot.reduce(rows, axis=1, keepdims=True) / max_norm
        if np.any(relative_norms > 1 + 1e-6):  # the error of normalising in single precision
            raise ValueError(
                f"Rows must have norm at most {max_norm:g}; row {relative_norms.argmax()} has "
                f"{max_norm * relative_norms.max():.6g}. Divide each by its norm, "
                "or all by the largest."
            )
        rows, block_rows = rows / np.maximum(relative_norms, 1), 1 + BLOCK_SIZE // self.dim
        for block in np.split(rows, range(block_rows, len(rows), block_rows)):
            self.run(self.price * np.eye(self.shape[0]) - block[:, :, None] * block[:, None, :])

    def certificate(self, comparator: ArrayLike | None = None) -> Certificate:
        """Return the regret against a projection, by default the best of any rank so far."""
        pca, dim = self.part, self.shape[0]
        if comparator is None:
            best_directions = pca.vectors[pca.values > self.price * self.rounds]
            comparator = best_directions.T @ best_directions
        projection = as_floats(comparator, "The comparator", self.shape)
        if not np.allclose(projection @ projection.T, projection, rtol=0, atol=1e-9):
            raise ValueError(
                "The comparator must be a projection: V.T @ V, where V has orthonormal rows."
            )
        rank = round(np.trace(projection))
        effective_rank = min(rank, dim - rank)
        expert_bound = (
            2 * effective_rank * math.sqrt(self.rounds * math.log(dim / effective_rank))
            if effective_rank
            else 0.0
        )
        regret = pca.selector.mixed_total[0] - self.tracker.gradient_sum @ projection.ravel()
        bound = expert_bound + (self.expert_certificate(rank).bound or 0.0)
        covers = self._describe_scope(f"regret against a projection of rank {rank}")
        return Certificate(float(regret), bound, self.rounds, covers)

    def promises_bound(self, comparator: Any) -> bool:
        return True  # every rank has an expert

    def example_stream(self, gradients: Floats) -> tuple[Floats, dict[str, Any]]:
        factors = gradients.reshape(-1, *self.shape)
        covariance = factors @ factors.mT
        traces = np.trace(covariance, axis1=1, axis2=2)[:, None, None] / min(1, self.part.trace)
        return self.price * np.eye(self.shape[0]) - covariance / np.maximum(traces, 1), {}

    def example_comparators(self, random: np.random.Generator) -> list[Any]:
        vectors = self.part.vectors
        return [None, *(vectors[first:].T @ vectors[first:] for first in (0, 1, -1))]
