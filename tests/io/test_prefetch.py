"""Prefetching on a thread, and messages that name parameters."""

import itertools
import pickle
import threading

import pytest

from untuned.io.errors import DataError, Parameter
from untuned.io.prefetch import prefetch_batches


def test_items_arrive_in_order_before_the_error():
    def generate_items():
        yield from range(5)
        raise DataError("bad row")

    batches = prefetch_batches(generate_items())
    assert list(itertools.islice(batches, 5)) == list(range(5))
    with pytest.raises(DataError, match="bad row"):
        next(batches)


def test_closing_stops_the_producer():
    threads = set(threading.enumerate())
    batches = prefetch_batches(itertools.count())
    assert next(batches) == 0
    batches.close()
    assert set(threading.enumerate()) <= threads


def test_error_keeps_its_parameters_through_pickling():
    cell = "{skip_bad}"
    error = pickle.loads(pickle.dumps(DataError(t"{cell!r}: pass {Parameter('skip_bad', True)}")))
    assert str(error) == "'{skip_bad}': pass skip_bad=True"
    assert error.message.format(str.upper) == "'{skip_bad}': pass SKIP_BAD"
