"""Coin betting with side information: learning with no bound on the solution."""

lazy from untuned.learners.betting.addition import Sum
lazy from untuned.learners.betting.baselines import DFEG, AdaNormal, StatewiseOGD
lazy from untuned.learners.betting.coin_betting import CoinBetting
lazy from untuned.learners.betting.context_tree import ContextTree
lazy from untuned.learners.betting.mixture import Mixture
lazy from untuned.learners.betting.side_information import Markov, SuffixTree

__all__ = [
    "DFEG",
    "AdaNormal",
    "CoinBetting",
    "ContextTree",
    "Markov",
    "Mixture",
    "StatewiseOGD",
    "SuffixTree",
    "Sum",
]
