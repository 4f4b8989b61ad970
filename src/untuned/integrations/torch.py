"""A PyTorch optimiser whose step size is found by coin betting."""

import math
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, Self

from untuned.core.extras import require_extra
from untuned.learners.betting.kt_rule import compute_bet

with require_extra("torch"):
    import torch
    from torch import Tensor
    from torch.optim import AdamW, Optimizer

__all__ = ["Untuned"]

INITIAL_WEALTH = 1e-6  # the initial step size
BATCH_ENTRY_COUNT = 1 << 22  # a batch ends once it has this many, to bound temporary memory


class _BettorState(NamedTuple):
    """The state of the step size rule. Checkpoints store these field names as keys."""

    wealth: float = INITIAL_WEALTH
    highest_wealth: float = INITIAL_WEALTH
    coin_sum: float = 0.0
    exposure: float = 0.0
    highest_lr: float = 0.0
    remembered: float = 1.0  # the fraction of the initial parameters left by weight decay

    def apply_coin(self, coin: float) -> Self:
        # A negative bet would turn a run of steps that are too long into longer ones.
        wealth = self.wealth + coin * max(self.coin_sum, 0) * compute_bet(
            self.wealth, self.exposure, 1
        )
        return self._replace(
            wealth=wealth,
            highest_wealth=max(self.highest_wealth, wealth),
            coin_sum=self.coin_sum + coin,
            exposure=self.exposure + abs(coin),
        )


class _GradientStatistics(NamedTuple):
    """Sums over all entries, of gradients ``g`` and of ``d``, initial minus current parameters."""

    inner_product: float  # of g * d
    absolute_product: float  # of |g * d|
    distance: float  # of |d|
    squares: float  # of g^2, which overflows no later than the base optimiser's moments

    def compute_coin(self) -> float:
        if self.absolute_product:
            return max(-1.0, min(1.0, self.inner_product / self.absolute_product))
        # If every step so far rounded to zero, the steps are too short, although d is 0.
        return 1.0 if self.squares and not self.distance else 0.0


