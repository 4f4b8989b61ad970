"""The table model for a numeric target."""

from collections.abc import Callable, Iterable
from typing import Any

from numpy.typing import ArrayLike

from untuned.core.learner import Learner
from untuned.quantiles.levels import as_levels, as_one_level
from untuned.schema.targets import NumericTargetParser
from untuned.stream.model import QuantileMethods
from untuned.tabular.model import TableModel


class Regressor(TableModel, QuantileMethods):
    """Predicts a number from raw rows, in one pass, with nothing to tune.

    Numbers in any units, text, dates and missing values are all taken as they are, and columns
    may come and go. `predict_one` and `learn_many` give online predictions of the next row, which
    use the latest errors. `predict` gives frozen predictions of unrelated rows, which do not.

    Parameters
    ----------
    linear : bool
        Omit the forest: faster, and `explain` gives weights that reproduce `predict`.
    learner : str or function, optional
        Use one learner in place of the default ensemble: a name such as ``"metagrad"``, or a
        function from a dimension to a learner.
    delay : int
        After predicting row ``t``, learn row ``t - delay``. Horizon ``h`` is delay ``h - 1``.
        Where rows come with times, it counts those.
    categorical : list of names
        Columns whose numbers are labels, such as postcodes.
    quantiles : list of float, optional
        Levels of the quantiles to predict beside each prediction, such as ``[0.1, 0.5, 0.9]``.
    interval : float, optional
        The fraction of outcomes that an interval around each online prediction should cover.

    Examples
    --------
    >>> model = Regressor()
    >>> for day in range(400):
    ...     row = {"temp": day % 30, "city": "Oslo" if day % 7 else "Rome"}
    ...     model.learn_one(row, 100 + 2 * row["temp"] + 50 * (row["city"] == "Rome"))
    >>> round(model.predict_one({"temp": 10, "city": "Rome"}))
    170
    """

    def __init__(
        self,
        *,
        linear: bool = False,
        learner: str | Callable[[int], Learner] | None = None,
        delay: int = 0,
        categorical: Iterable[Any] = (),
        quantiles: ArrayLike | None = None,
        interval: float | None = None,
    ) -> None:
        levels, coverage = as_levels(quantiles, "quantiles"), as_one_level(interval, "interval")
        super().__init__(
            NumericTargetParser(), linear, learner, delay, categorical, tuple(levels), coverage
        )

    def predict_one(self, x: Any) -> float:
        """Return the online prediction for the next row of the stream; 0 before any label."""
        with self._lock:
            call = self._row_call  # as `predict_online_outputs`, whose call would add a tenth
            return ((call and call.predict_familiar_row(x)) or self._predict_any_row(x))[0]  # type: ignore[no-any-return]

    def get_settings(self) -> dict[str, Any]:
        return super().get_settings() | {"quantiles": self.quantiles, "interval": self.interval}
