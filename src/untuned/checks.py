"""Checks that every learner should pass, the package's and yours.

Each takes a new learner, works on copies of it, and raises AssertionError on a failure.
"""

import copy
import pickle
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from untuned.core.arrays import Floats
from untuned.core.config import list_public_classes
from untuned.core.learner import Learner
from untuned.core.pinning import pin
from untuned.core.state import are_states_equal

ROUNDS = 60


def _require(condition: object, learner: Learner, problem: str) -> None:
    if not condition:
        raise AssertionError(f"{learner!r} {problem}.")


def _generate_streams(learner: Learner) -> Iterator[tuple[Floats, dict[str, Any]]]:
    """Yield gradients and their context: three scales, with zeros, a reversal and a jump.

    A learner that rejects some gradients fits them to its needs in ``example_stream``.
    """
    random = np.random.default_rng(0)
    for scale in (1.0, 1e-8, 1e8):
        gradients = random.normal(size=(ROUNDS, learner.dim)) + random.normal(size=learner.dim)
        gradients[[0, 7, 8]] = 0
        gradients[ROUNDS // 2 :] *= -1
        gradients[2 * ROUNDS // 3 :] *= 100
        yield learner.example_stream(scale * gradients)


def _has_importable_names(learner: Learner) -> bool:
    """Pickle cannot name a lambda, or a class defined within a function."""
    names = f"{type(learner).__qualname__} {learner!r} {pin(learner.part).layout}"
    return "<locals>" not in names and "<lambda>" not in names


def _iterate_rounds(
    stream: tuple[Floats, dict[str, Any]],
) -> Iterator[tuple[Floats, dict[str, Any]]]:
    gradients, context = stream
    for t, gradient in enumerate(gradients):
        yield gradient, {key: values[t] for key, values in context.items()}


def check_stays_feasible(learner: Learner) -> None:
    for gradients, context in _generate_streams(learner):
        iterates = copy.deepcopy(learner).run(gradients, **context)
        _require(np.isfinite(iterates).all(), learner, "played a point that is not finite")
        inside = learner.domain is None or all(map(learner.domain.contains, iterates))
        _require(inside, learner, "played outside its domain")


def check_predicting_changes_nothing(learner: Learner) -> None:
    subject = copy.deepcopy(learner)
    for gradient, context in _iterate_rounds(next(_generate_streams(learner))):
        before, first = subject.state(), subject.predict(**context)
        _require(
            np.array_equal(first, subject.predict(**context)), learner, "changed its prediction"
        )
        _require(
            are_states_equal(before, subject.state()), learner, "changed its state by predicting"
        )
        subject.update(gradient, **context)


def check_run_equals_single_rounds(learner: Learner) -> None:
    for gradients, context in _generate_streams(learner):
        batched, single = copy.deepcopy(learner), copy.deepcopy(learner)
        iterates = batched.run(gradients, **context)
        for iterate, (gradient, own_context) in zip(
            iterates, _iterate_rounds((gradients, context)), strict=True
        ):
            _require(
                np.array_equal(iterate, single.predict(**own_context)), learner, "ran differently"
            )
            single.update(gradient)
        _require(
            are_states_equal(batched.state(), single.state()), learner, "ended a run differently"
        )


def check_restored_copy_continues(learner: Learner) -> None:
    original = copy.deepcopy(learner)
    copies = [copy.deepcopy(learner)]
    for t, (gradient, context) in enumerate(_iterate_rounds(next(_generate_streams(learner)))):
        if t == ROUNDS // 2:
            copies = [copy.deepcopy(learner), copy.deepcopy(original)]
            copies[0].restore(original.state())
            if _has_importable_names(learner):
                copies.append(pickle.loads(pickle.dumps(original)))
        for subject in (original, *copies):
            subject.update(gradient, **context)
    for subject in copies:
        _require(
            are_states_equal(subject.state(), original.state()), learner, "drifted from its copy"
        )


def check_refusal_changes_nothing(learner: Learner) -> None:
    subject = copy.deepcopy(learner)
    for gradient, context in _iterate_rounds(next(_generate_streams(learner))):
        before = subject.state()
        for invalid in (gradient + np.nan, gradient + np.inf, np.append(gradient, 0), [gradient]):
            try:
                subject.update(invalid, **context)
            except ValueError:
                _require(
                    are_states_equal(before, subject.state()),
                    learner,
                    "was changed by a rejected gradient",
                )
            else:
                _require(False, learner, f"accepted the gradient {invalid}")
        subject.update(gradient, **context)


def check_certificate_holds(learner: Learner) -> None:
    random = np.random.default_rng(1)
    for stream in _generate_streams(learner):
        subject = copy.deepcopy(learner)
        for gradient, context in _iterate_rounds(stream):
            subject.update(gradient, **context)
            for comparator in subject.example_comparators(random):
                certificate = subject.certificate(comparator)
                is_missing = certificate.bound is None and subject.promises_bound(comparator)
                _require(not is_missing, learner, f"promised a bound but gave none: {certificate}")
                _require(certificate.holds, learner, f"broke its certificate: {certificate}")


CHECKS: tuple[Callable[[Learner], None], ...] = (
    check_stays_feasible,
    check_predicting_changes_nothing,
    check_run_equals_single_rounds,
    check_restored_copy_continues,
    check_refusal_changes_nothing,
    check_certificate_holds,
)


def check_learner(learner: Learner) -> None:
    """Run every check on a new learner.

    Examples
    --------
    >>> from untuned.domains import Ball
    >>> from untuned.learners import GradientDescent
    >>> check_learner(GradientDescent(Ball(dim=4)))
    """
    for check in CHECKS:
        check(learner)


def built_in_learners() -> list[type[Learner]]:
    """Return the class of every learner and expert rule in the package, bases left out."""
    return [
        cls
        for cls in list_public_classes()
        if issubclass(cls, Learner) and ("examples" in vars(cls) or not cls.__subclasses__())
        if cls is not Learner
    ]
