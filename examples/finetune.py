"""Train a small network on 1,000 labels of regenerated mnist-rot, with and without the invariant layer.

Each network is one hidden layer of 200 units, a sigmoid, dropout and a linear classifier. The hidden layer
starts at random, or from an RBM fitted to the 10,000 training images without their labels. The learning
rate and the epoch are chosen on the validation split, for every network alike.

    python examples/finetune.py
"""

import copy
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

import rotrbm
from rotrbm.datasets import Split, load_mnist_rot
from rotrbm.nn import RotationInvariantLinear

N_LABELS, N_TEST, N_HIDDEN, N_ROTATIONS, N_EPOCHS = 1_000, 10_000, 200, 8, 80
LEARNING_RATES, SEEDS = (0.003, 0.01, 0.03, 0.1), (0, 1, 2)

Labelled = tuple[Tensor, Tensor]


class RandomTurn(nn.Module):
    """Data augmentation: in training, each image is turned by a fresh random angle."""

    def forward(self, images: Tensor) -> Tensor:
        if not self.training:
            return images
        angles = 2 * torch.pi * torch.rand(len(images))
        cos, sin, zero = angles.cos(), angles.sin(), torch.zeros(len(images))
        matrices = torch.stack([cos, -sin, zero, sin, cos, zero], 1).reshape(-1, 2, 3)
        grid = nn.functional.affine_grid(matrices, list(images.shape), align_corners=False)
        return nn.functional.grid_sample(images, grid, align_corners=False)


def as_tensors(split: Split) -> Labelled:
    return torch.tensor(split.images)[:, None], torch.tensor(split.labels).long()


@torch.no_grad()
def accuracy(network: nn.Module, data: Labelled) -> float:
    network.eval()
    guesses = torch.cat([network(batch).argmax(1) for batch in data[0].split(100)])
    return 100 * float((guesses == data[1]).float().mean())


def train(
    first_layer: Callable[[], nn.Module], rate: float, seed: int, labelled: Labelled, validation: Labelled
) -> tuple[float, nn.Module]:
    """The network at its best tenth epoch, after its validation accuracy there."""
    torch.manual_seed(seed)
    network = nn.Sequential(first_layer(), nn.Sigmoid(), nn.Dropout(0.2), nn.Linear(N_HIDDEN, 10))
    optimiser, (images, labels) = torch.optim.Adam(network.parameters(), rate), labelled
    snapshots = []
    for epoch in range(1, N_EPOCHS + 1):
        network.train()
        for rows in torch.randperm(len(images)).split(100):
            optimiser.zero_grad()
            nn.functional.cross_entropy(network(images[rows]), labels[rows]).backward()
            optimiser.step()
        if epoch % 10 == 0:
            snapshots.append((accuracy(network, validation), copy.deepcopy(network)))
    return max(snapshots, key=lambda snapshot: snapshot[0])


def main() -> None:
    data = load_mnist_rot()
    labelled, validation, test = map(as_tensors, (data.train[:N_LABELS], data.validation, data.test[:N_TEST]))
    plain = rotrbm.RBM(N_HIDDEN, n_iter=20, random_state=0).fit(data.train.images)
    invariant = rotrbm.RotationInvariantRBM(N_HIDDEN, n_rotations=N_ROTATIONS, n_iter=20, random_state=0)
    invariant.fit(data.train.images)

    def linear(rbm: rotrbm.RBM | None = None) -> nn.Module:
        layer = nn.Linear(28 * 28, N_HIDDEN)
        if rbm is not None:
            layer.load_state_dict(
                {"weight": torch.tensor(rbm.components_), "bias": torch.tensor(rbm.intercept_hidden_)}
            )
        return nn.Sequential(nn.Flatten(), layer)

    first_layers = {
        "Linear, random start": linear,
        "Linear, from an RBM": lambda: linear(plain),
        "Linear with augmentation, random start": lambda: nn.Sequential(RandomTurn(), linear()),
        "Linear with augmentation, from an RBM": lambda: nn.Sequential(RandomTurn(), linear(plain)),
        "Invariant, random start": lambda: RotationInvariantLinear(1, 28, N_HIDDEN, n_rotations=N_ROTATIONS),
        "Invariant, from an RBM": lambda: RotationInvariantLinear.from_model(invariant, orientation="max"),
    }
    for name, first_layer in first_layers.items():
        trials = {rate: train(first_layer, rate, SEEDS[0], labelled, validation) for rate in LEARNING_RATES}
        rate = max(trials, key=lambda rate: trials[rate][0])
        runs = [trials[rate], *(train(first_layer, rate, seed, labelled, validation) for seed in SEEDS[1:])]
        scores = [accuracy(network, test) for _, network in runs]
        print(f"{name:40} rate {rate:<6} {np.mean(scores):.1f} ± {np.std(scores, ddof=1):.1f}%", flush=True)


if __name__ == "__main__":
    main()
