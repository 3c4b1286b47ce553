"""TI-POOLING (Laptev et al. 2016), the supervised deep baseline of the journal paper."""

from typing import TYPE_CHECKING, Any

import numpy as np

from .._errors import require
from ..datasets import Split

if TYPE_CHECKING:
    from torch import Tensor

_BATCH = 64


def build_network(n_classes: int, n_rotations: int = 4) -> Any:
    """Three shared convolution blocks and a dense layer, the maximum over quarter turns, a classifier."""
    torch = require("torch", "torch", "TI-POOLING")
    nn = torch.nn

    class TIPooling(nn.Module):  # type: ignore[name-defined]
        def __init__(self) -> None:
            super().__init__()
            layers = []
            for before, after in ((1, 40), (40, 80), (80, 160)):
                # Pooling commutes with the ReLU, and is cheaper first.
                layers += [nn.Conv2d(before, after, 3, padding=1), nn.MaxPool2d(2), nn.ReLU()]
            self.branch = nn.Sequential(*layers, nn.Flatten(), nn.Linear(160 * 4 * 4, 500), nn.ReLU())
            self.head = nn.Sequential(nn.Dropout(0.5), nn.Linear(500, n_classes))

        def forward(self, images: "Tensor") -> "Tensor":
            padded = nn.functional.pad(images[:, None], (2, 2, 2, 2))
            views = torch.cat([torch.rot90(padded, k, (2, 3)) for k in range(0, 4, 4 // n_rotations)])
            return self.head(self.branch(views).unflatten(0, (n_rotations, -1)).amax(dim=0))

    return TIPooling().to(memory_format=torch.channels_last)


def tipooling_accuracy(train: Split, test: Split, *, epochs: int, seed: int, device: Any = None) -> float:
    """Train on 28 × 28 images with Adam on a one-cycle schedule; return the test accuracy in percent."""
    torch = require("torch", "torch", "TI-POOLING")
    torch.manual_seed(seed)
    classes, targets = np.unique(train.labels, return_inverse=True)
    images, labels = torch.tensor(train.images, device=device), torch.tensor(targets, device=device)
    network = build_network(len(classes)).to(device)
    optimiser = torch.optim.Adam(network.parameters())
    steps = epochs * -(-len(images) // _BATCH)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, max_lr=3e-3, total_steps=steps)
    for _ in range(epochs):
        for rows in torch.randperm(len(images)).split(_BATCH):
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(network(images[rows]), labels[rows]).backward()
            optimiser.step()
            schedule.step()
    network.eval()
    with torch.no_grad():
        batches = torch.tensor(test.images, device=device).split(_BATCH)
        predicted = torch.cat([network(x).argmax(dim=1) for x in batches]).cpu()
    return 100 * float(np.mean(classes[predicted.numpy()] == test.labels))
