"""A constant predictor, for use as a fixed member of a selection."""

from typing import NamedTuple, Self

from numpy.typing import ArrayLike

from untuned.core.arrays import Floats, as_count, as_floats
from untuned.core.learner import Learner
from untuned.core.parts import part
from untuned.core.rounds import OK, Context
from untuned.core.vectors import copy


@part
class ConstantPart(NamedTuple):
    point: Floats

    def play(self, context: Context, out: Floats) -> None:
        copy(out, self.point)

    def admit(self, context: Context, gradient: Floats) -> int:
        return OK

    def learn(self, context: Context, gradient: Floats) -> None:
        return None


class Constant(Learner):
    """Predicts the same point in every round. In a `Selection`, it is a pretrained model.

    Guarantee: none, since it learns nothing.

    Cost: ``O(d)`` time a round and ``O(d)`` memory.

    Examples
    --------
    >>> Constant([2.0, 0.0]).run([[1.0, 1.0], [5.0, -3.0]])
    array([[2., 0.],
           [2., 0.]])
    """

    def __init__(self, point: ArrayLike) -> None:
        fixed_point = as_floats(point, "point", (None,)).copy()
        super().__init__(
            ConstantPart(fixed_point), as_count(len(fixed_point), "The length of point")
        )

    @classmethod
    def examples(cls) -> list[Self]:
        return [cls([1.0, -2.0])]
