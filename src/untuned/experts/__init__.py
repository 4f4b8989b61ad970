"""Rules that weigh experts: learners on the simplex."""

lazy from untuned.experts.adapt_ml_prod import AdaptMLProd, OptimisticAdaptMLProd
lazy from untuned.experts.boa import BOA
lazy from untuned.experts.finite_squint import FiniteSquint
lazy from untuned.experts.fixed_share import FixedShare
lazy from untuned.experts.hedge import Hedge
lazy from untuned.experts.ml_poly import MLPoly
lazy from untuned.experts.msmwc import MsMwC
lazy from untuned.experts.multi_scale_ftpl import MultiScaleFTPL
lazy from untuned.experts.multi_scale_weights import MultiScaleWeights
lazy from untuned.experts.rule import ExpertRule
lazy from untuned.experts.squint import Squint

__all__ = [
    "BOA",
    "AdaptMLProd",
    "ExpertRule",
    "FiniteSquint",
    "FixedShare",
    "Hedge",
    "MLPoly",
    "MsMwC",
    "MultiScaleFTPL",
    "MultiScaleWeights",
    "OptimisticAdaptMLProd",
    "Squint",
]
