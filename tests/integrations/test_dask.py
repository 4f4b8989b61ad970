"""Real scheduler and worker processes, on loopback."""

import os
import signal
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.commands import ENVIRONMENT, create_shop_table, run_command
from untuned import ByKey, Classifier, Merged, Regressor, load
from untuned.core.state import are_states_equal
from untuned.io.batch import ColumnRoles
from untuned.io.options import FormatOptions
from untuned.io.reader import Reader
from untuned.jobs.shards import train_in_shards
lazy from untuned.integrations import dask

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with (
        distributed.LocalCluster(n_workers=2, **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def learn_on_cluster(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    create_shop_table(6000).with_columns(
        pl.col("size") % 50, late=pl.col("sales") > 2500
    ).write_csv("a.csv")
    return lambda options: run_command(f"learn {options} --cluster {client.scheduler.address}")


@pytest.mark.parametrize("task", ["sales --time day --delay 1", "late --ignore sales"])
def test_keyed_training_on_workers_equals_one_machine(learn_on_cluster, task):
    options = f"a.csv --by size --target {task} --json"
    local = run_command(f"learn {options} --model one --predictions one.csv").json
    sharded = learn_on_cluster(f"{options} --model many --predictions many.csv").json
    assert pl.read_csv("many.csv").equals(pl.read_csv("one.csv"))
    assert run_command("predict many a.csv").stdout == run_command("predict one a.csv").stdout
    assert sharded["keys"] == local["keys"]
    assert sharded["scores"]["next"] == pytest.approx(local["scores"]["next"])
    assert sharded["rows"] == local["rows"]


@pytest.mark.parametrize("name", ["b.csv", "b.csv.gz", "b.parquet", "b.jsonl"])
def test_shards_learn_every_row_once(learn_on_cluster, name):
    table = pl.read_csv("a.csv").sample(fraction=1, shuffle=True, seed=0)
    writers = {"parquet": table.write_parquet, "jsonl": table.write_ndjson}
    compression = {"compression": "gzip"} if name.endswith("gz") else {}
    writers.get(name[2:], table.write_csv)(name, **compression)
    actual = learn_on_cluster(
        f"{name} a.csv --target sales --shards 3 --model m --predictions - --keep sales"
    )
    model, after_warm_up = load("m"), actual.frame[1000:]
    assert [model.rows, len(actual.frame), len(model.models)] == [12_000, 12_000, 3]
    assert min(shard.rows for shard in model.models) > 2500
    assert np.corrcoef(after_warm_up["prediction"], after_warm_up["sales"])[0, 1] > 0.8
    assert "Read 12,000 rows" in actual.stderr


def test_merged_model_predicts_explains_and_resumes(learn_on_cluster):
    rng = np.random.default_rng(0)
    table = pl.DataFrame(rng.uniform(-1, 1, (24_000, 3)), ["a", "b", "c"])
    table = table.with_columns(y=3 * pl.col("a") * pl.col("b") + rng.normal(0, 0.5, len(table)))
    table[:20_000].write_csv("train.csv")
    table[20_000:].write_csv("test.csv")

    def compute_held_out_loss(name):
        return (
            (run_command(f"predict {name} test.csv").frame["prediction"] - table[20_000:, "y"]) ** 2
        ).mean()

    run_command("learn train.csv --target y --model one")
    learn_on_cluster("train.csv --target y --shards 4 --model four")
    assert compute_held_out_loss("four") < 1.03 * compute_held_out_loss("one")
    assert [line[0] for line in run_command("explain four").stdout.splitlines()[3:]][-1] == "c"
    contributions = (model := load("four")).explain(row := {"a": 0.5, "b": 0.5, "c": 0})
    assert_allclose([sum(contributions.values()), contributions.score], model.predict([row])[0])
    assert list(model.explain(most=2).effects.items()) == list(model.explain().effects.items())[:2]
    python_model = dask.learn("train.csv", "y", Regressor(), shards=4).model
    assert_array_equal(python_model.predict(table), model.predict(table))
    summary = run_command("learn train.csv test.csv --resume four --model five --json").json
    assert (summary["rows"], load("five").rows) == (4000, 24_000)
    assert summary["loss"] < 0.35
    assert compute_held_out_loss("five") < compute_held_out_loss("four")


def test_sorted_shards_are_shuffled(learn_on_cluster):
    pl.read_csv("a.csv").drop("day", "late").sort("sales").write_csv("sorted.csv")
    assert learn_on_cluster("sorted.csv --target sales --model m --json").json["shuffled"]


def test_killed_worker_does_not_change_the_model(client, tmp_path):
    table = pl.DataFrame(np.random.default_rng(0).normal(size=(400_000, 3)), ["a", "b", "y"])
    table.write_csv(path := tmp_path / "rows.csv")
    expected, killed_pids = dask.learn(path, "y", Regressor(), client, shards=4).model, []

    def kill_busy_worker():
        while not (busy := [name for name, tasks in client.processing().items() if tasks]):
            time.sleep(0.005)
        killed_pids.append(pids[busy[0]])
        os.kill(killed_pids[0], signal.SIGKILL)

    pids, killer = client.run(os.getpid), threading.Thread(target=kill_busy_worker, daemon=True)
    killer.start()
    recovered = dask.learn(path, "y", Regressor(), client, shards=4).model
    assert killed_pids
    assert are_states_equal(recovered.__getstate__()[1], expected.__getstate__()[1])
    client.wait_for_workers(2)


def test_unusable_options_data_and_schedulers_fail_with_their_cause(learn_on_cluster, monkeypatch):
    assert "need --by" in learn_on_cluster("a.csv --target sales --delay 2").stderr
    with Path("a.csv").open("a") as file:
        file.write("2024-01-01,Oslo,inf,1,1,true\n")
    assert "a.csv, line 6,002, column 'temp'" in learn_on_cluster("a.csv --target sales").stderr
    assert learn_on_cluster("a.csv --target sales --skip-bad --json").json["skipped"] == 1
    monkeypatch.setattr("untuned.integrations.dask.TIMEOUT_SECONDS", 0.5)
    with socket.create_server(("127.0.0.1", 0)) as unresponsive_server:
        address = f"tcp://127.0.0.1:{unresponsive_server.getsockname()[1]}"
        result = run_command(f"learn a.csv --target sales --cluster {address}")
    assert result.status == 1
    assert f"No Dask scheduler responds at {address}" in result.stderr


def test_cluster_without_dask_names_the_install_command(tmp_path):
    create_shop_table().write_csv(path := tmp_path / "a.csv")
    code = "import sys, untuned.cli; sys.modules['distributed'] = None; untuned.cli.main()"
    command = [sys.executable, "-c", code, "learn", path, "--target", "sales", "--cluster", "local"]
    process = subprocess.run(command, capture_output=True, text=True, env=ENVIRONMENT)
    assert process.returncode == 2
    assert 'pip install ".[dask]"' in process.stderr


def test_merged_classifiers_match_classes_by_label():
    rows = [{"x": x} for x in range(-20, 20)] * 5
    first, second = Classifier(), Classifier()
    first.learn_many(rows, ["up" if row["x"] > 0 else "down" for row in rows])
    second.learn_many(rows[::-1], ["up" if row["x"] > 0 else "down" for row in rows[::-1]])
    merged = Merged([first, second])
    expected = (first.predict_proba(rows) + second.predict_proba(rows)[:, ::-1]) / 2
    assert_allclose(merged.predict_proba(rows), expected)
    next_row = merged.predict_proba_one(rows[0])
    merged_run = merged.learn_many(rows[:3], ["down", "new", "up"])
    assert (merged_run.scored, merged_run.left_out, merged.classes) == (2, 1, ["down", "up", "new"])
    assert merged_run.probabilities[0].tolist() == [*next_row.values(), 0]
    assert merged.explain(label="up").effects["x"].slope > 0
    with pytest.raises(ValueError, match="same settings"):
        Merged([first, ByKey(Classifier(), "x")])


def train_shards_in_turn(between_shards):
    """Train two shards in this process, with a change to their file in between."""

    def map_shards(train_shard):
        first = train_shard(0, 2)
        between_shards()
        return [first, train_shard(1, 2)]

    reader = Reader(["a.csv"], ColumnRoles("sales"), FormatOptions())
    return train_in_shards(map_shards, reader, Regressor)


def test_shards_ignore_rows_appended_during_the_run(learn_on_cluster):
    def append_rows():
        with Path("a.csv").open("a") as file:
            pl.read_csv("a.csv").write_csv(file, include_header=False)

    assert train_shards_in_turn(append_rows).adapter.model.rows == 6000


def test_shards_reject_a_file_rewritten_during_the_run(learn_on_cluster):
    with pytest.raises(ValueError, match="was rewritten during the run"):
        train_shards_in_turn(lambda: pl.read_csv("a.csv").reverse().write_csv("a.csv"))


def test_model_from_a_cluster_resumes_on_its_rewritten_file(learn_on_cluster):
    table = pl.read_csv("a.csv")
    table[:5000].with_columns(table["sales"][:5000].scatter([3, 4000], None)).write_csv("a.csv")
    assert learn_on_cluster("a.csv --target sales --model m").status == 0
    table.write_csv("a.csv", quote_style="always")
    assert run_command("learn a.csv --resume m --json").json["rows"] == 1002
