"""A table model's fast path for single dicts."""

from typing import Any

from untuned.core.rounds import OK
from untuned.features.dict_encoder import DictEncoder
from untuned.features.level_counts import RowLevelCounter
from untuned.schema.schema import Schema
from untuned.stream.single_row import SingleRowCall
from untuned.tabular.engine import TableEngine

MIN_RESERVED_ROWS = 256


class TableRowCall(SingleRowCall):
    """Valid while the engine holds the same state and the model has the same classes."""

    def __init__(self, engine: TableEngine, schema: Schema, class_count: int) -> None:
        builder = engine.builder
        super().__init__(
            engine, builder.capacity.entries, builder.config.get_output_width(class_count)
        )
        self.class_count = class_count
        self.encoder = DictEncoder(schema, builder.index, self.entries)
        self._categories = builder.index.categories
        self._level_counter = RowLevelCounter(builder.index, self.entries)
        self._counts_levels = bool(self._categories)  # False while no level is rare
        self.reserved_rows = 0  # that the engine has capacity for
        #: A copy of the row whose prediction record is still in scratch.
        self.predicted_row: dict[Any, Any] | None = None

    def invalidate_cache(self) -> None:
        """Call this when anything else has used the engine."""
        self.reserved_rows, self.predicted_row = 0, None
        self._counts_levels = bool(self._categories)

    def predict_familiar_row(self, x: Any) -> Any:
        """Return the outputs for a dict of known names and ordinary values, or else None."""
        self.predicted_row = None
        if (
            self.reserved_rows
            and self.encoder.encode_familiar_row(x)
            and self.predict_row()[0] == OK
        ):
            self.predicted_row = x.copy()
            return self.outputs
        return None

    def learn_predicted_row(self, target: float, weight: float) -> None:
        self.label[0], self.label[1], self.predicted_row = target, weight, None
        self.reserved_rows -= 1
        if self._counts_levels and weight and target == target:  # not NaN
            self._level_counter.count_row()
            if not self.reserved_rows:  # seldom, since it reads every count
                self._counts_levels = self._level_counter.has_rare_levels()
        if (stop := self.learn_row())[0] != OK:
            self.invalidate_cache()
            self.resume_row(*stop)


def prepare_row_call(
    call: TableRowCall | None,
    engine: TableEngine,
    schema: Schema,
    class_count: int,
    entry_count: int,
) -> TableRowCall:
    """Reserve capacity for rows of this width. Return `call` if it is still valid, or a new one."""

    def is_valid(call: TableRowCall) -> bool:
        return call.state is engine.state and call.class_count == class_count

    if call and call.reserved_rows and is_valid(call) and entry_count <= len(call.entries.values):
        return call
    row_count = max(MIN_RESERVED_ROWS, engine.row_count // 2)
    engine.reserve_capacity(class_count, entry_count, row_count)
    call = call if call and is_valid(call) else TableRowCall(engine, schema, class_count)
    call.reserved_rows = row_count
    return call
