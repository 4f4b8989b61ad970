"""What `explain` returns. All figures are in the target's units, or in logits for a class."""

from dataclasses import dataclass, field, replace
from typing import Any

from untuned.report.formatting import format_compact

BASELINE = "(baseline)"


def _format_signed(value: float) -> str:
    return "+" * (value >= 0) + format_compact(value)


@dataclass
class Effect:
    """How one column moves the frozen score.

    Attributes
    ----------
    importance : float
        Its feature importance: an estimate of how far it typically moves the score, its
        interactions included.
    label
        The class whose logit the other figures describe.
    slope : float or None
        The change per unit of a numeric column: exact in a linear model, otherwise that of the
        line through `curve`.
    centre, limits
        A missing value counts as `centre`, and a value is clipped to `limits`.
    presence : float
        Added whenever the column has a number.
    curve : dict
        The effect at typical values, the other columns averaged out.
    levels : dict
        The effect of each category.
    """

    importance: float = 0.0
    label: Any = None
    slope: float | None = None
    centre: float | None = None
    limits: tuple[float, float] | None = None
    presence: float = 0.0
    curve: dict[float, float] = field(default_factory=dict)
    levels: dict[str, float] = field(default_factory=dict)

    def __str__(self) -> str:
        descriptions = [] if self.slope is None else [self._describe_shape()]
        ranked = sorted(self.levels.items(), key=lambda item: -item[1])
        shown = [
            f"{level} {_format_signed(effect)}" for level, effect in ranked[:2] + ranked[2:][-1:]
        ]
        if len(ranked) > 3:
            shown.insert(2, "...")
        prefix = "" if self.label is None else f"for {self.label}: "
        return prefix + ", ".join(descriptions + shown)

    def _describe_shape(self) -> str:
        if not self.slope and self.presence:
            return f"{_format_signed(self.presence)} when present"
        effects = list(self.curve.values())
        if effects:
            low, high, ends = min(effects), max(effects), (effects[0], effects[-1])
            if high - max(ends) > (high - low) / 3:
                return f"highest near {max(self.curve, key=self.curve.__getitem__):.4g}"
            if min(ends) - low > (high - low) / 3:
                return f"lowest near {min(self.curve, key=self.curve.__getitem__):.4g}"
        return f"{_format_signed(self.slope or 0.0)} per unit"


@dataclass
class Explanation:
    """The columns' effects, the most important first.

    In a linear model the score is `intercept`, plus each number (filled and clipped as its effect
    says) times its slope, plus the presences and the levels' effects. Among three or more classes
    there is an `intercept` only for a given label.
    """

    effects: dict[str, Effect]
    intercept: float | None

    @property
    def weights(self) -> dict[str, float]:
        """Each slope by its column's name, and each level's effect as ``"column=level"``."""
        weights = {}
        for name, effect in self.effects.items():
            if effect.slope is not None:
                weights[name] = effect.slope
            weights |= {f"{name}={level}": size for level, size in effect.levels.items()}
        return weights

    def __repr__(self) -> str:
        shown = list(self.effects.items())[:20]
        width = max((len(name) for name, _ in shown), default=0)
        lines = [
            f"{name:{width}}  {format_compact(effect.importance):>10}  {effect}"
            for name, effect in shown
        ]
        more = [f"and {len(self.effects) - 20:,} more"] if len(self.effects) > 20 else []
        return "\n".join([f"{'':{width}}  {'importance':>10}", *lines, *more])


def average_explanations(explanations: list[Explanation], most: int | None) -> Explanation:
    """Return the explanation of the mean of several models' scores."""
    count, effects = len(explanations), {}
    for name in dict.fromkeys(name for explanation in explanations for name in explanation.effects):
        column_effects = [
            explanation.effects[name] for explanation in explanations if name in explanation.effects
        ]
        first = max(column_effects, key=lambda effect: effect.importance)
        same_label = [effect for effect in column_effects if effect.label == first.label]
        weight = len(column_effects) / len(same_label) / count
        levels = dict.fromkeys(level for effect in same_label for level in effect.levels)
        effects[name] = replace(
            first,
            importance=sum(effect.importance for effect in column_effects) / count,
            slope=first.slope and weight * sum(effect.slope or 0 for effect in same_label),
            presence=weight * sum(effect.presence for effect in same_label),
            levels={key: weight * sum(e.levels.get(key, 0) for e in same_label) for key in levels},
        )
    intercepts = [
        explanation.intercept for explanation in explanations if explanation.intercept is not None
    ]
    return Explanation(
        dict(sorted(effects.items(), key=lambda item: -item[1].importance)[:most]),
        sum(intercepts) / count if len(intercepts) == count else None,
    )


class Contributions(dict[str, float]):
    """One row's frozen score, split among its columns and ``"(baseline)"``, largest first."""

    def __init__(self, parts: dict[str, float], score: float, label: Any) -> None:
        super().__init__(sorted(parts.items(), key=lambda item: -abs(item[1])))
        self.score, self.label = score, label
