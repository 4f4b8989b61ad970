"""The default model. Members run in this order, and may read the scores of earlier ones."""

from untuned.experts.ml_poly import MLPoly
from untuned.tabular.members.betting import BETTING
from untuned.tabular.members.drifting import DRIFTING
from untuned.tabular.members.forest import FOREST
from untuned.tabular.members.last_target import LAST_TARGET
from untuned.tabular.members.ridge import RIDGE
from untuned.tabular.members.stacker import STACKER

DEFAULT_MEMBERS = [RIDGE, BETTING, FOREST, DRIFTING, STACKER, LAST_TARGET]
DEFAULT_RULE = MLPoly
