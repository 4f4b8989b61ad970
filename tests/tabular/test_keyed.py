import pickle
import tracemalloc
from compression import zstd

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.persistence.files import unpack_keys
from untuned import ByKey, Classifier, Regressor, load
from untuned.core.model_file import read_model, write_model
from untuned.core.state import are_states_equal
from untuned.tabular.keyed import block_store
from untuned.tabular.keyed import model as keyed_model
from untuned.tabular.keyed.pool import KeyPool

ROW_COUNT = 1500
MODEL_FACTORIES = {
    "regressor": lambda: Regressor(),
    "delayed": lambda: Regressor(delay=3),
    "timed": lambda: Regressor(linear=True, delay=1),
    "classifier": lambda: Classifier(),
    "declared": lambda: Classifier(["low", "mid"], linear=True, delay=2),
}


@pytest.fixture
def pools(monkeypatch):
    """Record each `KeyPool` that `ByKey` creates, the latest last."""
    created = []

    def create_pool(config):
        created.append(KeyPool(config))
        return created[-1]

    monkeypatch.setattr(keyed_model, "KeyPool", create_pool)
    return created


def create_shop_stream(kind):
    """Return X, y, weights and times. Keys have 1 to hundreds of rows, and their own slopes."""
    rng = np.random.default_rng(0)
    shop, x = rng.zipf(1.4, ROW_COUNT) % 60, rng.normal(size=(ROW_COUNT, 11))
    y = np.where(shop % 2, 2, -2) * x[:, 0] + abs(x[:, 1]) + rng.normal(size=ROW_COUNT) / 5
    y[(shop == 1) & (np.arange(ROW_COUNT) > 900)] *= 1e9  # restarts that key's model
    x[rng.random(x.shape) < 0.2] = np.nan
    X = pl.DataFrame(x, [f"x{9 - i}" for i in range(11)]).with_columns(
        shop=shop, item=pl.Series(shop + rng.integers(30, size=ROW_COUNT)).cast(str)
    )
    if kind in ("classifier", "declared"):
        y = np.array(["low", "mid", "high"], object)[np.digitize(y, [-1, 2])]
    y[rng.random(ROW_COUNT) < 0.1] = np.nan
    weights = rng.choice([0, 1, 1, 2.5], ROW_COUNT)
    return X, y, weights, np.arange(ROW_COUNT) // 40 if kind == "timed" else None


def train_model(kind, boundaries=(0, ROW_COUNT), after_chunk=lambda model: model):
    X, y, w, time = create_shop_stream(kind)
    model = ByKey(MODEL_FACTORIES[kind](), by="shop")
    outputs = []
    run = None
    for rows in map(slice, boundaries, boundaries[1:]):
        times = None if time is None else time[rows]
        run = model.learn_many(X[rows], y[rows], w[rows], times, after=run)
        outputs.append(np.pad(run.outputs, ((0, 0), (0, 3 - run.outputs.shape[1]))))
        model = after_chunk(model)
    return model, np.concatenate(outputs), run


def predict_frozen(model, X):
    return model.predict_proba(X) if model.classes else model.predict(X)[:, None]


@pytest.mark.parametrize("kind", MODEL_FACTORIES)
def test_each_key_equals_a_model_trained_on_its_rows(kind):
    (X, y, w, time), (model, outputs, _) = create_shop_stream(kind), train_model(kind)
    frozen, scores = predict_frozen(model, X), model.scores()
    for key in list(model)[:25]:
        rows, reference = np.flatnonzero(X["shop"] == int(key)), MODEL_FACTORIES[kind]()
        key_rows = X[rows].drop("shop")
        run = reference.learn_many(key_rows, y[rows], w[rows], None if time is None else time[rows])
        columns = (
            [model.classes.index(label) for label in reference.classes] if model.classes else [0]
        )
        first_learned = np.argmax((w[rows] > 0) & (y[rows] == y[rows]))
        assert_array_equal(
            outputs[rows][first_learned + 1 :, columns], run.outputs[first_learned + 1 :]
        )
        assert_array_equal(frozen[rows][:, columns], predict_frozen(reference, key_rows))
        assert_array_equal(
            predict_frozen(model[key], key_rows), predict_frozen(reference, key_rows)
        )
        assert_allclose(scores[key]["loss"], run.loss)
        assert model[key].restarts == reference.restarts
    assert model.restarts == (kind in ("regressor", "delayed", "timed"))


@pytest.mark.parametrize("kind", MODEL_FACTORIES)
def test_chunks_with_reloading_equal_one_batch(kind, tmp_path):
    def reload_model(model):
        model.save(tmp_path / "model")
        return load(tmp_path / "model")

    batched, outputs, run = train_model(kind)
    chunked, chunked_outputs, chunked_run = train_model(
        kind, [0, 1, 2, 30, 31, 100, 333, 950, 951, ROW_COUNT], reload_model
    )
    assert_array_equal(chunked_outputs, outputs)
    assert_array_equal(
        predict_frozen(chunked, create_shop_stream(kind)[0]),
        predict_frozen(batched, create_shop_stream(kind)[0]),
    )
    assert_allclose(list(chunked_run.losses.values()), list(run.losses.values()))
    assert (chunked_run.scored, chunked_run.left_out, list(chunked)) == (
        run.scored,
        run.left_out,
        list(batched),
    )


