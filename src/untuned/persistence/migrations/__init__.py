"""Brings a model file to the current format, one step at a time.

A step imports only NumPy and freezes its constants, so that it means the same in every release.
"""

from typing import Any

from untuned.persistence.migrations import format_1_to_2, format_2_to_3
from untuned.persistence.migrations.tensors import State

STEPS = {1: format_1_to_2.migrate_model, 2: format_2_to_3.migrate_model}


def apply_migrations(
    metadata: dict[str, Any], state: State, version: int
) -> tuple[dict[str, Any], State]:
    while version in STEPS:
        metadata, state = STEPS[version](metadata, state)
        version += 1
    return metadata, state
