"""Train the nucleus finder's network, and write its weights.

    python training/train_finder.py DATA/nuclei-training WORK -o src/rotrbm/objects/nuclei/weights.safetensors

A run is seeded, keeps its checkpoints in WORK, and goes on from them when it is started again. The first
stage never sees ``tnbc/``. So a run with ``--without-tnbc``, which measures how the network does on H&E from
a source that it does not know, shares that stage with the one that makes the package's weights.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from crops import SIDE, Crop, Crops
from fields import SHARES, read_fields
from safetensors.numpy import save_file
from torch.nn import functional

from rotrbm._atomic import atomic_path
from rotrbm.convnet.trainable import TrainableLayers
from rotrbm.objects.nuclei.unet import unet

_BATCH = 16
_ROUND = 200  # steps between checkpoints
_RATE = 1.5e-3
_WARM_UP = 100
_TERMS = torch.tensor([1.0, 3.0, 0.4])  # the weights of the three maps in the loss


class Trainer:
    def __init__(self, seed: int) -> None:
        torch.manual_seed(seed)
        self.seed = seed
        self.step = 0
        self.layers = TrainableLayers()
        unet(torch.zeros(1, 4, SIDE, SIDE), self.layers)
        self.layers.convolutions["head"].weight.data *= 0.01
        # Muon, which reached a given loss sooner than AdamW, wants each layer's filters as a matrix.
        convolutions = list(self.layers.convolutions.values())
        self._matrices = {layer.weight: layer.weight.detach().flatten(1) for layer in convolutions}
        self._optimisers = [
            torch.optim.Muon(self._matrices.values(), weight_decay=0.03, adjust_lr_fn="match_rms_adamw"),
            torch.optim.AdamW([layer.bias for layer in convolutions], weight_decay=0),
        ]

    def run(self, crops: Crops, checkpoint: Path, last: int, decay: int = 1) -> None:
        """Train until the step ``last``. The rate falls to 0 over the last ``decay`` steps."""
        if checkpoint.exists():
            self._load(checkpoint)
        while self.step < last:
            losses = []
            for batch in _round(crops, np.random.default_rng([self.seed, self.step])):
                share = min(1, (self.step + 1) / _WARM_UP, max(last - self.step, 0) / decay)
                losses.append(self._learn(batch, share * _RATE))
            self._save(checkpoint)
            print(f"{checkpoint.stem}, step {self.step}: {np.mean(losses, axis=0).round(4)}", flush=True)

    def _learn(self, batch: Crop, rate: float) -> np.ndarray:
        planes, targets, weights = map(torch.from_numpy, batch)
        with torch.autocast("cpu", torch.bfloat16):
            maps = unet(planes.contiguous(memory_format=torch.channels_last), self.layers).float()
        outlining = functional.binary_cross_entropy_with_logits(maps[:, :2], targets[:, :2], reduction="none")
        sizing = (maps[:, 2:] - targets[:, 2:]).abs()
        losses = (torch.cat([outlining, sizing], dim=1) * weights).mean(dim=(0, 2, 3))

        self.layers.zero_grad()
        (losses @ _TERMS).backward()
        torch.nn.utils.clip_grad_norm_(self.layers.parameters(), 1.0)
        for weight, matrix in self._matrices.items():
            matrix.grad = weight.grad.flatten(1)
        for optimiser in self._optimisers:
            optimiser.param_groups[0]["lr"] = rate
            optimiser.step()
        self.step += 1
        return losses.detach().numpy()

    def _save(self, checkpoint: Path) -> None:
        states = [part.state_dict() for part in (self.layers, *self._optimisers)]
        with atomic_path(checkpoint) as temporary:
            torch.save([self.step, states], temporary)

    def _load(self, checkpoint: Path) -> None:
        self.step, states = torch.load(checkpoint, weights_only=True)
        for part, state in zip((self.layers, *self._optimisers), states, strict=True):
            part.load_state_dict(state)


def _round(crops: Crops, rng: np.random.Generator) -> Iterator[Crop]:
    """Each crop serves twice, since its mirror image is new to the network and costs nothing to make."""
    made = crops.batch(rng, _ROUND // 2 * _BATCH)
    for direction in (1, -1):
        for rows in rng.permutation(len(made.planes)).reshape(-1, _BATCH):
            yield Crop(*(part[rows][..., ::direction].copy() for part in made))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--first-steps", type=int, default=3600)
    parser.add_argument("--second-steps", type=int, default=12000)
    parser.add_argument("--without-tnbc", action="store_true")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()

    def crops(with_tnbc: bool) -> Crops:
        folders = [folder for folder in SHARES if with_tnbc or folder != "tnbc"]
        return Crops([field for folder in folders for field in read_fields(arguments.data, folder, False)])

    trainer = Trainer(arguments.seed)
    trainer.run(crops(False), arguments.work / "first.pt", arguments.first_steps)
    second = arguments.work / ("without-tnbc.pt" if arguments.without_tnbc else "second.pt")
    last = trainer.step + arguments.second_steps
    trainer.run(crops(not arguments.without_tnbc), second, last, decay=max(arguments.second_steps, 1))
    with atomic_path(arguments.output) as temporary:
        save_file(trainer.layers.weights(), temporary)


if __name__ == "__main__":
    main()
