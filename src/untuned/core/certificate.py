"""A run's regret, with its proved bound."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Certificate:
    """The regret of a run, beside the bound that the theory gives for that very sequence.

    Attributes
    ----------
    regret : float
        Linearised regret, which is at least the regret under any convex losses.
    bound : float or None
        None where no bound is proved.
    rounds : int
        How many rounds the two figures cover.
    covers : str
        Against what, and in which loss, the regret is measured.
    """

    regret: float
    bound: float | None
    rounds: int
    covers: str = "linearised regret against the given comparator"

    @property
    def holds(self) -> bool:
        """False only if the regret exceeds a proved bound by more than rounding.

        So it is true where there is no bound: test `bound` as well if one is expected.
        """
        return self.bound is None or self.regret <= self.bound + 1e-9 * abs(self.bound)

    def __str__(self) -> str:
        bound = "no bound is proved" if self.bound is None else f"proved bound {self.bound:.4g}"
        return f"regret {self.regret:.4g}, {bound} ({self.covers}; {self.rounds:,} rounds)"
