"""`Merged` reads a row as each of its models does, or rejects the models."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

from tests.schema.test_zeros import NARROW, WIDE, generate_matrix
from untuned import Merged, Regressor

TIMES = pd.date_range("2024-01-01", periods=60, freq="h", tz="UTC")


def train_model(X):
    model = Regressor(linear=True)
    model.learn_many(X, np.arange(60) % 24)
    return model


def create_dates(zone, times=TIMES):
    return pd.DataFrame({"t": times.tz_convert(zone)})


def assert_mean_prediction(models, X):
    expected = np.mean([model.predict(X) for model in models], axis=0)
    for ordered in models, models[::-1]:
        assert_allclose(Merged(ordered).predict(X), expected, rtol=1e-12)


@pytest.mark.parametrize("zone", ["Asia/Tokyo", "UTC", "+05:00", "Africa/Lagos"])
def test_models_with_different_clocks_are_rejected(zone):
    with pytest.raises(ValueError, match=r"column 't' in the time zones Europe/Oslo, "):
        Merged([train_model(create_dates(own)) for own in ("Europe/Oslo", zone)])


@pytest.mark.parametrize("zone", ["Europe/Berlin", "+01:00"])
def test_models_with_one_clock_are_merged(zone):
    models = [train_model(create_dates(own)) for own in (zone, "Europe/Oslo")]
    assert_mean_prediction(models, create_dates("Asia/Tokyo"))
    assert ("t (hour)", "14h") in Merged(models).schema.parse_row({"t": "2024-07-01T12:00Z"})


def test_models_of_wide_sparse_and_of_dense_input_are_rejected():
    X = generate_matrix(0, WIDE, 60)
    models = [train_model(X), train_model(scipy.sparse.csr_array(X))]
    for ordered in models, models[::-1]:
        with pytest.raises(ValueError, match="from wide sparse and from dense input"):
            Merged(ordered)


def test_models_of_narrow_sparse_and_of_dense_input_are_merged():
    X = generate_matrix(0, NARROW, 60)
    assert_mean_prediction([train_model(X), train_model(scipy.sparse.csr_array(X))], X)


def test_models_with_different_column_types_are_rejected():
    codes = pd.DataFrame({"shop": np.arange(60) % 5})
    with pytest.raises(ValueError, match="column 'shop' as category and as number"):
        Merged([train_model(codes), train_model(codes.astype("category"))])


def test_decimal_comma_of_any_model_is_kept():
    models = [train_model([{"x": n / 2} for n in range(60)]) for _ in range(2)]
    models[1].schema.decimal_mark = ","
    assert Merged(models).schema.parse_row({"x": "1,500"}) == {("x", None): 1.5}
