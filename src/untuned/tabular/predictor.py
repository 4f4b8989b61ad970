"""The `Predictor` of a table: features, then members, their aggregate, and quantiles."""

from typing import Any, NamedTuple

from untuned.core.arrays import Floats
from untuned.core.dispatch import create_broadcast
from untuned.core.loops import Loop
from untuned.core.parts import part
from untuned.core.rounds import OK
from untuned.core.vectors import copy
from untuned.features.transform import Rescaling, TableFeatures
from untuned.schema.entries import Columns
from untuned.stream.metrics import MEMBER_WEIGHTS
from untuned.stream.protocols import RESET_ALL, RESET_WEIGHTS, Observation, PredictionRecord
from untuned.stream.weighting import RECENCY_DECAY, WeightNormalizer
from untuned.tabular.ensemble import Ensemble
from untuned.tabular.extrapolation import Extrapolator
from untuned.tabular.members.base import Member, RowScores
from untuned.tabular.quantile_model import QuantileModel
from untuned.tabular.targets.base import Target

_add_class = create_broadcast("add_class")
_add_features = create_broadcast("add_features")
_rescale_features = create_broadcast("rescale_features")
_update_meta_learners = create_broadcast("update_meta_learners")
_finalize_weights = create_broadcast("finalize_weights")
_write_quantiles = create_broadcast("write_quantiles")
_update_weights = create_broadcast("update_weights")
_learn_outcome = create_broadcast("learn_outcome")
_review_row = create_broadcast("review_row")
_write_regrets = create_broadcast("write_regrets")


@part
class _RescalingListeners(NamedTuple):
    members: tuple[Member, ...]
    quantiles: tuple[QuantileModel, ...]

    def rescale_features(self, features: TableFeatures, rescaling: Rescaling) -> None:
        _rescale_features(self.members, features, rescaling)
        _rescale_features(self.quantiles, features, rescaling)


@part
class TablePredictor(NamedTuple):
    features: TableFeatures
    target: Target
    ensemble: Ensemble
    quantiles: tuple[QuantileModel, ...]  # one or none
    extrapolators: tuple[Extrapolator, ...]  # one or none
    weight_normalizer: WeightNormalizer
    recency_weight: Floats  # of the online score in a prediction; it decays without labels
    record_scratch: PredictionRecord
    means_scratch: Floats
    weight_factor_scratch: Floats

    def predict_row(self, columns: Columns, values: Floats) -> int:
        self.features.transform_row(columns, values)
        if not self.target.is_ready():
            return 0
        scores = RowScores(
            self.record_scratch.scores, self.means_scratch, self.record_scratch.inputs
        )
        self.ensemble.predict_scores(self.features, self.target, scores)
        self.target.apply_inverse_link(scores.values, scores.means)
        return self.target.count_outputs()

    def write_prediction(self, is_frozen: bool, out: Floats, frozen_out: Floats) -> None:
        means, record = self.means_scratch, self.record_scratch.quantiles
        recency_weight = 0.0 if is_frozen else self.recency_weight[0]
        self.target.write_prediction(means, recency_weight, out)
        _write_quantiles(
            self.quantiles, self.features, self.target, means, recency_weight, record, out
        )
        if len(frozen_out):
            self.target.write_prediction(means, 0.0, frozen_out)

    def learn_row(self, record: PredictionRecord, observation: Observation) -> int:
        features, target, members = self.features, self.target, self.ensemble.members
        weight, mean_weight = self.weight_normalizer.normalize_weight(observation.weight)
        if target.is_ready():
            if features.add_features():
                _add_features(members, features)
                _add_features(self.quantiles, features)
            target.set_working_target(observation.target)
            means, latest = self.means_scratch, self.record_scratch
            scores = RowScores(latest.scores, means, latest.inputs)
            if features.extensions.group_mask_scratch[0]:
                weight *= self._review_tails(observation.target)
            status = self.ensemble.update_weights(features, target, scores, weight)
            if status != OK:
                return status
            _update_weights(self.quantiles, features, target, means, weight)
            if observation.has_record:
                scores = RowScores(record.scores, means, record.inputs)
                is_delayed = observation.is_delayed
                if is_delayed:
                    target.apply_inverse_link(scores.values, means)
                self.ensemble.aggregator.update_weights(target, scores, weight)
                _update_meta_learners(members, features, target, scores, is_delayed, weight)
                outcome, lag = observation.target, float(observation.pending_count)
                _learn_outcome(self.quantiles, target, record.quantiles, outcome, weight, lag)
        features.update_statistics(_RescalingListeners(members, self.quantiles))
        self.weight_normalizer.count_row(mean_weight)
        self.recency_weight[0] = 1.0
        return target.update_statistics(observation.target)

    def _review_tails(self, outcome: float) -> float:
        """Return the factor on the weight of a row that exceeds a column's limit."""
        factor, members, scores = (
            self.weight_factor_scratch,
            self.ensemble.members,
            self.record_scratch.scores,
        )
        factor[0] = 1.0
        _review_row(
            self.extrapolators, self.features, self.target, members, scores, outcome, factor
        )
        return float(factor[0])

    def skip_row(self) -> None:
        self.recency_weight[0] *= RECENCY_DECAY

    def prefetch_row(self, columns: Columns, values: Floats) -> None:
        self.features.prefetch_row(columns, values, self.ensemble.shared.feature_state)

    def is_new_class(self, target: float) -> bool:
        return self.target.is_new_class(target)

    def add_class(self) -> None:
        self.target.add_class()
        _add_class(self.ensemble.members)

    def write_snapshot(self, out: Floats) -> None:
        copy(out[MEMBER_WEIGHTS], self.ensemble.aggregator.weights)
        _write_regrets((self.ensemble.aggregator.rule,), out[1:])

    def finalize_weights(self) -> None:
        _finalize_weights(self.ensemble.members, self.features, self.target)

    def get_reset_scopes(self) -> dict[str, int]:
        return dict.fromkeys(
            ("features", "ensemble", "quantiles", "extrapolators"), RESET_WEIGHTS
        ) | {"target": RESET_ALL}

    def list_meta_learners(self) -> list[Any]:
        """Return what learns from recorded predictions how much weight recent rows deserve."""
        aggregator, parts = self.ensemble.aggregator, (*self.ensemble.members, *self.quantiles)
        own = [part.list_meta_learners() for part in parts if hasattr(part, "list_meta_learners")]
        return [aggregator.rule, aggregator.weights, *(part for found in own for part in found)]


@Loop
def finalize_weights(members: tuple[Member, ...], features: TableFeatures, target: Target) -> None:
    _finalize_weights(members, features, target)