@pytest.mark.parametrize("kind", ["regressor", "delayed", "classifier", "declared"])
def test_single_rows_equal_one_batch(kind):
    (X, y, w, _), (batched, outputs, run) = create_shop_stream(kind), train_model(kind)
    single = ByKey(MODEL_FACTORIES[kind](), by="shop")
    for t, row in enumerate(X.to_dicts()):
        assert single.predict_one(row) == run.predictions[t]
        if batched.classes:
            probabilities = single.predict_proba_one(row)
            assert [probabilities.get(label, 0) for label in batched.classes] == list(outputs[t])
        single.learn_one(row, y[t], w[t])
    assert_array_equal(predict_frozen(single, X), predict_frozen(batched, X))
    assert single.restarts == batched.restarts


def test_loss_excludes_the_first_row_of_each_key():
    (X, y, w, _), (_, outputs, run) = create_shop_stream("regressor"), train_model("regressor")
    rows = np.flatnonzero((w > 0) & (y == y))
    rows = np.delete(rows, np.unique(X["shop"][rows], return_index=True)[1])
    assert_allclose(run.loss, np.average((outputs[rows, 0] - y[rows]) ** 2, weights=w[rows]))
    assert_allclose(run.metrics.target_variance, np.cov(y[rows], aweights=w[rows], bias=True))


def test_unknown_key_uses_the_fallback_model():
    rows = [{"shop": t % 50, "x": t % 7} for t in range(700)]
    model = ByKey(Regressor(), by="shop")
    run = model.learn_many(rows, [100 + 5 * row["x"] for row in rows])
    assert_allclose(run.predictions[49], 100, atol=3)
    assert_allclose(model.predict([{"shop": "new", "x": 6}, {"x": 0}]), [130, 100], atol=1)
    del model[3.0]
    assert 3 not in model
    assert len(pickle.loads(pickle.dumps(model))) == 49
    model.learn_many([{"shop": 3, "x": 1}] * 9, [-1] * 9)
    assert model.predict_one({"shop": 3, "x": 1}) == -1
    assert model.explain({"shop": 4, "x": 6}).score == model.predict([{"shop": 4, "x": 6}])[0]


def test_fallback_does_not_leak_delayed_labels():
    rows = [{"shop": shop} for shop in "abcabc"]
    for model, time in ((Regressor(delay=1), None), (Regressor(), [0] * 6)):
        run = ByKey(model, by="shop").learn_many(rows, range(1, 7), time=time)
        assert not run.predictions.any()


def test_keys_have_their_own_quantiles_and_intervals():
    X, y, _, _ = create_shop_stream("regressor")
    settings = {"quantiles": [0.2, 0.8], "interval": 0.9}
    model = ByKey(Regressor(**settings), "shop")
    reference = Regressor(**settings)
    rows = X["shop"] == 2
    run = model.learn_many(X, y)
    reference_run = reference.learn_many(X.filter(rows).drop("shop"), y[rows])
    assert_array_equal(run.intervals[rows][5:], reference_run.intervals[5:])
    assert_array_equal(
        model.predict_quantiles(X)[rows], reference.predict_quantiles(X.filter(rows))
    )


def test_idle_key_takes_at_most_12_kb_in_memory_and_in_a_file(tmp_path):
    def measure_bytes(key_count):
        rng, keys = np.random.default_rng(0), np.arange(40 * key_count) % key_count
        X, y = np.c_[keys, rng.normal(size=(len(keys), 10))], rng.normal(size=len(keys))
        model = ByKey(Regressor(), by=0)
        tracemalloc.start()
        model.learn_many(X, y)
        model.predict(X[:key_count])
        memory_bytes = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        model.save(tmp_path / "model")
        return np.array([memory_bytes, (tmp_path / "model").stat().st_size])

    measure_bytes(1)  # compiles
    assert max(measure_bytes(1500) - measure_bytes(1000)) < 12_000 * 500


def test_key_with_three_categorical_columns_takes_at_most_12_kb_in_a_file():
    rng, keys = np.random.default_rng(0), np.arange(4000) % 100
    X = np.c_[keys, rng.integers(5, size=(4000, 3)), rng.normal(size=(4000, 7))]
    model = ByKey(Regressor(categorical=[1, 2, 3]), by=0)
    model.learn_many(X, rng.normal(size=4000))
    arrays = model.export_state()[1].items()
    own = (array for name, array in arrays if not name.startswith(("fallback.", "layout.")))
    assert sum(array.nbytes for array in own) < 12_000 * 100


