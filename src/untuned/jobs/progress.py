"""What a job reports after each batch."""

from typing import NamedTuple


class Progress(NamedTuple):
    """`completed` and `total` count input bytes, or rows in a shuffled pass."""

    completed: int
    total: int | None
    row_count: int
    loss: float | None = None
    is_shuffled_pass: bool = False
