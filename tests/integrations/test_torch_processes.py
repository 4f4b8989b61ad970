"""Distributed training tests. Run as a script, this file is one rank of two."""

import datetime
import os
import subprocess
import sys

import pytest
lazy import torch
lazy from torch import distributed, nn

lazy from untuned.integrations.torch import Untuned


def train_model(rank=None):
    """Return the weights and step size after training on this rank's half, or on all rows."""
    torch.manual_seed(0)
    X = torch.randn(32, 3).double()
    y = X.prod(1, keepdim=True)
    torch.manual_seed(rank or 0)  # the wrapper must overwrite rank 1's initial weights
    model = nn.Sequential(nn.Linear(3, 8), nn.Tanh(), nn.Linear(8, 1)).double()
    optimiser = Untuned(model.parameters())
    if rank is not None:
        model, X, y = nn.parallel.DistributedDataParallel(model), X[rank::2], y[rank::2]
    for _ in range(50):
        optimiser.zero_grad()
        (model(X) - y).square().mean().backward()
        optimiser.step()
    return [*nn.utils.parameters_to_vector(model.parameters()).tolist(), optimiser.step_size]


def test_two_ranks_agree_exactly_and_match_one_process(tmp_path):
    pytest.importorskip("torch")
    loopback = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    command = [sys.executable, __file__, (tmp_path / "store").as_uri()]
    ranks = [
        subprocess.Popen([*command, rank], stdout=subprocess.PIPE, env=os.environ | loopback)
        for rank in "01"
    ]
    try:
        first, second = (rank.communicate(timeout=180)[0].split() for rank in ranks)
    finally:
        for rank in ranks:
            rank.kill()
    assert first == second
    assert [*map(float, first)] == pytest.approx(train_model(), rel=1e-6)
    assert float(first[-1]) > 1e-3


if __name__ == "__main__":
    store, rank, timeout = sys.argv[1], int(sys.argv[2]), datetime.timedelta(seconds=120)
    distributed.init_process_group("gloo", store, timeout, world_size=2, rank=rank)
    print(*train_model(rank))
    distributed.destroy_process_group()
