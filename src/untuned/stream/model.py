"""What every model shares: its lock, saving, and the methods that turn outputs into predictions."""

import copy
import os
import threading
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from untuned.core.arrays import Floats
from untuned.core.files import lock_file
from untuned.core.model_file import FileVersion, write_model
from untuned.core.state import State
from untuned.schema.schema import Schema, SchemaState
from untuned.schema.targets import Label

SAVE_TIMEOUT_SECONDS = 5  # for another writer of the same file


class ModelMetadata(msgspec.Struct, kw_only=True):
    """The plain data of a model file. Each kind of model adds its own fields."""

    settings: dict[str, Any]
    schema: SchemaState
    model: str = ""
    notes: dict[str, Any] = {}


type ExportedState = tuple[Any, State]  # a subclass of `ModelMetadata`, and the arrays


class StreamModel:
    """Calls from several threads are serialized by one lock.

    A row's *outputs* are a probability for each class, or a prediction followed by its quantiles
    and the two ends of its interval.
    """

    metadata_type: ClassVar[type[ModelMetadata]]
    schema: Schema
    quantiles: Sequence[float] = ()
    interval: float | None = None
    origin: FileVersion | None = None  # the file that it was loaded from

    def __init__(self) -> None:
        self._lock: threading.RLock = vars(self).get("_lock") or threading.RLock()
        #: Plain data that is saved with the model. The command line keeps its checkpoints here.
        self.notes: dict[str, Any] = {}

    @property
    def rows(self) -> int:
        raise NotImplementedError

    @property
    def classes(self) -> list[Label] | None:
        """The labels in order of arrival, declared ones first; None if the target is a number."""
        return None

    def predict(self, X: Any) -> np.ndarray:
        """Return the frozen prediction for unrelated rows, which ignores the latest errors."""
        with self._lock:
            return select_predictions(self.predict_frozen_outputs(X), self.classes)

    def predict_one(self, x: Any) -> Any:
        """Return the online prediction for the next row: before any label, 0 or None."""
        with self._lock:
            outputs, classes = self.predict_online_outputs(x).tolist(), self.classes
        if classes is None:
            return outputs[0]
        return classes[outputs.index(best)] if (best := max(outputs)) else None

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the whole model as one file, so that `untuned.load` resumes it bit for bit.

        If it has learned rows since it was loaded from `path`, and another writer has saved that
        file meanwhile, one of the two updates would be lost, so it raises OSError.
        """
        with lock_file(path, SAVE_TIMEOUT_SECONDS):
            if self.origin and self.rows != self._origin_rows:
                self.origin.require_current(path)
            write_model(path, *self.serialize_state())
            if self.origin and self.origin.is_at(path):
                self.set_origin(FileVersion.read(path))

    def set_origin(self, origin: FileVersion) -> None:
        """Record the file that holds the model as it is now."""
        self.origin, self._origin_rows = origin, self.rows

    def serialize_state(self) -> tuple[dict[str, Any], State]:
        """Return the contents of the model's file: JSON data and arrays."""
        metadata, state = self.export_state()
        plain = msgspec.to_builtins(self._serialize_metadata(metadata))
        return plain | {"notes": metadata.notes}, state

    def rewind_clock(self) -> None:
        """Let the next row's `time` precede the last one, as at the start of a second pass."""

    def predict_frozen_outputs(self, X: Any) -> Floats:
        raise NotImplementedError

    def predict_online_outputs(self, x: Any) -> Any:
        """Return an array or a memory view, which is valid until the model's next call."""
        raise NotImplementedError

    def export_state(self) -> ExportedState:
        """Return the model as plain data and arrays, from which `from_state` rebuilds it."""
        with self._lock:
            metadata, state = self._export_state()
            metadata.model, metadata.notes = type(self).__name__, copy.deepcopy(self.notes)
            return metadata, state

    @classmethod
    def from_state(cls, metadata: Any, state: State) -> Self:
        model = object.__new__(cls)
        model.__setstate__((metadata, state))
        return model

    def __getstate__(self) -> ExportedState:
        return self.export_state()

    def __setstate__(self, exported: ExportedState) -> None:
        self._restore_state(*exported)
        self.notes = dict(exported[0].notes)

    def _export_state(self) -> ExportedState:
        raise NotImplementedError

    def _restore_state(self, metadata: Any, state: State) -> None:
        """Initialize this object from exported state, or raise ValueError if that is invalid."""
        raise NotImplementedError

    def _serialize_metadata(self, metadata: Any) -> Any:
        """Return metadata without its notes, which msgspec would convert silently."""
        return msgspec.structs.replace(metadata, notes={})


class QuantileMethods(StreamModel):
    def predict_quantiles_one(self, x: Any) -> dict[float, float]:
        """Return the quantiles of the next row of the stream, by level."""
        with self._lock:
            return self._select_quantiles(self.predict_online_outputs(x))

    def predict_interval_one(self, x: Any) -> tuple[float, float]:
        """Return the lower and upper end of the next row's interval."""
        with self._lock:
            return self._select_interval(self.predict_online_outputs(x))

    def predict_quantiles(self, X: Any) -> Floats:
        """Return the quantiles of unrelated rows, with a column for each of `quantiles`."""
        with self._lock:
            return self.predict_frozen_outputs(X)[:, self._get_quantile_columns()]

    def _get_quantile_columns(self) -> slice:
        self._require_setting("quantiles", "[0.1, 0.5, 0.9]")
        return slice(1, 1 + len(self.quantiles))

    def _select_quantiles(self, outputs: Any) -> dict[float, float]:
        return dict(
            zip(self.quantiles, outputs[self._get_quantile_columns()].tolist(), strict=True)
        )

    def _select_interval(self, outputs: Any) -> tuple[float, float]:
        self._require_setting("interval", "0.9")
        start = 1 + len(self.quantiles)
        return float(outputs[start]), float(outputs[start + 1])

    def _require_setting(self, name: str, example: str) -> None:
        if not getattr(self, name):
            raise ValueError(f"This model has learned no {name}. Create it with {name}={example}.")


class ProbabilityMethods(StreamModel):
    def predict_proba_one(self, x: Any) -> dict[Label, float]:
        """Return each class's probability for the next row; empty before any class."""
        with self._lock:
            classes = self._require_classes()
            probabilities = self.predict_online_outputs(x).tolist()
        return dict(zip(classes, probabilities, strict=True)) if any(probabilities) else {}

    def predict_proba(self, X: Any) -> Floats:
        """Return probabilities for unrelated rows, with a column for each of `classes`."""
        with self._lock:
            return self.predict_frozen_outputs(X)[:, : len(self._require_classes())]

    def _require_classes(self) -> list[Label]:
        if (classes := self.classes) is None:
            raise ValueError(f"{self!r} has no classes.")
        return classes


def select_predictions(outputs: Floats, classes: list[Any] | None) -> NDArray[Any]:
    """Return each row's number, or its most probable class, which is None before any class."""
    if classes is None:
        return outputs[:, 0]
    best = outputs.argmax(axis=1)
    best[outputs[np.arange(len(best)), best] == 0] = -1
    is_uniform = len(set(map(type, classes))) == 1 and best.min(initial=0) >= 0
    labels = np.array(classes) if is_uniform else np.array([*classes, None], object)
    return np.asarray(labels[best])
