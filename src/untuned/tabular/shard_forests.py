"""Reweights one shard's forest for its place in a mean over all shards."""

import copy

import numpy as np

from untuned.tabular.snapshot import InferenceSnapshot
from untuned.trees.forest import LAGGED_WEIGHT, VARIANCE_REDUCTION, WEIGHT


def reweight_forest(
    snapshot: InferenceSnapshot, shrinkage: float, shard_count: int, own_fraction: float
) -> InferenceSnapshot:
    """Return a new snapshot. `own_fraction` of the model's rows were learned by it alone."""
    engine = copy.copy(snapshot.engine)
    engine.builder = copy.copy(engine.builder)
    predictor, ensemble = engine.state.predictor, engine.state.predictor.ensemble
    member, shared = ensemble.find_member("forest"), ensemble.shared
    nodes = member.forest.nodes.copy()
    # A node's weight as if the prior's precision had been divided among the shards.
    certainty = nodes[..., VARIANCE_REDUCTION] / member.forest.prior_variance
    unshrunk = nodes[..., WEIGHT] * shard_count / (1 + (shard_count - 1) * certainty)
    nodes[..., LAGGED_WEIGHT] *= (1 - own_fraction) * shared.shrinkage.factor[0]
    nodes[..., LAGGED_WEIGHT] += own_fraction * shrinkage * unshrunk
    member = member._replace(forest=member.forest._replace(nodes=nodes, staleness=np.zeros(1)))
    shared = shared._replace(shrinkage=shared.shrinkage._replace(factor=np.ones(1)))
    ensemble = ensemble.replace_members(forest=member)._replace(shared=shared)
    engine.set_state(engine.state._replace(predictor=predictor._replace(ensemble=ensemble)))
    return InferenceSnapshot(engine, snapshot.encoder, snapshot.classes)
