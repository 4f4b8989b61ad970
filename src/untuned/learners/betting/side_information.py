"""Side information: how a learner finds the state of a round before it predicts."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from untuned.core.arrays import Floats, Integers, as_count, as_floats
from untuned.core.config import Configurable
from untuned.core.parts import part
from untuned.core.rounds import Context
from untuned.core.vectors import dot
from untuned.learners.betting.suffixes import (
    MAX_DEPTH,
    as_depth,
    as_suffix_tree,
    compute_suffix_key,
    decode_suffix,
    list_internal_nodes,
)

type Quantiser = ArrayLike | Literal["state"] | None

_LEAF = -1


@part
class SignHistory(NamedTuple):
    """The latest signs of the gradients along `direction` or, if it is empty, the caller's."""

    direction: Floats
    signs: Integers

    @staticmethod
    def create(dim: int, coordinate: int, quantiser: Quantiser) -> SignHistory:
        direction = np.zeros(dim)
        if quantiser is None:
            if as_count(coordinate, "coordinate", minimum=0) >= dim:
                raise ValueError(f"coordinate must be below dim, which is {dim}; got {coordinate}.")
            direction[coordinate] = 1.0
        elif coordinate != 0:
            raise ValueError("coordinate and quantiser are mutually exclusive; pass only one.")
        elif isinstance(quantiser, str):
            if quantiser != "state":
                raise ValueError(f"quantiser must be a vector or 'state'; got {quantiser!r}.")
            direction = np.zeros(0)
        else:
            direction[:] = as_floats(quantiser, "quantiser", (dim,))
            if not direction.any():
                raise ValueError("quantiser must not be all zero: every sign would be +.")
        return SignHistory(direction, np.zeros(1, np.int64))

    def get_required_keywords(self) -> frozenset[str]:
        return frozenset(() if len(self.direction) else ("state",))

    def append_sign(self, is_negative: bool) -> int:
        """Return the history with one more sign. It does not change `signs`."""
        return int((2 * self.signs[0] + is_negative) & ((1 << MAX_DEPTH) - 1))

    def get_signs(self, context: Context) -> int:
        return int(self.signs[0]) if len(self.direction) else self.append_sign(context.state <= 0)

    def update_history(self, context: Context, gradient: Floats, bound: float) -> None:
        if len(self.direction):
            # The tolerance makes a zero with rounding error count as +.
            self.signs[0] = self.append_sign(dot(self.direction, gradient) < -1e-10 * bound)
        else:
            self.signs[0] = self.get_signs(context)


@part
class StateEncoder(NamedTuple):
    """Finds a round's state: the caller's integer, or the suffix that matches the history."""

    are_given: bool
    history: SignHistory
    branches: Integers  # for each internal node and each sign, the child node or `_LEAF`

    def validate_state(self) -> None:
        # Each child has a larger index than its parent, so every traversal terminates.
        is_after_parent = self.branches > np.arange(len(self.branches))[:, None]
        if not np.all(
            (self.branches == _LEAF) | is_after_parent & (self.branches < len(self.branches))
        ):
            raise ValueError("branches are out of range; expected a leaf or a later node")

    def compute_key(self, context: Context) -> int:
        if self.are_given:
            return context.state
        signs, length = self.history.get_signs(context), 0
        node = 0 if len(self.branches) else _LEAF
        while node != _LEAF:
            node = self.branches[node, (signs >> length) & 1]
            length += 1
        return compute_suffix_key(signs, length)

    def update_history(self, context: Context, gradient: Floats, bound: float) -> None:
        self.history.update_history(context, gradient, bound)


class SideInformation(Configurable):
    """Base of the side information that is derived from a history of signs."""

    def __init__(self, branches: list[list[int]], coordinate: int, quantiser: Quantiser) -> None:
        self.branches = np.array(branches, np.int64).reshape(-1, 2)
        self.coordinate = coordinate
        self.quantiser = quantiser


