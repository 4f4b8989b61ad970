"""Defers SIGINT, SIGTERM and SIGHUP until the current batch is complete."""

import contextlib
import signal
import threading
from collections.abc import Iterator

SIGHUP, SIGPIPE = 1, 13  # `signal` lacks them on Windows


class StoppedError(BaseException):
    """A run was stopped by a signal. By convention the exit status is 128 plus its number."""

    def __init__(self, signal_number: int, message: str = "") -> None:
        super().__init__(message)
        self.exit_status = 128 + signal_number


def _list_signals() -> list[int]:
    if threading.current_thread() is not threading.main_thread():
        return []
    has_hangup = hasattr(signal, "SIGHUP") and signal.getsignal(SIGHUP) != signal.SIG_IGN  # nohup
    return [signal.SIGINT, signal.SIGTERM] + [SIGHUP] * has_hangup


@contextlib.contextmanager
def defer_signals(max_deferred_signals: int) -> Iterator[list[int]]:
    """Yield the list of received signals. One beyond `max_deferred_signals` raises StoppedError."""
    received: list[int] = []

    def handle_signal(signal_number: int, _: object) -> None:
        if signal_number == SIGHUP and received:  # a terminal and its shell each send one
            return
        if len(received) >= max_deferred_signals:
            raise StoppedError(signal_number)
        received.append(signal_number)

    previous_handlers = {number: signal.signal(number, handle_signal) for number in _list_signals()}
    try:
        yield received
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)
