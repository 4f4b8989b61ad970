"""A combiner's fast path for a single dict."""

from typing import Any

from untuned.core.rounds import OK
from untuned.forecasts.builder import CombinerEngine
from untuned.forecasts.inputs import MAX_FORECAST
from untuned.stream.loop import LEARN
from untuned.stream.single_row import SingleRowCall


class CombinerRowCall(SingleRowCall):
    def __init__(self, engine: CombinerEngine) -> None:
        builder = engine.builder
        super().__init__(engine, 2 * builder.width, builder.output_width, LEARN)
        self._indices = {name: 2 * index for index, name in enumerate(builder.names)}
        self.entries.starts[1] = 2 * builder.width
        self.entries.columns[:] = range(0, 4 * builder.width, 2)

    def encode_familiar_row(self, x: Any) -> bool:
        """Encode a dict of known names and ordinary numbers, or return False."""
        if type(x) is not dict:
            return False
        pairs = [0.0] * len(self.entries.values)
        for name, value in x.items():
            is_number = isinstance(value, (float, int))
            if is_number and -MAX_FORECAST <= value <= MAX_FORECAST and name in self._indices:
                index = self._indices[name]
                pairs[index], pairs[index + 1] = value, 1.0
            elif not (value is None or (is_number and value != value)):
                return False
        self.entries.values[:] = pairs
        return True

    def learn_encoded_row(self, outcome: float, step_boundary: int) -> None:
        self.label[0], self.label[1], self.rows.step_boundaries[0] = outcome, 1.0, step_boundary
        if (stop := self.learn_row())[0] != OK:
            self.resume_row(*stop)
