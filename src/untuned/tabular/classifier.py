"""The table model for a target that is one of several classes."""

from collections.abc import Callable, Iterable
from typing import Any

from untuned.core.learner import Learner
from untuned.schema.targets import ClassTargetParser, Label
from untuned.stream.model import ProbabilityMethods
from untuned.tabular.model import TableModel


class Classifier(TableModel, ProbabilityMethods):
    """Predicts a class, with probabilities, from raw rows, in one pass, with nothing to tune.

    It takes rows as `Regressor` does, and has the same options and prediction modes. Labels are
    text, numbers or booleans, and a new one may arrive at any time.

    Parameters
    ----------
    classes : list, optional
        Labels to expect from the start. Others are still added as they arrive.

    Examples
    --------
    >>> model = Classifier()
    >>> rows = [{"length": n % 17} for n in range(300)]
    >>> run = model.learn_many(rows, ["long" if row["length"] > 8 else "short" for row in rows])
    >>> model.classes, model.predict([{"length": 2}, {"length": 15}]).tolist()
    (['short', 'long'], ['short', 'long'])
    """

    def __init__(
        self,
        classes: Iterable[Label] | None = None,
        *,
        linear: bool = False,
        learner: str | Callable[[int], Learner] | None = None,
        delay: int = 0,
        categorical: Iterable[Any] = (),
    ) -> None:
        super().__init__(ClassTargetParser(classes), linear, learner, delay, categorical)

    @property
    def classes(self) -> list[Label]:
        """The labels in order of arrival, declared ones first."""
        return self._targets.classes or []

    def get_settings(self) -> dict[str, Any]:
        declared = self.classes[: self.config.declared_class_count]
        return {"classes": declared} | super().get_settings()
