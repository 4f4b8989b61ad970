"""Opens a saved model."""

import functools
import os
from collections.abc import Callable, Iterable
from typing import Any

import msgspec

from untuned.core.config import UnknownPartError, build_from_config
from untuned.core.model_file import FORMAT, FileVersion, ModelFileError, read_model
lazy from untuned.forecasts.combiner import Combiner
lazy from untuned.persistence.migrations import apply_migrations
lazy from untuned.tabular.classifier import Classifier
lazy from untuned.tabular.keyed.model import ByKey
lazy from untuned.tabular.members.learner import DIMENSIONS
lazy from untuned.tabular.merged import Merged
lazy from untuned.tabular.regressor import Regressor

type SavedModel = Regressor | Classifier | Combiner | ByKey | Merged

# Functions, so that only the class that a file names is imported.
_MODEL_TYPES: dict[str, Callable[[], type[SavedModel]]] = {
    "Regressor": lambda: Regressor,
    "Classifier": lambda: Classifier,
    "Combiner": lambda: Combiner,
    "ByKey": lambda: ByKey,
    "Merged": lambda: Merged,
}


def _build_learner(configs: list[Any], parts: list[Callable[..., Any]], dim: int) -> Any:
    return build_from_config(configs[DIMENSIONS.index(dim)], parts)


def load(path: str | os.PathLike[str], parts: Iterable[Callable[..., Any]] = ()) -> SavedModel:
    """Return the model that was saved at `path`, ready to predict or to resume learning.

    Nothing in the file is run. If the model uses learners or domains of your own, pass their
    classes as `parts`. A corrupt file raises ValueError.
    """
    origin = FileVersion.read(path)  # first, so that a concurrent save is never overlooked
    metadata, state, version = read_model(path)
    try:
        if version < FORMAT:
            metadata, state = apply_migrations(metadata, state, version)
        model_type = _MODEL_TYPES[metadata["model"]]()
        parsed = msgspec.convert(metadata, model_type.metadata_type)
        if isinstance(configs := parsed.settings.get("learner"), list):
            parsed.settings["learner"] = functools.partial(_build_learner, configs, list(parts))
        model = model_type.from_state(parsed, state)
    except UnknownPartError as error:
        raise ModelFileError(f"{path} cannot be opened: {error}.") from None
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
        raise ModelFileError(f"{path} is corrupt: {error}.") from None
    model.set_origin(origin)
    return model
