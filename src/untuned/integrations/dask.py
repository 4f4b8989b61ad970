"""Distributed training on files, with Dask."""

import asyncio
import contextlib
import logging
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from untuned.core.arrays import as_count
from untuned.core.extras import require_extra
from untuned.io.options import FormatOptions
from untuned.io.predictions import PredictionWriter
from untuned.io.reader import Reader
from untuned.jobs.passes import TrainingResult
from untuned.jobs.shards import ShardResult, train_in_shards
from untuned.jobs.tables import AnyTableModel, TableAdapter, restore_roles
from untuned.tabular.classifier import Classifier
from untuned.tabular.keyed.model import ByKey
from untuned.tabular.regressor import Regressor
from untuned.tabular.run import Run

with require_extra("dask"):
    import distributed

TIMEOUT_SECONDS = 5  # to connect to the scheduler, and again to wait for its first worker


class Learned(NamedTuple):
    """The trained model, and a run with the shards' pooled scores but no predictions."""

    model: AnyTableModel
    run: Run


def learn(
    files: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
    target: str,
    model: Regressor | Classifier | ByKey,
    cluster: str | distributed.Client = "local",
    *,
    shards: int | None = None,
    weight: str | None = None,
    time: str | None = None,
    ignore: Sequence[str] = (),
    skip_bad: bool = False,
    **format_options: Any,
) -> Learned:
    """Learn from files on a cluster, as ``untuned learn FILES --cluster`` does.

    Parameters
    ----------
    files : path or list of paths
        Every worker must find them at the same paths.
    target : str
        The column to predict.
    model : Regressor, Classifier or ByKey
        An untrained model, which is not modified. For a `ByKey`, the result equals that of
        training on one machine. For another model, the result is a `Merged` model.
    cluster : str or distributed.Client
        ``"local"`` for one worker on each local core, a scheduler's address, or a client.
    shards : int, optional
        By default, the total thread count of the workers.
    weight, time, ignore, skip_bad, **format_options
        As the command's options, such as ``separator=";"``.
    """
    if not isinstance(model, Regressor | Classifier | ByKey) or model.rows:
        raise ValueError(
            f"model must be an untrained Regressor, Classifier or ByKey; got {model!r}."
        )
    paths = [files] if isinstance(files, str | os.PathLike) else files
    roles = restore_roles(model)
    roles.target, roles.target_kind, roles.time = target, None, time
    roles.weight, roles.ignore = weight, list(ignore)
    options = FormatOptions(**format_options)
    reader = Reader(
        [os.fspath(path) for path in paths], roles, options, model.schema, skip_bad=skip_bad
    )
    adapter = learn_on(cluster, reader, lambda: model, shards).adapter
    adapter.store_roles()
    return Learned(adapter.model, adapter.run)


def learn_on(
    cluster: str | distributed.Client,
    reader: Reader,
    make_model: Callable[[], Regressor | Classifier | ByKey],
    count: int | None,
    shuffle: bool | None = None,
    writer: PredictionWriter | None = None,
) -> TrainingResult[TableAdapter]:
    """Train on the files of `reader` in `count` shards. The command line calls this."""

    def map_shards(train_shard: Callable[[int, int], ShardResult]) -> list[ShardResult]:
        with _connect_client(cluster) as client:
            thread_count = sum(client.nthreads().values())
            shard_count = thread_count if count is None else as_count(count, "shards")
            futures = [
                client.submit(train_shard, index, shard_count, pure=False)
                for index in range(shard_count)
            ]
            try:
                return list(client.gather(futures))
            except (distributed.KilledWorker, distributed.CancelledError) as error:
                raise ConnectionError(f"The cluster could not complete a shard: {error}") from None

    return train_in_shards(map_shards, reader, make_model, shuffle, writer)


@contextlib.contextmanager
def _connect_client(cluster: str | distributed.Client) -> Iterator[distributed.Client]:
    with contextlib.ExitStack() as stack:
        if cluster == "local":
            cluster = stack.enter_context(
                distributed.LocalCluster(
                    threads_per_worker=1,
                    host="127.0.0.1",
                    dashboard_address="127.0.0.1:0",  # a free port for the status pages
                    scheduler_kwargs={"dashboard": False},
                    memory_limit=0,
                    silence_logs=logging.CRITICAL,
                    env={"POLARS_MAX_THREADS": "1"},
                )
            )
        client: distributed.Client = cluster
        if not isinstance(cluster, distributed.Client):
            if isinstance(cluster, str):
                _check_connection(cluster)
            client = stack.enter_context(distributed.Client(cluster, set_as_default=False))
        try:
            client.wait_for_workers(1, timeout=TIMEOUT_SECONDS)
        except TimeoutError:
            raise ConnectionError(f"The scheduler at {cluster} has no workers") from None
        yield client


def _check_connection(address: str) -> None:
    """A `Client` would block forever on a port that accepts the connection and never replies."""

    async def connect_once() -> None:
        security = distributed.Security().get_connection_args("client")
        connecting = distributed.comm.connect(address, TIMEOUT_SECONDS, **security)
        await (await asyncio.wait_for(connecting, TIMEOUT_SECONDS)).close()

    try:
        with ThreadPoolExecutor(1) as executor:  # a notebook already runs an event loop here
            executor.submit(asyncio.run, connect_once()).result()
    except (OSError, ValueError) as error:
        cause = str(error) or f"timed out after {TIMEOUT_SECONDS} s"
        raise ConnectionError(f"No Dask scheduler responds at {address}: {cause}") from None
