"""What the models that are made of several table models share."""

from typing import Any

import numpy as np

from untuned.core.arrays import Floats
from untuned.core.certificate import Certificate
from untuned.schema.schema import Schema
from untuned.schema.targets import ClassTargetParser, CodedLabels, NumericTargetParser
from untuned.stream.model import ModelMetadata, ProbabilityMethods, QuantileMethods
from untuned.tabular.base import BaseTableModel
from untuned.tabular.classifier import Classifier
from untuned.tabular.model import TableModel
from untuned.tabular.regressor import Regressor
from untuned.tabular.run import Run


class CompositeMetadata(ModelMetadata, kw_only=True):
    """`settings` are each submodel's. Only a classifier's include ``classes``."""

    classes: list[Any]


def create_submodel(settings: dict[str, Any]) -> Regressor | Classifier:
    return Classifier(**settings) if "classes" in settings else Regressor(**settings)


class CompositeModel(BaseTableModel, QuantileMethods, ProbabilityMethods):
    """It parses the rows once for all its submodels, and knows all their names and classes."""

    def __init__(self, template: TableModel, schema: Schema, *, is_shared: bool = False) -> None:
        self._settings = settings = template.get_settings()
        is_regression = template.config.is_regression
        targets = NumericTargetParser() if is_regression else ClassTargetParser(settings["classes"])
        super().__init__(template.config, schema, targets, is_shared=is_shared)
        self.learner, self.categorical = template.learner, template.categorical

    def learn_many(
        self, X: Any, y: Any, w: Any = None, time: Any = None, *, after: Run | None = None
    ) -> Run:
        raise NotImplementedError

    def learn_one(self, x: Any, y: Any, w: float = 1.0) -> None:
        """Learn a row of weight `w`. See `Regressor.learn_one`."""
        self.learn_many([x], [y], [w])

    def certificates(self) -> dict[str, Certificate]:
        """Return none: each of the models that it is made of has its own."""
        return {}

    def _get_output_width(self) -> int:
        return self.config.get_output_width(self._count_classes())

    def _align_classes(self, outputs: Floats, submodel: TableModel) -> Floats:
        """Return a submodel's outputs with a column for each of this model's classes."""
        if self.classes is None:
            return outputs
        indices = {label: index for index, label in enumerate(self.classes)}
        aligned, own = np.zeros((len(outputs), self._get_output_width())), submodel.classes or []
        aligned[:, [indices[label] for label in own]] = outputs[:, : len(own)]
        return aligned

    def _encode_targets(self, targets: Floats) -> Floats | CodedLabels:
        """Return validated targets in a form that any submodel takes."""
        return targets if self.classes is None else CodedLabels.from_indexes(targets, self.classes)
