import copy
import io
import math
import pickle

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from torch import nn  # noqa: E402
from torch.optim import lr_scheduler  # noqa: E402

from untuned.integrations import torch as integration  # noqa: E402
from untuned.integrations.torch import Untuned  # noqa: E402

X = torch.randn(64, 4, generator=torch.Generator().manual_seed(0))
Y = (X[:, :1] * X[:, 1:2]).tanh() + X[:, 2:3]


def create_network():
    torch.manual_seed(1)
    return nn.Sequential(nn.Linear(4, 16), nn.Tanh(), nn.Linear(16, 1))


def compute_loss(model, rows=slice(None)):
    dtype = next(model.parameters()).dtype
    return (model(X[rows].to(dtype)) - Y[rows]).square().mean()


def train_model(model, optimiser, steps, scheduler=None):
    for _ in range(steps):
        optimiser.zero_grad()
        compute_loss(model).backward()
        optimiser.step()
        if scheduler:
            scheduler.step()
    return compute_loss(model).item()


def create_trained_model(steps=30, **options):
    model = create_network()
    optimiser = Untuned(model.parameters(), **options)
    train_model(model, optimiser, steps)
    return model, optimiser


def take_snapshot(model, optimiser):
    saved = copy.deepcopy(optimiser.state_dict())
    return copy.deepcopy(model.state_dict()), saved["state"], saved["param_groups"]


def assert_identical(first, second):
    torch.testing.assert_close(first[:2], second[:2], rtol=0, atol=0)
    assert first[2] == second[2]


def assert_same_weights(first, second, tolerance=0.0):
    torch.testing.assert_close(
        first.state_dict(), second.state_dict(), rtol=tolerance, atol=tolerance
    )


def run_reference_rule(start, compute_gradient, lrs, decay):
    """Run the documented rule over AdamW. Row t of `lrs` gives each entry's lr in step t."""
    x, mean, square = start.copy(), 0.0, 0.0
    wealth, coins, retained_fraction = [1e-6], [], 1.0
    for t, lr in enumerate(lrs, start=1):
        g, fraction = compute_gradient(x), lr / lrs[:t].max()
        products = g * (start - x)
        coin = products.sum() / np.abs(products).sum() if t > 1 else 1.0
        coin *= fraction.max() * retained_fraction
        wealth.append(wealth[-1] * (1 + coin * max(sum(coins), 0) / (np.abs(coins).sum() + 1)))
        coins.append(coin)
        rate = max(wealth) * fraction
        retained_fraction *= 1 - rate.max() * decay
        mean, square = 0.9 * mean + 0.1 * g, 0.999 * square + 0.001 * g**2
        direction = mean / (1 - 0.9**t) / (np.sqrt(square / (1 - 0.999**t)) + 1e-8)
        x = x - rate * (decay * x + direction)
    return x, max(wealth)


@pytest.mark.parametrize("batch_entry_count", [1, 4, integration.BATCH_ENTRY_COUNT])
def test_groups_schedule_and_decay_match_the_reference(batch_entry_count, monkeypatch):
    monkeypatch.setattr(integration, "BATCH_ENTRY_COUNT", batch_entry_count)
    random = np.random.default_rng(0)
    A, b, start = random.normal(size=(20, 7)), random.normal(size=20), random.normal(size=7)
    factors = np.minimum(np.arange(1, 82) / 10, np.linspace(1.1, 0.1, 81))
    parts = [torch.tensor(part, requires_grad=True) for part in np.split(start, [2, 5])]
    optimiser = Untuned([{"params": parts[:2]}, {"params": parts[2], "lr": 0.3}], weight_decay=0.1)
    scheduler = lr_scheduler.LambdaLR(optimiser, factors.item)
    for _ in range(80):
        optimiser.zero_grad()
        (torch.tensor(A) @ torch.cat(parts) - torch.tensor(b)).square().sum().backward()
        optimiser.step()
        scheduler.step()
    lrs = np.outer(factors[:80], [1] * 5 + [0.3] * 2)
    expected, step_size = run_reference_rule(start, lambda x: 2 * A.T @ (A @ x - b), lrs, decay=0.1)
    np.testing.assert_allclose(torch.cat(parts).detach(), expected, rtol=1e-7)
    assert optimiser.step_size == pytest.approx(step_size, rel=1e-7)


