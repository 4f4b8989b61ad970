"""Learners that predict a point and receive a gradient."""

lazy from untuned.learners.betting import (
    DFEG,
    AdaNormal,
    CoinBetting,
    ContextTree,
    Markov,
    Mixture,
    StatewiseOGD,
    SuffixTree,
    Sum,
)
lazy from untuned.learners.follow_the_leader import FollowTheLeader
lazy from untuned.learners.gradient_descent import GradientDescent
lazy from untuned.learners.members import Learner
lazy from untuned.learners.metagrad import MetaGrad, Slab
lazy from untuned.learners.selection import (
    Constant,
    LpNorm,
    MatrixWeights,
    MirrorDescent,
    ModelSelection,
    MultiNormMirrorDescent,
    Norm,
    OnlinePCA,
    ParameterFreeMatrixWeights,
    ParameterFreeMirrorDescent,
    Selection,
)
lazy from untuned.learners.universal import (
    BregmanUniversal,
    CorrectedUniversal,
    MovementUniversal,
    OptimisticDescent,
    Universal,
)

__all__ = [
    "DFEG",
    "AdaNormal",
    "BregmanUniversal",
    "CoinBetting",
    "Constant",
    "ContextTree",
    "CorrectedUniversal",
    "FollowTheLeader",
    "GradientDescent",
    "Learner",
    "LpNorm",
    "Markov",
    "MatrixWeights",
    "MetaGrad",
    "MirrorDescent",
    "Mixture",
    "ModelSelection",
    "MovementUniversal",
    "MultiNormMirrorDescent",
    "Norm",
    "OnlinePCA",
    "OptimisticDescent",
    "ParameterFreeMatrixWeights",
    "ParameterFreeMirrorDescent",
    "Selection",
    "Slab",
    "StatewiseOGD",
    "SuffixTree",
    "Sum",
    "Universal",
]
