"""Five small neural tasks on real data, and the training loop shared by all optimisers."""

import argparse
import copy
import functools
import inspect
import math
from collections.abc import Callable, Iterable
from pathlib import Path
from pydoc_data.topics import topics
from typing import NamedTuple

import numpy as np
import polars as pl
import torch
from sklearn.datasets import load_digits
from torch import Tensor, nn
from torch.nn import functional
from torch.optim import Optimizer

Examples = tuple[Tensor, Tensor]  # inputs and targets
OptimiserFactory = Callable[[Iterable[nn.Parameter]], Optimizer]

DATA_DIRECTORY = Path(__file__).parents[2] / "shared" / "data" / "streams"
WARM_UP_FRACTION = 0.05  # of the steps
VOCABULARY_SIZE, CONTEXT_LENGTH, MODEL_WIDTH = 128, 32, 64


class Task(NamedTuple):
    create_model: Callable[[], nn.Module]
    loss: Callable[[Tensor, Tensor], Tensor]
    training: Examples
    held_out: Examples
    steps: int
    batch_size: int


class Result(NamedTuple):
    losses: list[float]  # held out, at equal intervals
    rates: list[float]  # the learning rate of each step, schedule included


def compute_log_loss(scores: Tensor, labels: Tensor) -> Tensor:
    return functional.cross_entropy(scores.flatten(0, -2), labels.flatten())


def load_table(name: str) -> tuple[Tensor, Tensor, int]:
    """Return features, targets and how many rows to train on, which also set the scaling."""
    frame = pl.read_csv(DATA_DIRECTORY / f"{name}.csv.gz", infer_schema_length=None)
    training_count, features = len(frame) * 4 // 5, frame.drop("target")
    numbers = features.select(pl.exclude(pl.String)).to_numpy().astype(float)
    numbers = (numbers - np.nanmean(numbers[:training_count], 0)) / np.nanstd(
        numbers[:training_count], 0
    )
    indicators = features.select(pl.col(pl.String)).to_dummies().to_numpy()
    inputs = torch.tensor(np.hstack([np.nan_to_num(numbers), indicators]), dtype=torch.float32)
    return inputs, torch.tensor(frame["target"].to_numpy()), training_count


def create_logistic_task() -> Task:
    X, y, training_count = load_table("adult")
    create_model = functools.partial(nn.Linear, X.shape[1], 2)
    return Task(
        create_model,
        compute_log_loss,
        (X[:training_count], y[:training_count]),
        (X[training_count:], y[training_count:]),
        steps=1000,
        batch_size=128,
    )


def create_mlp_task() -> Task:
    X, prices, training_count = load_table("california_housing")
    prices = prices.float()[:, None]
    y = (prices - prices[:training_count].mean()) / prices[:training_count].std()

    def create_model() -> nn.Module:
        first, second = nn.Linear(X.shape[1], 128), nn.Linear(128, 128)
        return nn.Sequential(first, nn.ReLU(), second, nn.ReLU(), nn.Linear(128, 1))

    split = (X[:training_count], y[:training_count]), (X[training_count:], y[training_count:])
    return Task(create_model, functional.mse_loss, *split, steps=2000, batch_size=128)


