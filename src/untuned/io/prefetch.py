"""Reads the next batch on another thread while the caller learns the current one."""

import contextlib
import queue
import threading
from collections.abc import Callable, Generator, Iterable

POLL_SECONDS, JOIN_TIMEOUT_SECONDS = 0.1, 1.0


def prefetch_batches[Item](
    items: Iterable[Item], should_stop: Callable[[], bool] = bool
) -> Generator[Item]:
    """Yield `items` and raise their error, producing up to two items ahead of the caller.

    `should_stop` is called between items, and every `POLL_SECONDS` while none is ready.
    """
    ready: queue.Queue[Item] = queue.Queue(maxsize=1)
    errors: list[BaseException] = []

    def produce_items() -> None:
        try:
            with contextlib.suppress(queue.ShutDown):
                for item in items:
                    ready.put(item)
        except BaseException as error:
            errors.append(error)
        ready.shutdown()

    # A daemon, since it may be blocked on a pipe when the caller stops.
    producer = threading.Thread(target=produce_items, daemon=True)
    producer.start()
    try:
        while not should_stop():
            try:
                item = ready.get(timeout=POLL_SECONDS)
            except queue.Empty:
                continue
            except queue.ShutDown:
                if errors:
                    raise errors[0] from None
                return
            yield item
    finally:
        ready.shutdown(immediate=True)
        producer.join(JOIN_TIMEOUT_SECONDS)  # Python must not exit while a thread is inside Polars
