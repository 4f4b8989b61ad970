"""How experiments report whether a result matches its expected value."""

from untuned.learners import Learner


def format_verdict(met: object) -> str:
    return "ok" if met else "MISSED"


def check_regret_bound(learner: Learner) -> bool:
    """Check the regret against the domain's best point. Return whether there was a bound.

    Exit if the regret exceeds the bound, or if a bound that `learner` promises is missing.
    """
    comparator = learner.domain.lowest_along(learner.tracker.gradient_sum)
    certificate = learner.certificate(comparator)
    if certificate.bound is None:
        if learner.promises_bound(comparator):
            raise SystemExit(f"{learner!r} promises a regret bound, but has none: {certificate}")
        return False
    if not certificate.holds:
        raise SystemExit(f"{learner!r} exceeded its regret bound: {certificate}")
    return True
