"""Coin betting in NumPy, as a reference, for gradients of norm at most 1.

With ``authors=True`` a rule deviates from the method as the authors' implementation does.
"""

import itertools
import math
from collections import defaultdict

import numpy as np
from scipy.special import expit, logsumexp, softmax


def compute_log_potential(count, total):
    sum_norm = min(np.linalg.norm(total), count)
    gammas = math.lgamma((count + 1 + sum_norm) / 2) + math.lgamma((count + 1 - sum_norm) / 2)
    return count * math.log(2) + gammas - math.lgamma(count + 1) - math.log(math.pi)


class StateStatistics:
    def __init__(self, dim):
        self.count, self.total = 0, np.zeros(dim)

    def compute_bet(self):
        return self.total / (self.count + 1)

    def compute_log_potential(self):
        return compute_log_potential(self.count, self.total)

    def update_statistics(self, gradient):
        old_log_potential = self.compute_log_potential()
        self.count, self.total = self.count + 1, self.total - gradient
        return self.compute_log_potential() - old_log_potential


class HistoryRule:
    """Base of the rules with statistics for each suffix of the last `depth` signs, newest first."""

    def __init__(self, dim, depth, coordinate, authors=False):
        self.depth, self.coordinate, self.authors = depth, coordinate, authors
        self.history, self.log_potential = "+" * depth, 0.0
        self.statistics = defaultdict(lambda: StateStatistics(dim))

    def append_sign(self, gradient):
        sign = "-" if gradient[self.coordinate] + 1e-10 < 0 else "+"
        self.history = (sign + self.history)[: self.depth]


class StatewiseRule(HistoryRule):
    def compute_bet(self):
        return self.statistics[self.history].compute_bet()

    def update(self, gradient):
        statistics = self.statistics[self.history]
        self.log_potential += statistics.update_statistics(gradient)
        if self.authors:
            self.log_potential = statistics.compute_log_potential()
        self.append_sign(gradient)


class ContextTreeRule(HistoryRule):
    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.log_odds = defaultdict(float)

    def compute_bet(self):
        bet = self.statistics[self.history].compute_bet()
        for length in reversed(range(self.depth)):
            node = self.history[:length]
            odds = self.log_odds[node]
            bet = expit(odds) * self.statistics[node].compute_bet() + expit(-odds) * bet
        return bet

    def update(self, gradient):
        gain = child_gain = self.statistics[self.history].update_statistics(gradient)
        for length in reversed(range(self.depth)):
            node = self.history[:length]
            leaf_gain = self.statistics[node].update_statistics(gradient)
            odds, child_gain = self.log_odds[node], gain
            self.log_odds[node] = odds + leaf_gain - gain
            if self.authors:
                gain = expit(odds) * leaf_gain + expit(-odds) * gain
            else:
                gain = np.logaddexp(
                    leaf_gain - np.logaddexp(0, -odds), gain - np.logaddexp(0, odds)
                )
        self.log_potential += child_gain if self.authors else gain
        self.append_sign(gradient)


def generate_suffix_trees(depth, root=""):
    yield [root]
    if len(root) < depth:
        subtrees = (generate_suffix_trees(depth, root + sign) for sign in "+-")
        yield from (plus + minus for plus, minus in itertools.product(*subtrees))


class BruteForceTreeMixture(HistoryRule):
    """The mixture over all suffix trees, by enumeration."""

    def __init__(self, dim, depth, coordinate):
        super().__init__(dim, depth, coordinate)
        self.trees = list(generate_suffix_trees(depth))
        self.nodes = sorted({node for tree in self.trees for node in tree})
        self.has_leaf = np.array([[node in tree for node in self.nodes] for tree in self.trees])
        costs = [2 * len(tree) - 1 - [*map(len, tree)].count(depth) for tree in self.trees]
        self.log_prior = self.log_weights = -np.log(2) * np.array(costs)

    def compute_bet(self):
        bets = [
            self.statistics[node].compute_bet() * self.history.startswith(node)
            for node in self.nodes
        ]
        return softmax(self.log_weights) @ (self.has_leaf @ np.array(bets))

    def update(self, gradient):
        for length in range(self.depth + 1):
            self.statistics[self.history[:length]].update_statistics(gradient)
        potentials = np.array(
            [self.statistics[node].compute_log_potential() for node in self.nodes]
        )
        self.log_weights = self.log_prior + self.has_leaf @ potentials
        self.log_potential = logsumexp(self.log_weights)
        self.append_sign(gradient)


