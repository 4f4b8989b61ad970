import math
import pickle
import threading

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse

from tests.tabular.helpers import create_example
from untuned import Classifier, Regressor, load
from untuned.learners import MatrixWeights

VALID_ROW = {"0": 1.0, "1": 2.0}
INTERFACES = {
    "one": lambda model, row, y, w: model.learn_one(row, y, w),
    "dicts": lambda model, row, y, w: model.learn_many([row], [y], [w]),
    "array": lambda model, row, y, w: model.learn_many(
        np.array([[*row.values()]]), np.array([y]), [w]
    ),
    "sparse": lambda model, row, y, w: model.learn_many(
        scipy.sparse.csr_array([[*row.values()]]), [y], [w]
    ),
    "pandas": lambda model, row, y, w: model.learn_many(
        pd.DataFrame([row]), pd.Series([y]), pd.Series([w])
    ),
    "polars": lambda model, row, y, w: model.learn_many(
        pl.DataFrame([row]), pl.Series([y]), pl.Series([w])
    ),
}


@pytest.mark.parametrize("model_type", [Regressor, Classifier])
@pytest.mark.parametrize("interface", INTERFACES)
@pytest.mark.parametrize(
    ("row", "y", "w", "message"),
    [
        ({"0": 1.0, "1": math.inf}, 7.0, 1.0, "column '1' is infinite"),
        ({"0": 1.0, "1": 2.0, "2": -math.inf}, 7.0, 1.0, "column '2' is infinite"),
        (VALID_ROW, math.inf, 1.0, "infinite|finite number"),
        (VALID_ROW, 7.0, -1.0, "weight"),
        (VALID_ROW, 7.0, math.nan, "weight"),
        (VALID_ROW, 7.0, math.inf, "weight"),
    ],
)
def test_every_interface_rejects_invalid_rows_without_changing_the_model(
    model_type, interface, row, y, w, message
):
    model = model_type()
    for _ in range(3):
        model.learn_one(VALID_ROW, 1.0)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=message):
        INTERFACES[interface](model, row, y, w)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.learn_one(VALID_ROW, "high"), "use Classifier"),
        (lambda model: model.learn_one({"a": [1]}, 1), "holds a list"),
        (lambda model: model.predict_one({"a": math.inf}), "infinite"),
        (lambda model: model.predict(VALID_ROW), "use predict_one"),
        (lambda model: model.predict(np.zeros(3)), "a row is a dict"),
        (lambda model: model.predict(np.zeros((3, 2))), "knows none of the columns"),
        (lambda model: model.learn_many([VALID_ROW], [1, 2]), "each of 1 rows"),
        (lambda model: model.learn_many([VALID_ROW], [1], time=[None]), "time is missing"),
        (lambda model: Regressor(delay=-1), "delay"),
        (lambda model: Regressor(linear=True, learner="metagrad"), "not both"),
        (lambda model: Classifier(["a", "a"]), "distinct"),
        (
            lambda model: Classifier(linear=True).learn_many(
                [{}] * 1001, range(1001), time=[0] * 1001
            ),
            "Row 1000 .* class 1001",
        ),
    ],
)
def test_errors_name_their_cause(call, message):
    model = Regressor()
    model.learn_one({"a": 1}, 1)
    with pytest.raises(ValueError, match=message):
        call(model)


def test_predict_and_save_are_safe_while_another_thread_learns(tmp_path):
    model, rows, targets = create_example("multiclass", delay=3)
    reference, *_ = create_example("multiclass", delay=3)
    thread = threading.Thread(target=lambda: list(map(model.learn_one, rows, targets)))
    thread.start()
    while thread.is_alive():
        model.predict(rows[:50]), model.predict_one(rows[0]), model.save(tmp_path / "model")
        load(tmp_path / "model")
    reference.learn_many(rows, targets)
    assert np.array_equal(model.predict_proba(rows), reference.predict_proba(rows))


def test_regressor_rejects_matrix_learner_at_construction():
    with pytest.raises(ValueError, match="has matrix iterates"):
        Regressor(learner=lambda dim: MatrixWeights((2, dim // 2)))