class Markov(SideInformation):
    """Side information whose state is the last `depth` signs. Before the first, all are +.

    Parameters
    ----------
    depth : int
        From 0 to 62. Only the states that occur take memory.
    coordinate : int
        A round's sign is that of this coordinate of its gradient; zero counts as +.
    quantiser : vector or "state", optional
        Instead of `coordinate`: use the sign of the gradient along this vector. With
        ``"state"`` you supply the newest sign as ``state=`` before each prediction: + if positive.

    Examples
    --------
    >>> from untuned.learners import CoinBetting
    >>> iterates = CoinBetting(1, Markov(depth=1)).run([[1.0], [-1.0]] * 10)
    >>> np.sign(iterates[-4:, 0])
    array([-1.,  1., -1.,  1.])
    """

    def __init__(self, depth: int, coordinate: int = 0, *, quantiser: Quantiser = None) -> None:
        depth = as_depth(depth)
        branches = [[node if node < depth else _LEAF] * 2 for node in range(1, depth + 1)]
        super().__init__(branches, coordinate, quantiser)


class SuffixTree(SideInformation):
    """Side information whose state is the one suffix that matches the history of signs.

    Parameters
    ----------
    suffixes : list of str
        Strings of + and -, newest sign first. Every history must match exactly one.
    coordinate, quantiser
        The source of the signs, as in `Markov`.

    Examples
    --------
    >>> SuffixTree(["+", "-+"])
    Traceback (most recent call last):
    ValueError: Invalid suffix tree: no suffix matches the history '--' (newest sign first). ...
    """

    def __init__(
        self, suffixes: Iterable[str], coordinate: int = 0, *, quantiser: Quantiser = None
    ) -> None:
        nodes = list_internal_nodes(as_suffix_tree(suffixes))
        node_indices = {node: index for index, node in enumerate(nodes)}
        branches = [[node_indices.get(node + sign, _LEAF) for sign in "+-"] for node in nodes]
        super().__init__(branches, coordinate, quantiser)


def create_state_encoder(
    side: SideInformation | None, dim: int
) -> tuple[StateEncoder, frozenset[str], frozenset[str]]:
    """Return the part that finds each round's state, and the keywords it uses and requires."""
    if side is None:
        empty_history, empty_tree = SignHistory.create(dim, 0, "state"), np.zeros((0, 2), np.int64)
        return StateEncoder(True, empty_history, empty_tree), frozenset({"state"}), frozenset()
    if not isinstance(side, SideInformation):
        raise ValueError(
            f"side must be Markov(...) or SuffixTree(...); got {side!r}. For states of your own, "
            "omit side and pass state= to predict or run."
        )
    history = SignHistory.create(dim, side.coordinate, side.quantiser)
    keywords = history.get_required_keywords()
    return StateEncoder(False, history, side.branches.copy()), keywords, keywords


def get_state_vectors(
    encoder: StateEncoder, keys: Integers, comparator: Mapping[Any, Floats]
) -> list[Any]:
    """Return the comparator's vector for each state in `keys`, or None if it has none."""
    if encoder.are_given:
        if invalid_states := [state for state in comparator if not hasattr(state, "__index__")]:
            raise ValueError(
                f"The comparator's states must be integers; got {invalid_states[0]!r}."
            )
        return [comparator.get(key) for key in keys.tolist()]
    internal_nodes, vectors = set(list_internal_nodes(as_suffix_tree(comparator))), []
    for state in map(decode_suffix, keys.tolist()):
        if state in internal_nodes:
            raise ValueError(
                f"The comparator splits the state {state!r}, which is a leaf of this learner. "
                "Use the learner's own suffixes, or shorter ones."
            )
        suffixes = (state[:length] for length in range(len(state) + 1))
        vectors.append(next(comparator[suffix] for suffix in suffixes if suffix in comparator))
    return vectors
