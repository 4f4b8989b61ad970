"""The model that a job starts from: a new one, or a saved one that the settings must match."""

import contextlib
from collections.abc import Iterator
from typing import Any

from untuned.io.batch import ColumnRoles
from untuned.io.errors import Parameter, UsageError
from untuned.io.reader import Reader
from untuned.io.targets import BINARY_TARGET, NUMERIC_LABELS, NUMERIC_TARGET
from untuned.jobs import tables
from untuned.jobs.adapter import ModelAdapter, ModelSetup
from untuned.schema.schema import Schema
from untuned.tabular.classifier import Classifier
from untuned.tabular.keyed.model import ByKey
from untuned.tabular.regressor import Regressor
lazy from untuned.forecasts.combiner import Combiner
lazy from untuned.jobs import forecasts
lazy from untuned.persistence.loading import SavedModel, load


class ModelKindError(UsageError):
    """The model to resume is a `Combiner` and a table model was expected, or the reverse."""


def load_setup(path: str) -> ModelSetup:
    """Return the setup of the model saved at `path`, of any kind."""
    return _create_setup(load(path), is_resumed=True)


def prepare_table_model(
    resume: str | None, roles: ColumnRoles, settings: dict[str, Any], match_case: bool
) -> ModelSetup:
    """`settings` are constructor arguments. No argument may contradict the model at `resume`."""
    if resume is None:

        def create_adapter(reader: Reader) -> tables.TableAdapter:
            return tables.TableAdapter(_create_table_model(reader.roles, settings), reader.roles)

        return ModelSetup(roles, Schema(match_case=match_case), create_adapter)
    model = load(resume)
    if isinstance(model, Combiner):
        raise ModelKindError(f"{resume} contains a Combiner")
    if match_case and not model.schema.match_case:
        raise _create_conflict_error("match_case", resume, False)
    setup = _create_setup(model, is_resumed=True)
    _merge_roles(setup.roles, roles, model, settings, resume)
    return setup


def prepare_combiner(
    resume: str | None, roles: ColumnRoles, settings: dict[str, Any], confidence: dict[str, str]
) -> ModelSetup:
    """As `prepare_table_model`. `confidence` maps a forecaster to its confidence column."""
    notes = {"target": roles.target, "time": roles.time, "confidence": confidence}
    notes = {name: value for name, value in notes.items() if value}
    if resume is None:
        with _convert_to_usage_error():
            model = Combiner(**settings)
        model.schema = Schema(match_case=False, all_numeric=True)
    else:
        loaded = load(resume)
        if not isinstance(loaded, Combiner):
            raise ModelKindError(f"{resume} contains a {type(loaded).__name__}")
        model = loaded
        for name, value in (settings | notes).items():
            saved = getattr(model, name) if name in settings else model.notes.get(name, value)
            if value != saved:
                raise _create_conflict_error(name, resume, saved)
    # Before `notes` are added: a new confidence column may be misspelled, so it is not yet known.
    setup = _create_setup(model, is_resumed=resume is not None)
    model.notes |= notes
    merged = setup.roles
    merged.target, merged.time = model.notes.get("target"), model.notes.get("time")
    merged.weight, merged.keep = roles.weight or merged.weight, roles.keep
    merged.ignore = sorted({*merged.ignore, *roles.ignore, *filter(None, [merged.time])})
    return setup


def _create_setup(model: SavedModel, is_resumed: bool) -> ModelSetup:
    def create_adapter(reader: Reader) -> ModelAdapter[Any]:
        if isinstance(model, Combiner):
            return forecasts.CombinerAdapter(model, reader)
        return tables.TableAdapter(model, reader.roles)

    roles = (
        forecasts.restore_roles(model)
        if isinstance(model, Combiner)
        else tables.restore_roles(model)
    )
    return ModelSetup(roles, model.schema, create_adapter, is_resumed, model.notes, model.origin)


def _create_table_model(roles: ColumnRoles, settings: dict[str, Any]) -> tables.AnyTableModel:
    categorical = [name for name in roles.categorical if name != roles.by]
    if roles.target_kind != NUMERIC_TARGET and settings.keys() & {"quantiles", "interval"}:
        raise UsageError(
            t"{Parameter('quantiles')} and {Parameter('interval')} need a numeric target, but "
            t"{roles.target!r} holds classes. Otherwise pass {Parameter('task', 'regression')}."
        )
    with _convert_to_usage_error():
        model = (
            Regressor(categorical=categorical, **settings)
            if roles.target_kind == NUMERIC_TARGET
            else Classifier(roles.classes, categorical=categorical, **settings)
        )
        return ByKey(model, roles.by) if roles.by else model


def _merge_roles(
    roles: ColumnRoles,
    requested: ColumnRoles,
    model: tables.AnyTableModel,
    settings: dict[str, Any],
    path: str,
) -> None:
    """Update a saved model's `roles` from `requested`, rejecting any contradiction."""
    roles.target, roles.weight = roles.target or requested.target, requested.weight or roles.weight
    if "target" not in model.notes:
        roles.ignore, roles.time = requested.ignore, requested.time
    if requested.task and roles.target_kind == BINARY_TARGET:
        roles.target_kind = NUMERIC_LABELS
    names = ("target", "task", "time", "by")
    given = {name: value for name in names if (value := getattr(requested, name))}
    for name, value in (settings | given).items():
        saved = getattr(model if name in settings else roles, name)
        if str(value).casefold() != str(saved).casefold():
            raise _create_conflict_error(name, path, saved)
    for name in ("ignore", "categorical", "classes"):
        saved = {str(item).casefold() for item in getattr(roles, name)}
        for item in getattr(requested, name):
            affects_model = name == "classes" or item in roles.known_columns
            if affects_model and str(item).casefold() not in saved:
                argument = Parameter(name, item)
                raise UsageError(t"{argument} contradicts {path}, which was trained without it.")
    roles.ignore = sorted({*roles.ignore, *requested.ignore})
    roles.categorical = sorted({*roles.categorical, *requested.categorical})
    roles.keep = requested.keep


@contextlib.contextmanager
def _convert_to_usage_error() -> Iterator[None]:
    """A setting that a model's constructor rejects is a usage error, not a data error."""
    try:
        yield
    except ValueError as error:
        raise UsageError(str(error)) from None


def _create_conflict_error(name: str, path: str, saved_value: object) -> UsageError:
    return UsageError(t"{Parameter(name)} contradicts {path}, which has {name} {saved_value}.")
