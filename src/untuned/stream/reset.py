"""Restarts the parts of a state that declare themselves within a reset scope."""

from typing import Any

from untuned.core.state import iterate_parts, replace_arrays


def reset_state[State](state: State, initial: State, status: int) -> State:
    """Return `state` with the fields that `status` resets taken from `initial`.

    A part's ``get_reset_scopes`` maps a field to the weakest status that resets it: `RESET_ALL`
    also resets what `RESET_WEIGHTS` does.
    """
    replacements: dict[str, Any] = {
        f"{path}.{name}": getattr(part, name)
        for path, part in iterate_parts(initial)
        if hasattr(part, "get_reset_scopes")
        for name, scope in part.get_reset_scopes().items()
        if scope <= status
    }
    reset: State = replace_arrays(state, replacements)
    return reset