@pytest.mark.parametrize("kind", ["regressor", "delayed"])
def test_packing_active_keys_changes_no_prediction(kind, pools, monkeypatch):
    (X, y, w, _), (batched, outputs, _) = create_shop_stream(kind), train_model(kind)
    monkeypatch.setattr(block_store, "MAX_ACTIVE_BYTES", 1_000_000)
    model, chunked_outputs, _ = train_model(kind, range(0, 1001, 8))
    assert_array_equal(chunked_outputs, outputs[:1000])
    for t, row in enumerate(X[1000:].to_dicts(), 1000):
        assert model.predict_one(row) == outputs[t, 0]
        model.learn_one(row, y[t], w[t])
    assert 1 < len(pools[-1].store.addresses) < 16 < len(model)
    assert_array_equal(model.predict(X), batched.predict(X))


def test_deleting_keys_frees_their_index_entries(pools):
    model = ByKey(Regressor(), by="shop")
    model.learn_many([{"shop": key, "x": 1} for key in range(3000)], range(3000))
    for key in range(2990):
        del model[key]
    assert pools[-1].index.entries.length[0] < 5000
    assert model.predict([{"shop": 2995}]) == 2995


def test_invalid_input_is_rejected_without_changing_the_model():
    with pytest.raises(ValueError, match="no value in a column 'store'"):
        ByKey(Regressor(), by="store").learn_many([{"shop": 1}], [1])
    with pytest.raises(ValueError, match="needs a new model"):
        ByKey(Regressor, by="shop")
    with pytest.raises(ValueError, match="cannot have learner="):
        ByKey(Regressor(learner="metagrad"), by="shop")
    model = train_model("regressor")[0]
    before = model.export_state()[1]
    with pytest.raises(ValueError, match="infinite"):
        model.learn_one({"shop": "new", "x": np.inf}, 1)
    with pytest.raises(ValueError, match="no keys"):
        model.predict([{"x0": 1}])
    assert are_states_equal(model.export_state()[1], before)


def write_with_first_key(path, metadata, state, packed):
    """Write a model file in which the first key's packed block is replaced."""
    lengths = state["packed_length"]
    content = np.r_[np.frombuffer(packed, np.uint8), state["packed"][lengths[0] :]]
    replaced = {"packed": content, "packed_length": np.r_[len(packed), lengths[1:]]}
    write_model(path, metadata, state | replaced)


def test_load_rejects_out_of_range_indices(tmp_path):
    train_model("declared")[0].save(path := tmp_path / "model")
    metadata, state, _ = read_model(path)
    for value in (-5, 10**6):
        for name in ("size_class", "row_count", "names", "packed_length", "layout.queue.head"):
            scale = 2**40 if name == "row_count" else 1  # a million rows are possible
            write_model(path, metadata, state | {name: np.full_like(state[name], scale * value)})
            with pytest.raises(ValueError, match="is corrupt"):
                load(path)
        for name in ("queue.head", "queue.columns", "predictor.target.class_count"):
            block = np.frombuffer(unpack_keys(state)[0], np.int32).copy()
            offset, *shape = state[f"layout.{name}"][state["size_class"][0] - 1]
            block[offset // 4 :][: np.prod(shape)] = value
            write_with_first_key(path, metadata, state, zstd.compress(block.tobytes()))
            with pytest.raises(ValueError, match=f"is corrupt.*{name.split('.')[-1]}"):
                load(path)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("forest.trees.split_count", "do not form"),
        ("split_finder.depths", "depths does not match"),
    ],
)
def test_load_rejects_one_invalid_forest_among_many(name, message, tmp_path):
    rng, model = np.random.default_rng(0), ByKey(Regressor(), by=0)
    model.learn_many(np.c_[np.arange(400) % 10, rng.normal(size=(400, 3))], rng.normal(size=400))
    model.save(path := tmp_path / "model")
    metadata, state, _ = read_model(path)
    block = bytearray(unpack_keys(state)[0])
    offset = state[f"layout.predictor.ensemble.members.forest.{name}"][0, 0]
    block[offset] += 1
    write_with_first_key(path, metadata, state, zstd.compress(block))
    with pytest.raises(ValueError, match=message):
        load(path)


def test_load_rejects_packed_keys_of_another_size(tmp_path):
    train_model("declared")[0].save(path := tmp_path / "model")
    metadata, state, _ = read_model(path)
    block = unpack_keys(state)[0]
    for packed in (
        zstd.compress(block[:-8]),
        zstd.compress(block + bytes(10**8)),
        zstd.compress(block)[:-1],
        block,
    ):
        write_with_first_key(path, metadata, state, packed)
        with pytest.raises(ValueError, match="is corrupt: a packed key"):
            load(path)
    metadata["size_classes"][0][-1] = 2**20  # the queue's capacity
    write_model(path, metadata, state)
    with pytest.raises(ValueError, match="must take between 1 and"):
        load(path)


def test_key_whose_block_is_almost_all_zeros_loads(tmp_path):
    model = ByKey(Classifier(range(40), linear=True), by="shop")
    rows = [{"shop": 1} | {f"x{i}": 0.0 for i in range(100)}]
    model.learn_many(rows, [0])
    model.save(tmp_path / "model")
    assert_array_equal(load(tmp_path / "model").predict_proba(rows), model.predict_proba(rows))