def test_negative_coins_never_raise_the_step_size():
    point = torch.zeros(1, requires_grad=True)
    optimiser = Untuned([point], torch.optim.SGD)
    for gradient in [1.0] + [-1e-3] * 40:
        point.grad = torch.tensor([gradient])
        optimiser.step()
    assert optimiser.step_size == 1e-6


@pytest.mark.parametrize("distance", [1e-3, 1.0, 1e4])
@pytest.mark.parametrize("dtype", [torch.float32, torch.complex64])
def test_converges_at_any_distance(distance, dtype):
    target = distance * torch.randn(5, dtype=dtype, generator=torch.Generator().manual_seed(0))
    point = torch.zeros_like(target, requires_grad=True)
    optimiser = Untuned([point], weight_decay=0.0)
    for _ in range(250):
        optimiser.zero_grad()
        (point - target).abs().square().sum().backward()
        optimiser.step()
    assert (point - target).norm() < 1e-3 * distance


@pytest.mark.parametrize("target", [3.0, 1e4])
def test_step_size_is_bounded_under_weight_decay(target):
    point = torch.zeros(1, requires_grad=True)
    optimiser = Untuned([point], weight_decay=0.01)
    for _ in range(400):
        point.grad = point.detach() - target
        optimiser.step()
    assert optimiser.step_size <= 1 / 0.01 + 1e-6
    assert point.item() == pytest.approx(min(target, 1 / 0.01), rel=0.05)


def test_step_size_grows_when_updates_round_to_zero():
    point = torch.full((3,), 8.0, dtype=torch.bfloat16, requires_grad=True)
    optimiser = Untuned([point], weight_decay=0.0)
    for _ in range(150):
        point.grad = point.detach() - 2
        optimiser.step()
    assert point.tolist() == pytest.approx([2, 2, 2], abs=0.1)


def test_zero_gradients_and_a_zero_lr_do_not_grow_the_step_size():
    stationary, frozen = torch.ones(2, requires_grad=True), torch.ones(2, requires_grad=True)
    optimiser = Untuned([{"params": [stationary]}, {"params": [frozen], "lr": 0}], weight_decay=0)
    for gradients in [(torch.zeros(2), None)] * 10 + [(None, torch.ones(2))] * 10:
        stationary.grad, frozen.grad = gradients
        optimiser.step()
    assert optimiser.step_size == 1e-6
    assert stationary.tolist() == frozen.tolist() == [1, 1]


BASES = [
    {},
    {"foreach": True, "amsgrad": True},
    {"fused": True},
    {"base": torch.optim.SGD, "momentum": 0.9},
    {"base": torch.optim.NAdam},
]


@pytest.mark.parametrize("options", BASES, ids=str)
def test_each_base_learns(options):
    model = create_network()
    optimiser = Untuned(model.parameters(), **options)
    scheduler = lr_scheduler.CosineAnnealingLR(optimiser, 150)
    assert train_model(model, optimiser, 150, scheduler) < 0.1 * compute_loss(create_network())


# Adagrad fills its state when it is built, not at the first step.
@pytest.mark.parametrize("options", [*BASES, {"base": torch.optim.Adagrad}], ids=str)
def test_resuming_is_bit_identical(options):
    def create_components():
        model = create_network()
        optimiser = Untuned(model.named_parameters(), **options)
        return model, optimiser, lr_scheduler.CosineAnnealingLR(optimiser, 150)

    model, optimiser, scheduler = first = create_components()
    train_model(model, optimiser, 12, scheduler)  # while the step size is still growing
    torch.save([component.state_dict() for component in first], file := io.BytesIO())
    train_model(model, optimiser, 38, scheduler)

    file.seek(0)
    second = create_components()
    for component, saved in zip(second, torch.load(file, weights_only=True), strict=True):
        component.load_state_dict(saved)
    train_model(*second[:2], 38, second[2])
    assert_identical(take_snapshot(model, optimiser), take_snapshot(*second[:2]))


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copy_resumes_identically(clone):
    original = create_trained_model(10)
    cloned = clone(original)
    train_model(*original, 20)
    train_model(*cloned, 20)
    assert_identical(take_snapshot(*original), take_snapshot(*cloned))


