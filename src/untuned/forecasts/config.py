"""Validates a combiner's arguments, and holds what is fixed for its lifetime."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from untuned.core.arrays import as_count, as_positive
from untuned.experts.adapt_ml_prod import AdaptMLProd
from untuned.experts.boa import BOAPart
from untuned.experts.fixed_share import DEFAULT_SHARES, MIN_SHARE
from untuned.experts.ml_poly import MLPolyPart
from untuned.forecasts.row import ForecastLoss, ForecastRule
from untuned.forecasts.rules import ExpertForecaster, FixedShareForecaster, RidgeForecaster
from untuned.forecasts.stack import Stack
from untuned.quantiles.levels import as_levels, as_one_level

RULES: dict[str, Callable[[int], ForecastRule]] = {
    "stack": functools.partial(Stack.create, convex=False),
    "convex": functools.partial(Stack.create, convex=True),
    "ml-poly": lambda count: ExpertForecaster.create(MLPolyPart.create(count)),
    "adapt-ml-prod": lambda count: ExpertForecaster.create(AdaptMLProd(count).part),
    "boa": lambda count: ExpertForecaster.create(BOAPart.create(count)),
    "squint": ExpertForecaster.create_squint,
    "ewa": functools.partial(FixedShareForecaster.create, shares=[MIN_SHARE]),
    "fixed-share": functools.partial(FixedShareForecaster.create, shares=DEFAULT_SHARES),
    "ridge": RidgeForecaster.create,
}
LOSSES = ("squared", "absolute", "percentage", "pinball")
MAX_HORIZON, MAX_FORECASTERS = 1_000_000, 1000


@dataclass(frozen=True)
class CombinerConfig:
    rule: str
    loss: ForecastLoss
    loss_factor: float  # from `loss` to the loss that is reported
    delay: int
    priors: dict[str, float]
    levels: list[float]
    coverage: float | None

    @property
    def prediction_width(self) -> int:
        """The outputs that hold the prediction, its quantiles and its interval."""
        return len(self.levels) + 3


def create_config(
    rule: str,
    loss: str,
    level: float | None,
    horizon: int,
    prior: Any,
    quantiles: ArrayLike | None,
    interval: float | None,
) -> CombinerConfig:
    for name, given, choices in ("rule", rule, tuple(RULES)), ("loss", loss, LOSSES):
        if given not in choices:
            raise ValueError(f"{name} must be one of {', '.join(choices)}; got {given!r}.")
    if (loss == "pinball") != (level is not None):
        raise ValueError(
            "Pinball loss needs a level, such as 0.9, and no other loss takes one; got "
            f"{loss} loss and level {level}."
        )
    if as_count(horizon, "horizon") > MAX_HORIZON:
        raise ValueError(f"horizon can be at most {MAX_HORIZON:,}; got {horizon:,}.")
    pinball_level = 0.0 if loss == "squared" else as_one_level(level, "level") or 0.5
    return CombinerConfig(
        rule,
        ForecastLoss(pinball_level, loss == "percentage"),
        2.0 if loss in ("absolute", "percentage") else 1.0,
        int(horizon) - 1,
        _as_priors(prior),
        as_levels(quantiles, "quantiles"),
        as_one_level(interval, "interval"),
    )


def _as_priors(prior: Any) -> dict[str, float]:
    if prior is None:
        return {}
    named = prior.items() if hasattr(prior, "items") else enumerate(np.ravel(prior))
    priors = {str(name): as_positive(value, f"The prior of {name!r}") for name, value in named}
    for name, value in priors.items():
        if not 1e-30 <= value <= 1e30:
            raise ValueError(f"The prior of {name!r} must lie from 1e-30 to 1e30; got {value:g}.")
    return priors