class Untuned(Optimizer):  # type: ignore[misc]
    """AdamW, or another optimiser, with a learning rate that is found as training goes.

    Update: the coin ``c = sum(g * d) / sum(|g * d|)``, with ``d`` the initial minus the current
    parameters, is positive while moving further in the same direction would lower the loss. A
    Krichevsky-Trofimov bettor bets on it, from a wealth of 1e-6. Its maximum wealth so far is the
    `step_size`. The base optimiser then steps at the rate ``step_size * lr / L``, where ``L`` is
    the maximum ``lr`` that any group has had. So only ratios of ``lr`` matter: between groups, and
    as a schedule decays. The growth of the wealth replaces a warm-up. The coin is scaled by
    ``lr / L``, and by the fraction of the initial parameters that weight decay has left.

    Guarantee: none. The rule is this project's own, and was chosen by experiment.

    Cost: one copy of the parameters, and four numbers moved to the host each step.

    Parameters
    ----------
    params : iterable of tensors, of named tensors, or of dicts
        Parameters or parameter groups, as for any optimiser.
    base : callable
        An optimiser's class, called as ``base(params, lr=lr, **options)``. It gives the direction.
    lr : float
        The relative rate of groups that give none. With one group its value makes no difference.
    **options
        For `base`, such as ``weight_decay`` or ``betas``. Its own defaults apply.

    Examples
    --------
    >>> point = torch.zeros(2, requires_grad=True)
    >>> optimiser = Untuned([point], weight_decay=0.0)
    >>> for _ in range(500):
    ...     optimiser.zero_grad()
    ...     (point - torch.tensor([300.0, -200.0])).square().sum().backward()
    ...     optimiser.step()
    >>> point.detach().round()
    tensor([ 300., -200.])
    """

    def __init__(
        self,
        params: Iterable[Any],
        base: Callable[..., Optimizer] = AdamW,
        *,
        lr: float = 1.0,
        **options: Any,
    ) -> None:
        if isinstance(params, Optimizer) or not callable(base):
            instance = params if isinstance(params, Optimizer) else base
            raise TypeError(
                "Untuned takes parameters and an optimiser's class, and builds the optimiser "
                f"itself; got an instance of {type(instance).__name__}. Write, for example, "
                "Untuned(model.parameters(), torch.optim.SGD, momentum=0.9)."
            )
        self.base = base(params, lr=lr, **options)
        super().__init__(self.base.param_groups, self.base.defaults)
        # All state is in these two, shared with the base, so any checkpoint of them is complete.
        self.param_groups, self.state = self.base.param_groups, self.base.state
        self.param_groups[0]["bettor"] = _BettorState()._asdict()

    @property
    def step_size(self) -> float:
        """The learning rate found so far, before any decay by a schedule."""
        return float(self.param_groups[0]["bettor"]["highest_wealth"])

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Take one step, and return the loss from `closure`, which is called once if given.

        If a gradient is not finite, or its square is not, this warns and changes nothing.
        """
        with torch.enable_grad():
            loss = closure() if closure else None
        with torch.no_grad():
            self._step()
        return loss

    def _step(self) -> None:
        lrs = [_get_relative_rate(group) for group in self.param_groups]
        active = [_list_active_parameters(group) for group in self.param_groups]
        if not any(active):
            return
        statistics = self._compute_statistics(active)
        if not all(map(math.isfinite, statistics)):
            warnings.warn(
                "Untuned skipped a step, because a gradient or a parameter is NaN, infinite or "
                "too large to square. Check the data and the loss.",
                RuntimeWarning,
                stacklevel=2,
            )
            return
        bettor, rates = self._update_bettor(statistics.compute_coin(), lrs, active)
        starts = {
            p: p.clone()
            for parameters in active
            for p in parameters
            if "start" not in self.state[p]
        }
        self._step_base(rates)
        for parameter, start in starts.items():  # last, as a base initialises only empty states
            self.state[parameter]["start"] = start
        self.param_groups[0]["bettor"] = bettor._asdict()

    def _update_bettor(
        self, coin: float, lrs: list[float], active: list[list[Tensor]]
    ) -> tuple[_BettorState, list[float]]:
        """Return the bettor's state after `coin`, and each group's learning rate for the step."""
        bettor = _BettorState(**self.param_groups[0]["bettor"])
        highest_lr = max(bettor.highest_lr, *lrs)
        fractions = [lr / highest_lr if lr else 0.0 for lr in lrs]
        active_groups = [i for i, parameters in enumerate(active) if parameters]
        # A decaying schedule and weight decay both limit the displacement on purpose. The coin is
        # scaled by them, or the bettor would raise the step size without bound to cancel them.
        bettor = bettor.apply_coin(
            coin * max(fractions[i] for i in active_groups) * bettor.remembered
        )
        rates = [bettor.highest_wealth * fraction for fraction in fractions]
        decay = max(rates[i] * self.param_groups[i].get("weight_decay", 0.0) for i in active_groups)
        retained_fraction = bettor.remembered * max(0.0, 1 - decay)
        return bettor._replace(highest_lr=highest_lr, remembered=retained_fraction), rates

    def _step_base(self, rates: list[float]) -> None:
        """Step the base at `rates`, then restore each group's ``lr`` for the schedulers."""
        original_lrs = [group["lr"] for group in self.param_groups]
        try:
            for group, rate in zip(self.param_groups, rates, strict=True):
                group["lr"] = rate
            self.base.step()
        finally:
            for group, lr in zip(self.param_groups, original_lrs, strict=True):
                group["lr"] = lr

    def _compute_statistics(self, active: list[list[Tensor]]) -> _GradientStatistics:
        compatible_parameters = defaultdict(list)
        for group, parameters in zip(self.param_groups, active, strict=True):
            for parameter in parameters:
                compatible_parameters[
                    group.get("maximize"), parameter.device, parameter.dtype
                ].append(parameter)
        sums = [
            _compute_batch_statistics(
                batch, [self.state.get(p, {}).get("start", p) for p in batch], maximize
            )
            for (maximize, *_), parameters in compatible_parameters.items()
            for batch in _iterate_batches(parameters)
        ]
        total = torch.stack([batch_sum.to(sums[0].device) for batch_sum in sums]).sum(0)
        return _GradientStatistics(*total.tolist())

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "base": self.base}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Adopt loaded or copied groups and states, and share them with the base again."""
        if "bettor" not in state["param_groups"][0]:
            raise ValueError(
                "This state_dict holds no step size, so Untuned did not save it. To resume from "
                "another optimiser's checkpoint, load the model alone and start a new Untuned."
            )
        super().__setstate__(state)
        self.base.__setstate__({"state": self.state, "param_groups": self.param_groups})


def _get_relative_rate(group: dict[str, Any]) -> float:
    if not 0 <= (lr := float(group["lr"])) < math.inf:
        raise ValueError(
            "A group's lr is its fraction of the step size, so it must be finite and at least 0; "
            f"got {lr}. Check the parameter groups and the scheduler."
        )
    return lr


def _list_active_parameters(group: dict[str, Any]) -> list[Tensor]:
    parameters = [parameter for parameter in group["params"] if parameter.grad is not None]
    for parameter in parameters:
        if parameter.grad.layout != torch.strided:
            raise RuntimeError(
                f"Untuned needs dense gradients; the parameter of shape {tuple(parameter.shape)} "
                "has a sparse one. Build its layer with sparse=False, or give that parameter to "
                "another optimiser, such as torch.optim.SparseAdam."
            )
    return parameters


def _iterate_batches(parameters: list[Tensor]) -> Iterator[list[Tensor]]:
    first, entry_count = 0, 0
    for last, parameter in enumerate(parameters, start=1):
        entry_count += parameter.numel()
        if entry_count >= BATCH_ENTRY_COUNT or last == len(parameters):
            yield parameters[first:last]
            first, entry_count = last, 0


def _concatenate(tensors: Iterable[Tensor]) -> Tensor:
    """Copy tensors into one real vector, of at least single precision."""
    vector = torch.cat([tensor.reshape(-1) for tensor in tensors])
    if vector.is_complex():
        vector = torch.view_as_real(vector).reshape(-1)
    return vector.to(torch.promote_types(vector.dtype, torch.float32))


def _compute_batch_statistics(
    parameters: list[Tensor], starts: list[Tensor], maximize: bool | None
) -> Tensor:
    """Return these parameters' terms of `_GradientStatistics`, on their device."""
    operands = (parameters, starts) if maximize else (starts, parameters)
    displacement = _concatenate(torch.foreach.sub(*operands))
    gradient = _concatenate(parameter.grad for parameter in parameters)
    squares, products = gradient.dot(gradient), gradient.mul_(displacement)
    return torch.stack([products.sum(), products.abs_().sum(), displacement.abs_().sum(), squares])
