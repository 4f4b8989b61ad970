import pytest

from untuned.checks import built_in_learners, check_learner
from untuned.domains import Ball
from untuned.learners import GradientDescent


class MissingBound(GradientDescent):
    def bound(self, comparator):
        return None


class UnpromisedBound(MissingBound):
    def promises_bound(self, comparator):
        return False


@pytest.mark.parametrize("cls", built_in_learners(), ids=lambda cls: cls.__name__)
def test_every_learner_passes_the_shared_checks(cls):
    examples = cls.examples()
    assert examples
    for learner in examples:
        check_learner(learner)


def test_check_learner_fails_if_a_promised_bound_is_none():
    with pytest.raises(AssertionError, match="promised a bound but gave none"):
        check_learner(MissingBound(Ball(2)))


def test_check_learner_accepts_a_missing_bound_that_is_not_promised():
    check_learner(UnpromisedBound(Ball(2)))