def test_state_dict_with_the_released_keys_loads():
    point = torch.zeros(1, requires_grad=True)
    optimiser = Untuned([point], torch.optim.SGD)
    saved = optimiser.state_dict()
    saved["state"] = {0: {"start": torch.ones(1)}}
    saved["param_groups"][0]["bettor"] = {
        "wealth": 0.25,
        "highest_wealth": 0.25,
        "coin_sum": 3.0,
        "exposure": 3.0,
        "highest_lr": 2.0,
        "remembered": 0.5,
    }
    optimiser.load_state_dict(saved)
    point.grad = torch.ones(1)
    optimiser.step()
    # The coin is 1 * (1 / 2) * 0.5, and the bet is 3 / 4 of the wealth.
    assert optimiser.step_size == 0.25 * (1 + 0.25 * 0.75)
    assert point.item() == -optimiser.step_size / 2


def test_another_optimisers_checkpoint_is_rejected():
    model, optimiser = create_trained_model()
    before = take_snapshot(model, optimiser)
    with pytest.raises(ValueError, match="holds no step size"):
        optimiser.load_state_dict(torch.optim.AdamW(model.parameters()).state_dict())
    assert_identical(take_snapshot(model, optimiser), before)


@pytest.mark.parametrize("invalid_value", [math.nan, math.inf, -math.inf, 1e30])
@pytest.mark.parametrize("steps", [0, 10])
def test_invalid_gradient_skips_the_step(invalid_value, steps):
    model, optimiser = create_trained_model(steps)
    before = take_snapshot(model, optimiser)
    compute_loss(model).backward()
    model[2].weight.grad[0, 3] = invalid_value
    with pytest.warns(RuntimeWarning, match="skipped a step"):
        optimiser.step()
    assert_identical(take_snapshot(model, optimiser), before)
    train_model(model, optimiser, 30 - steps)
    assert_identical(take_snapshot(model, optimiser), take_snapshot(*create_trained_model(30)))


def test_sparse_gradient_is_rejected_before_any_update():
    model = nn.Sequential(nn.Embedding(5, 2, sparse=True), nn.Linear(2, 1))
    optimiser = Untuned(model.parameters())
    before = take_snapshot(model, optimiser)
    model(torch.tensor([1, 3])).sum().backward()
    with pytest.raises(RuntimeError, match=r"shape \(5, 2\).*sparse=False"):
        optimiser.step()
    assert_identical(take_snapshot(model, optimiser), before)


@pytest.mark.parametrize("lr", [-1.0, math.nan, math.inf])
def test_invalid_lr_is_rejected(lr):
    optimiser = Untuned([{"params": create_network().parameters(), "lr": lr}])
    with pytest.raises(ValueError, match="finite and at least 0"):
        optimiser.step()


def test_optimiser_instance_is_rejected():
    instance = torch.optim.SGD(create_network().parameters())
    for arguments in [(instance,), (create_network().parameters(), instance)]:
        with pytest.raises(TypeError, match="an instance of SGD"):
            Untuned(*arguments)


def test_result_is_invariant_to_the_scale_of_lr():
    assert_same_weights(create_trained_model(lr=3e-4)[0], create_trained_model()[0])


def test_maximize_matches_minimising_the_negated_loss():
    model = create_network()
    optimiser = Untuned(model.parameters(), maximize=True)
    for _ in range(30):
        optimiser.zero_grad()
        (-compute_loss(model)).backward()
        optimiser.step()
    assert_same_weights(model, create_trained_model()[0])


