from typing import Any, NamedTuple

import numpy as np
import pytest

from untuned.core.loops import Loop
from untuned.core.parts import allocating, part
from untuned.core.pinning import pin


@allocating
def compute_min_eigenvalue(matrix):
    return np.linalg.eigvalsh(matrix)[0]


@part
class Inner(NamedTuple):
    matrix: np.ndarray
    apply: float  # the name of another part's method

    def compute_value(self):
        return self._double_value(compute_min_eigenvalue(self.matrix)) + self.apply

    def _double_value(self, value):
        return 2 * value


@part
class Outer(NamedTuple):
    members: Any
    tensor: np.ndarray
    is_enabled: bool

    def compute_value(self, offset):  # the same name with other arguments
        return (
            self.members[0].compute_value()
            + self.members[1].compute_value()
            + self.apply()
            + offset
        )

    def apply(self):
        return self.tensor[1, 2, 3] if self.is_enabled else 0


def compute_value(outer, offset):
    return outer.compute_value(offset)


def test_compiled_and_pinned_nested_parts_match_python():
    members = Inner(np.diag([3.0, 5.0]), 0.25), Inner(np.eye(3), -1.5)
    outer = Outer(members, np.arange(24, dtype=np.int32).reshape(2, 3, 4), True)
    loop = Loop(compute_value)
    assert loop(outer, 7) == loop(pin(outer), 7) == compute_value(outer, 7) == 36.75


def test_redefined_part_runs_its_new_code():
    def create_part(value):
        @part
        class Constant(NamedTuple):
            unused: float

            def compute_value(self, offset):
                return value

        return Constant(0.0)

    loop = Loop(compute_value)
    assert [loop(create_part(1), 0), loop(create_part(2), 0)] == [1, 2]


def test_invalid_part_classes_and_arrays_are_rejected():
    with pytest.raises(TypeError, match="NamedTuple"):
        part(dict)
    with pytest.raises(TypeError, match="'count'"):
        part(NamedTuple("Counter", [("count", int)]))
    with pytest.raises(TypeError, match="C-ordered"):
        pin(np.zeros((3, 3))[:, 0])
