import os
import subprocess
import sys

import numpy as np
from numpy.testing import assert_allclose

from untuned.core import simd
from untuned.core.loops import Loop


def apply_operations(table, out):
    a, b = simd.load(table, 1, 2), simd.load(table[0], 1)
    a += 2 * b - 1
    simd.store(
        out, 0, simd.where((a > b) & ~(b == 0.0) | (a < -1), abs(a) / b, simd.get_lane_indices())
    )
    simd.store(out, 1, simd.minimum(a, 0.5) * simd.maximum(0.0, b) + simd.exp(b))
    simd.store(
        out,
        2,
        simd.pack(simd.sum_lanes(a), 1.0 * simd.any_lane(a > 99), 1.0 * simd.any_lane(a > 0)),
    )
    simd.store(out, 3, simd.multiply_add(a, b, 7.0))
    simd.prefetch(table, 10**15)


def test_compiled_operations_match_their_numpy_definitions():
    table, compiled, expected = (
        np.random.default_rng(0).normal(size=(2, 3, 8)),
        simd.zeros(4),
        simd.zeros(4),
    )
    Loop(apply_operations)(table, compiled)
    apply_operations(table, expected)
    assert_allclose(compiled, expected, rtol=1e-14)
    assert compiled.ctypes.data % 64 == 0


def transpose_table(table):
    a, b, c, d = (
        simd.load(table, 0),
        simd.load(table, 1),
        simd.load(table, 2),
        simd.get_lane_indices(),
    )
    for i, row in enumerate(simd.transpose((a, b, c, d, a + 1, b + 2, c + 3, d + 4))):
        simd.store(table, i, row)


def test_transpose_matches_numpy():
    table = np.random.default_rng(0).normal(size=(8, 8))
    rows = np.vstack([table[:3], np.arange(8)])
    Loop(transpose_table)(table)
    assert np.array_equal(table, np.vstack([rows, rows + np.c_[1:5]]).T)


def exponentiate_table(table):
    for i in range(len(table)):
        simd.store(table, i, simd.exp(simd.load(table, i)))


def test_exp_is_accurate_to_rounding_and_never_overflows():
    exponents = np.r_[np.linspace(-700, 700, 8004), -np.inf, -1e300, 1e300, 0].reshape(-1, 8)
    actual = exponents.copy()
    Loop(exponentiate_table)(actual)
    assert_allclose(actual, np.exp(exponents.clip(-700, 700)), rtol=1e-15)


OUT_OF_BOUNDS_SCRIPT = """
import pytest
from untuned.core import simd, loops, parts
parts.is_built_in = lambda definition: True
for function in (lambda a, i: simd.sum_lanes(simd.load(a, i // 8)), lambda a, i: a.flat[i]):
    loop = loops.Loop(function)
    assert loop(simd.zeros(2), 15) == 0
    with pytest.raises(IndexError):
        loop(simd.zeros(2), 16)
"""


def test_bounds_checks_cover_lanes_and_flat_indices():
    environment = os.environ | {"NUMBA_BOUNDSCHECK": "1"}
    assert (
        subprocess.run([sys.executable, "-c", OUT_OF_BOUNDS_SCRIPT], env=environment).returncode
        == 0
    )
