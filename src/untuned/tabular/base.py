"""What the models of a table share, whether they are one model or are made of several."""

from typing import Any, Self

from untuned.core.certificate import Certificate
from untuned.features.encoding import TableEncoder
from untuned.features.index import FeatureIndex, LevelCounts
from untuned.schema.columns import Name
from untuned.schema.schema import Schema
from untuned.schema.targets import ClassTargetParser, Label, TargetParser
from untuned.schema.validation import BatchValidator
from untuned.stream.model import ExportedState, StreamModel
from untuned.tabular.config import ModelConfig
from untuned.tabular.explanation import Contributions, Explanation
from untuned.tabular.saved_levels import Renames, list_saved_names


class BaseTableModel(StreamModel):
    def __init__(
        self,
        config: ModelConfig,
        schema: Schema,
        targets: TargetParser,
        *,
        is_shared: bool = False,
    ) -> None:
        super().__init__()
        self.config = config
        self.linear, self.delay = config.linear, config.delay
        self.quantiles, self.interval = list(config.levels), config.coverage
        self.feature_index = FeatureIndex(has_absolute_values=config.has_trees, is_shared=is_shared)
        self._encoder = TableEncoder(self.feature_index)
        self._targets, self._validator = targets, BatchValidator(schema, targets)

    @property
    def schema(self) -> Schema:
        """What each value of a row means to this model."""
        return self._validator.schema

    @schema.setter
    def schema(self, schema: Schema) -> None:
        self._validator.schema = schema
        self._discard_row_call()

    def _discard_row_call(self) -> None:
        """Forget any cached parser of single rows."""

    @property
    def classes(self) -> list[Label] | None:
        """The labels in order of arrival, declared ones first; None if the target is a number."""
        return self._targets.classes

    @property
    def columns(self) -> dict[str, str]:
        """The columns learned from, each as ``"number"``, ``"category"`` or ``"date"``."""
        return {name: kind for kind, names in self.list_columns_by_type().items() for name in names}

    @property
    def levels(self) -> dict[str, list[str]]:
        """The categories of each column that has any, except those known only by a hash."""
        with self._lock:
            return {
                name: [
                    text
                    for text in map(self.schema.get_level_index(name).get_text, levels)
                    if text is not None
                ]
                for name, levels in self.feature_index.levels.items()
            }

    def list_columns_by_type(self) -> dict[str, list[str]]:
        with self._lock:
            return self.schema.group_columns(*self.feature_index.list_columns())

    def explain(self, x: Any = None, *, label: Any = None, most: int | None = None) -> Any:
        raise NotImplementedError

    def certificates(self) -> dict[str, Certificate]:
        raise NotImplementedError

    def describe_members(self) -> tuple[list[str], Any]:
        """Return the members' labels, and their statistics as in `MetricSnapshots.members`."""
        return [], None

    def export_state(self, renames: Renames | None = None) -> ExportedState:
        """Return the model as plain data and arrays. By default, `renames` hashes rare levels."""
        with self._lock:
            if renames is None:
                renames = list_saved_names(self.schema, self._get_level_counts(), hash_rare=True)
            metadata, state = super().export_state()
            metadata.rename_levels(renames)
            return metadata, state

    def __deepcopy__(self, memo: Any) -> Self:
        return self.from_state(*self._export_unhashed_state())

    def _export_unhashed_state(self) -> ExportedState:
        """For a copy that stays in memory, and so keeps the text of rare levels."""
        with self._lock:
            counts = self._get_level_counts()
            return self.export_state(list_saved_names(self.schema, counts, hash_rare=False))

    def _get_level_counts(self) -> LevelCounts:
        return self.feature_index.get_level_counts()

    def _name_levels(self, result: Explanation | Contributions) -> Explanation | Contributions:
        """Give the levels of an explanation their text, and drop those that have none."""
        for name, effect in result.effects.items() if isinstance(result, Explanation) else ():
            get_text = self.schema.get_level_index(name).get_text
            named = ((get_text(level), size) for level, size in effect.levels.items())
            effect.levels = {text: size for text, size in named if text is not None}
        return result

    def _count_classes(self) -> int:
        return len(self._targets.classes or ())

    def erase_names(self, names: list[Name], categories: list[str]) -> None:
        """Forget these names, and these categorical columns. Only their weights remain."""
        with self._lock:
            for name in names:
                self.feature_index.erase_name(name)
            for column in categories:
                self.feature_index.erase_category(column)
            self._encoder.clear_cache()
            self._discard_row_call()

    def register_names(self, names: list[Any], classes: list[Any]) -> None:
        """Register names and classes without learning."""
        index = self.feature_index
        names = [*map(tuple, names)]
        index.register_names(
            [name for name in names if not index.find_name(name)] if index.name_count else names
        )
        if isinstance(self._targets, ClassTargetParser):
            self._targets.add_classes(classes)
