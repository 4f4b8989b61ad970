"""Merges the schemas of models that learned different rows, so that one parse serves them all."""

from collections.abc import Container, Sequence

from msgspec.structs import replace

from untuned.schema.calendar import Calendar
from untuned.schema.catalog import SchemaUpdate
from untuned.schema.inference import CATEGORY, ColumnState
from untuned.schema.schema import Schema
from untuned.schema.time_zones import find_common_zone


def merge_schemas(schemas: Sequence[Schema], features: Sequence[Container[str]]) -> Schema:
    """Return the first schema's settings, with every schema's columns and levels.

    `features` has each model's numeric features, since a sparse schema does not track them all.
    Raises ValueError if the models read a column in incompatible ways.
    """
    merged = schemas[0].copy()
    for schema in schemas[1:]:
        merged.add_levels(schema.get_levels())
    names = dict.fromkeys(name for schema in schemas for name in schema.columns)
    update = SchemaUpdate(
        {name: _merge_column(name, schemas, features) for name in names},
        is_sparse=any(schema.is_sparse for schema in schemas),
        omits_keys=any(schema.omits_keys for schema in schemas),
        decimal_mark="," if any(schema.decimal_mark == "," for schema in schemas) else ".",
    )
    merged.apply_update(update)
    return merged


def _merge_column(
    name: str, schemas: Sequence[Schema], features: Sequence[Container[str]]
) -> ColumnState:
    columns = [schema.columns[name] for schema in schemas if name in schema.columns]
    if len(types := {column.final_type for column in columns if column.final_type}) > 1:
        raise _create_error(name, f"as {' and as '.join(sorted(types))}; declare it categorical")
    merged = next((column for column in columns if column.final_type), columns[0])
    modes = {column.zeros for column in columns}
    learners = [schema for schema, own in zip(schemas, features, strict=True) if name in own]
    if any(name not in schema.columns and schema.is_sparse for schema in learners):
        modes.add("dropped")
    if "dropped" in modes and merged.get_type() != CATEGORY:
        if any(schema.stores_zeros(name) for schema in learners):
            raise _create_error(name, "from wide sparse and from dense input; use one form for all")
        merged = replace(merged, zeros="dropped")
    elif "default" in modes:
        merged = replace(merged, zeros="default")
    return replace(
        merged,
        date_format=next(filter(None, (column.date_format for column in (merged, *columns))), None),
        has_zero=any(column.has_zero for column in columns),
        calendar=_merge_calendars(name, [column.calendar for column in columns if column.calendar]),
    )


def _merge_calendars(name: str, calendars: list[Calendar]) -> Calendar | None:
    if not calendars:
        return None
    zones = list(dict.fromkeys(calendar.time_zone for calendar in calendars if calendar.time_zone))
    if (zone := find_common_zone(zones)) is None and zones:
        raise _create_error(name, f"in the time zones {', '.join(zones)}; convert it to one zone")
    return Calendar(calendars[0].name, zone, any(calendar.has_hours for calendar in calendars))


def _create_error(name: str, reason: str) -> ValueError:
    return ValueError(f"The models cannot be merged: they learned column {name!r} {reason}.")