class MixtureRule:
    def __init__(self, rules, prior=None):
        self.rules = rules
        self.log_prior = np.log(prior or [1 / len(rules)] * len(rules))

    def compute_log_weights(self):
        return self.log_prior + [rule.log_potential for rule in self.rules]

    @property
    def log_potential(self):
        return logsumexp(self.compute_log_weights())

    def compute_bet(self):
        bets = np.array([rule.compute_bet() for rule in self.rules])
        return softmax(self.compute_log_weights()) @ bets

    def update(self, gradient):
        for rule in self.rules:
            rule.update(gradient)


class Bettor:
    def __init__(self, rule, endowment=1.0):
        self.rule, self.wealth = rule, endowment

    def predict(self):
        self.last_bet = self.rule.compute_bet()
        return self.wealth * self.last_bet

    def update(self, gradient):
        self.wealth *= 1 - gradient @ self.last_bet
        self.rule.update(gradient)


class LearnerSum:
    def __init__(self, learners):
        self.learners = learners

    def predict(self):
        return sum(learner.predict() for learner in self.learners)

    def update(self, gradient):
        for learner in self.learners:
            learner.update(gradient)


class Baseline(HistoryRule):
    def __init__(self, dim, depth, coordinate, method, rate=None):
        super().__init__(dim, depth, coordinate)
        self.method, self.rate = method, rate

    def predict(self):
        statistics = self.statistics[self.history]
        n, x = statistics.count, np.linalg.norm(statistics.total)
        if self.method == "ogd" or x == 0:
            return statistics.total
        if self.method == "dfeg":
            return statistics.total / x * np.exp(x / np.sqrt(n + 2)) / (n + 2) ** 1.5
        upper_potential, lower_potential = (
            np.exp((x + step) ** 2 / (2 * (n + 2))) for step in (1, -1)
        )
        return statistics.total / x * (upper_potential - lower_potential) / (2 * np.log(n + 3) ** 2)

    def update(self, gradient):
        statistics = self.statistics[self.history]
        step = self.rate / np.sqrt(statistics.count + 1) if self.method == "ogd" else 1.0
        statistics.count += 1
        statistics.total = statistics.total - step * gradient
        self.append_sign(gradient)


def create_authors_learner(algorithm, depth, quantiser, rate=None):
    """Return the learner of one run of the paper's experiment, as the authors implemented it."""
    if algorithm in ("ogd", "dfeg", "adanormal"):
        return Baseline(7, depth, quantiser, algorithm, rate)
    rule_class = ContextTreeRule if algorithm.endswith("ctw") else StatewiseRule
    if quantiser != "all":
        return Bettor(rule_class(7, depth, quantiser, authors=True), 1e-5)
    rules = [rule_class(7, depth, coordinate, authors=True) for coordinate in range(7)]
    if algorithm.startswith("mix"):
        return Bettor(MixtureRule(rules), 1e-5)
    return LearnerSum([Bettor(rule, 1e-5) for rule in rules])


def run_learner(learner, gradients):
    iterates = []
    for gradient in gradients:
        iterates.append(learner.predict())
        learner.update(gradient)
    return np.array(iterates)


def compute_absolute_losses(learner, features, targets):
    losses = []
    for row, target in zip(features, targets, strict=True):
        error = learner.predict() @ row - target
        losses.append(abs(error))
        learner.update(-row if error < 0 else row)
    return np.array(losses)
