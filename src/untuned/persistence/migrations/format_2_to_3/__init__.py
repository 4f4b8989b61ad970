"""Format 2 to 3: standard names, one state layout for every model, and a saved schema."""

from typing import Any

from untuned.persistence.migrations.format_2_to_3.combiner import migrate_combiner
from untuned.persistence.migrations.format_2_to_3.schema import infer_schema, remove_schema_notes
from untuned.persistence.migrations.format_2_to_3.table import (
    migrate_evaluator,
    migrate_key_arrays,
    migrate_table,
)
from untuned.persistence.migrations.tensors import State, add_prefix, select_prefix

type Metadata = dict[str, Any]


def migrate_model(metadata: Metadata, state: State) -> tuple[Metadata, State]:
    kind, notes = metadata["model"], metadata["notes"]
    settings = metadata.get("member", metadata)["settings"]
    if kind == "Combiner":
        names = [(name, None) for name in metadata["names"]]
        schema = infer_schema(names, [], notes, None, all_numeric=True)
        own = {"names": metadata["names"], "last_time": metadata["clock"][1]}
        state = migrate_combiner(state, settings["rule"], *metadata["clock"])
    else:
        names = [name for model in metadata.get("models", [metadata]) for name in model["names"]]
        schema = infer_schema(
            names, settings["categorical"], notes, metadata.get("by"), state=state
        )
        migrate = {"ByKey": _migrate_keyed, "Merged": _migrate_merged}.get(kind, _migrate_single)
        own, state = migrate(metadata, state, schema)
    common = {"model": kind, "settings": settings, "schema": schema}
    return own | common | {"notes": remove_schema_notes(notes)}, state


def _migrate_single(metadata: Metadata, state: State, schema: Metadata) -> tuple[Metadata, State]:
    kept = {name: metadata[name] for name in ("model", "settings", "notes", "names")}
    return kept | {
        "schema": schema,
        "classes": metadata.get("classes", []),
        "node_count": metadata["nodes"],
        "learner_dim": metadata["width"],
        "is_timed": metadata["timed"],
        "last_time": metadata["time"],
        "restart_count": metadata["restarts"],
        "dropped_cell_count": metadata["turned_away"],
    }, migrate_table(state, metadata["settings"])


def _migrate_merged(metadata: Metadata, state: State, schema: Metadata) -> tuple[Metadata, State]:
    arrays, models = add_prefix("monitors.0", migrate_evaluator(select_prefix("judge", state))), []
    for index, old in enumerate(metadata["models"]):
        new, own = _migrate_single(old, select_prefix(f"models.{index}", state), schema)
        models.append(new)
        arrays |= add_prefix(f"models.{index}", own)
    return {
        "classes": metadata["classes"] or [],
        "models": models,
        "forest_shrinkage": metadata["trust"],
        "shared_row_count": metadata["since"],
    }, arrays


def _migrate_keyed(metadata: Metadata, state: State, schema: Metadata) -> tuple[Metadata, State]:
    fallback, own = _migrate_single(metadata["fallback"], select_prefix("fallback", state), schema)
    arrays = migrate_key_arrays(state) | add_prefix("fallback", own)
    for index in range(1, len(metadata["rooms"]) + 1):
        own = migrate_table(select_prefix(f"rooms.{index}", state), metadata["member"]["settings"])
        arrays |= add_prefix(f"size_classes.{index}", own)
    return {name: metadata[name] for name in ("by", "keys", "names")} | {
        "classes": metadata["classes"] or [],
        "last_times": metadata["times"],
        "size_classes": metadata["rooms"],
        "fallback": fallback,
        "labelled_count": metadata["labelled"],
        "is_timed": metadata["timed"],
        "dropped_cell_count": metadata["turned_away"],
    }, arrays