def create_convolutional_task() -> Task:
    """Digits of 8 by 8 pixels, each at all nine offsets on a canvas of 10 by 10."""
    digits = load_digits()
    images = torch.tensor(digits.images / 16, dtype=torch.float32)[:, None]
    margins = [(left, 2 - left, top, 2 - top) for left in range(3) for top in range(3)]

    def augment_images(rows: Tensor) -> Examples:
        canvases = torch.cat([functional.pad(images[rows], margin) for margin in margins])
        return canvases, torch.tensor(digits.target)[rows].repeat(len(margins))

    def create_model() -> nn.Module:
        first = nn.Conv2d(1, 16, 3), nn.ReLU()
        second = nn.Conv2d(16, 32, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()
        return nn.Sequential(*first, *second, nn.Linear(288, 64), nn.ReLU(), nn.Linear(64, 10))

    order = torch.randperm(len(images), generator=torch.Generator().manual_seed(0))
    return Task(
        create_model,
        compute_log_loss,
        augment_images(order[:1200]),
        augment_images(order[1200:]),
        steps=400,
        batch_size=64,
    )


class Transformer(nn.Module):
    """Predicts each next character with two causal blocks."""

    def __init__(self) -> None:
        super().__init__()
        self.characters = nn.Embedding(VOCABULARY_SIZE, MODEL_WIDTH)
        self.positions = nn.Embedding(CONTEXT_LENGTH, MODEL_WIDTH)
        options = {"dropout": 0.0, "batch_first": True, "norm_first": True}
        blocks = (
            nn.TransformerEncoderLayer(MODEL_WIDTH, 4, 4 * MODEL_WIDTH, **options) for _ in range(2)
        )
        self.blocks = nn.ModuleList(blocks)
        self.head = nn.Sequential(
            nn.LayerNorm(MODEL_WIDTH), nn.Linear(MODEL_WIDTH, VOCABULARY_SIZE)
        )
        self.mask = nn.Transformer.generate_square_subsequent_mask(CONTEXT_LENGTH)

    def forward(self, text: Tensor) -> Tensor:
        states = self.characters(text) + self.positions.weight
        for block in self.blocks:
            states = block(states, self.mask, is_causal=True)
        return self.head(states)


def create_language_task(text: str, create_model: Callable[[], nn.Module], steps: int) -> Task:
    """Split `text` into pages and hold out every tenth, so that no window is in both sets."""
    codes = torch.tensor(list(" ".join(text.split()).encode("ascii", "replace")))
    pages = codes.unfold(0, 512, 512)
    is_held_out = torch.arange(len(pages)) % 10 == 0
    training = pages[~is_held_out].unfold(1, CONTEXT_LENGTH + 1, 1).flatten(0, 1)
    held_out = pages[is_held_out].unfold(1, CONTEXT_LENGTH + 1, CONTEXT_LENGTH).flatten(0, 1)
    split = [(windows[:, :-1], windows[:, 1:]) for windows in (training, held_out)]
    return Task(create_model, compute_log_loss, *split, steps=steps, batch_size=16)


def create_transformer_task() -> Task:
    """The language reference that ships with Python, without its duplicate paragraphs."""
    paragraphs = (part for name in sorted(topics) for part in topics[name].split("\n\n"))
    return create_language_task(" ".join(dict.fromkeys(paragraphs)), Transformer, steps=800)


def create_fine_tuning_task() -> Task:
    """The transformer, trained on prose with AdamW, is fine-tuned on a module of Python source."""
    prose = create_transformer_task()
    torch.manual_seed(100)
    trained = prose.create_model()
    train_model(
        prose._replace(create_model=lambda: trained),
        functools.partial(torch.optim.AdamW, lr=1e-2),
        100,
    )
    return create_language_task(
        inspect.getsource(argparse), lambda: copy.deepcopy(trained), steps=200
    )


TASKS = {
    "logistic": create_logistic_task,
    "MLP": create_mlp_task,
    "convolutional": create_convolutional_task,
    "transformer": create_transformer_task,
    "fine-tuning": create_fine_tuning_task,
}


def compute_cosine_factor(step: int, steps: int) -> float:
    return (1 + math.cos(math.pi * step / steps)) / 2


def compute_warm_cosine_factor(step: int, steps: int) -> float:
    return min(1.0, (step + 1) / (WARM_UP_FRACTION * steps)) * compute_cosine_factor(step, steps)


SCHEDULES = {
    "warm-cosine": compute_warm_cosine_factor,
    "cosine": compute_cosine_factor,
    "constant": lambda step, steps: 1.0,
}


def take_step(task: Task, model: nn.Module, optimiser: Optimizer) -> None:
    inputs, targets = task.training
    rows = torch.randint(len(inputs), (task.batch_size,))
    optimiser.zero_grad()
    task.loss(model(inputs[rows]), targets[rows]).backward()
    optimiser.step()


def train_model(
    task: Task,
    create_optimiser: OptimiserFactory,
    seed: int,
    schedule: Callable[[int, int], float] = compute_warm_cosine_factor,
    evaluation_count: int = 1,
) -> Result:
    """Train once. The seed fixes the initial weights and the batches, whatever the optimiser."""
    torch.manual_seed(seed)
    model, result = task.create_model(), Result([], [])
    optimiser = create_optimiser(model.parameters())
    scheduler = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda step: schedule(step, task.steps)
    )
    for step in range(1, task.steps + 1):
        take_step(task, model, optimiser)
        group = optimiser.param_groups[0]  # Prodigy keeps its step size there, as d
        result.rates.append(group["lr"] * getattr(optimiser, "step_size", group.get("d", 1.0)))
        scheduler.step()
        if step % (task.steps // evaluation_count) == 0:
            with torch.no_grad():
                result.losses.append(task.loss(model(task.held_out[0]), task.held_out[1]).item())
    return result