@pytest.mark.parametrize(
    "schedule",
    [
        lambda optimiser: lr_scheduler.OneCycleLR(optimiser, max_lr=1e-3, total_steps=151),
        lambda optimiser: lr_scheduler.LambdaLR(optimiser, lambda t: min(t / 50, 1.5 - t / 100)),
        lambda optimiser: lr_scheduler.StepLR(optimiser, 60),
    ],
)
def test_schedulers_keep_their_own_lr(schedule):
    model = create_network()
    untuned_optimiser = Untuned(model.parameters())
    reference = torch.optim.AdamW(create_network().parameters(), lr=1.0)
    assert train_model(
        model, untuned_optimiser, 150, schedule(untuned_optimiser)
    ) < 0.1 * compute_loss(create_network())
    train_model(model, reference, 150, schedule(reference))
    assert untuned_optimiser.param_groups[0]["lr"] == reference.param_groups[0]["lr"]


def test_a_closure_runs_once_and_its_loss_is_returned():
    model, losses = create_network(), []
    optimiser = Untuned(model.parameters())

    def closure():
        optimiser.zero_grad()
        losses.append(compute_loss(model))
        losses[-1].backward()
        return losses[-1]

    with torch.no_grad():
        assert all(optimiser.step(closure) is losses[step] for step in range(30))
    assert_same_weights(model, create_trained_model()[0])


def test_accumulated_and_clipped_gradients_act_as_one_batch():
    models = create_network().double(), create_network().double()
    for model, microbatches in zip(models, [[slice(64)], [slice(32), slice(32, 64)]], strict=True):
        optimiser = Untuned(model.parameters())
        for _ in range(40):
            optimiser.zero_grad(set_to_none=False)
            for rows in microbatches:
                (compute_loss(model, rows) / len(microbatches)).backward()
            nn.utils.clip_grad_norm_(model.parameters(), 0.1)
            optimiser.step()
    assert_same_weights(*models, tolerance=1e-8)
    assert compute_loss(models[1]) < 0.5 * compute_loss(create_network())


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_mixed_precision_recovers_from_overflow(dtype):
    model = create_network()
    optimiser = Untuned(model.parameters())
    scaler = torch.amp.GradScaler("cpu", init_scale=2.0**24)
    for _ in range(150):
        optimiser.zero_grad()
        with torch.autocast("cpu", dtype=dtype):
            loss = compute_loss(model)
        scaler.scale(loss).backward()
        scaler.step(optimiser)
        scaler.update()
    assert (scaler.get_scale() < 2.0**24) == (dtype == torch.float16)
    assert compute_loss(model) < 0.1 * compute_loss(create_network())


def test_parameters_may_lack_gradients_or_be_added_later():
    model, unused = create_network(), torch.ones(3, requires_grad=True)
    optimiser = Untuned([unused, *model[2].parameters()])
    optimiser.step()
    frozen_loss = train_model(model, optimiser, 60)
    optimiser.load_state_dict(optimiser.state_dict())
    optimiser.add_param_group({"params": model[0].parameters(), "lr": 0.3})
    assert train_model(model, optimiser, 100) < 0.5 * frozen_loss
    assert unused.tolist() == [1, 1, 1]
    assert unused not in optimiser.state


def test_overhead_is_one_parameter_copy_and_one_host_transfer_per_step():
    image = torch.ones(2, 3, 2, 2).to(memory_format=torch.channels_last)
    tensors = [image, torch.ones(()), torch.ones(0), torch.ones(3).double(), torch.ones(3).half()]
    optimiser = Untuned([{"params": [tensor]} for tensor in tensors], torch.optim.SGD)
    gradients, transfers = [torch.ones_like(tensor) for tensor in tensors], []
    for tensor, gradient in zip(tensors, gradients, strict=True):
        tensor.grad = gradient.clone()

    class TransferRecorder(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            if function.__name__ in {"item", "tolist", "numpy", "cpu", "__float__", "__bool__"}:
                transfers.append(args[0].numel())
            return function(*args, **kwargs or {})

    with TransferRecorder():
        optimiser.step()
        optimiser.step()
    assert transfers == [4, 4]
    for tensor, gradient in zip(tensors, gradients, strict=True):
        assert [value.shape for value in optimiser.state[tensor].values()] == [tensor.shape]
        assert torch.equal(tensor.grad, gradient)
