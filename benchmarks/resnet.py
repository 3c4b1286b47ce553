"""ImageNet's ResNet-18, fine-tuned on a set's training labels: the strongest peer in accuracy.

    python benchmarks/resnet.py [--epochs N] [SET ...]

A set takes 6 to 8 minutes on two cores. Each epoch and each result is kept in .benchmarks/, so a run resumes.
"""

import argparse
import math
from functools import partial

import numpy as np
import torch
from common import CACHE, FOLDERS, load, print_table, remembered
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import nn

from rotrbm._atomic import atomic_path

SIDE = 96
BATCH = 32
EPOCHS = 15


class Block(nn.Module):
    """The attributes have timm's names, so that its weights load."""

    def __init__(self, inputs, outputs):
        super().__init__()
        stride = outputs // inputs
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)
        shortcut = [nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs)]
        self.downsample = nn.Sequential(*shortcut) if stride > 1 else nn.Identity()

    def forward(self, x):
        residual = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_()))
        return (residual + self.downsample(x)).relu_()


def resnet18():
    """With the weights of timm/resnet18.a1_in1k. Its last layer is ``fc``."""
    model = nn.Sequential()
    model.add_module("conv1", nn.Conv2d(3, 64, 7, 2, 3, bias=False))
    model.add_module("bn1", nn.BatchNorm2d(64))
    model.add_module("relu", nn.ReLU(inplace=True))
    model.add_module("maxpool", nn.MaxPool2d(3, 2, 1))
    for number, (inputs, outputs) in enumerate([(64, 64), (64, 128), (128, 256), (256, 512)], 1):
        model.add_module(f"layer{number}", nn.Sequential(Block(inputs, outputs), Block(outputs, outputs)))
    model.add_module("pool", nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten()))
    model.add_module("fc", nn.Linear(512, 1_000))
    model.load_state_dict(load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")))
    return model.to(memory_format=torch.channels_last)


def as_input(images):
    """(n, side, side[, channels]) in [0, 1], resized and with ImageNet's normalisation."""
    planes = torch.tensor(images).reshape(*images.shape[:3], -1).movedim(3, 1)
    if planes.shape[2] != SIDE:
        planes = nn.functional.interpolate(planes, (SIDE, SIDE), mode="bilinear", antialias=True)
    mean = torch.tensor([0.485, 0.456, 0.406])[:, None, None]
    deviation = torch.tensor([0.229, 0.224, 0.225])[:, None, None]
    return ((planes - mean) / deviation).contiguous(memory_format=torch.channels_last)


def one_pass(model, images, dtype):
    with torch.inference_mode():
        for start in range(0, len(images), BATCH):
            model(as_input(images[start : start + BATCH]).to(dtype))


def fine_tuned_accuracy(name, epochs):
    """AdamW in one cycle up to 0.002, with random quarter turns and flips. Tests average four turns."""
    train, _, test = load(name)
    classes, codes = np.unique(train.labels, return_inverse=True)
    torch.manual_seed(0)
    model = resnet18()
    model.fc = nn.Linear(512, len(classes))
    optimiser = torch.optim.AdamW(model.parameters())
    steps = math.ceil(len(train) / BATCH)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.002, epochs=epochs, steps_per_epoch=steps)
    parts = {"model": model, "optimiser": optimiser, "schedule": schedule}
    checkpoint = CACHE / f"resnet-{name}-{epochs}.pt"
    if checkpoint.exists():
        for key, state in torch.load(checkpoint).items():
            parts[key].load_state_dict(state)

    for epoch in range(schedule.last_epoch // steps, epochs):
        rng = np.random.default_rng(epoch)
        for rows in np.array_split(rng.permutation(len(train)), steps):
            views = np.stack([np.rot90(image, rng.integers(4)) for image in train.images[rows]])
            flipped = rng.random(len(rows)) < 0.5
            views[flipped] = views[flipped, :, ::-1]
            optimiser.zero_grad()
            nn.functional.cross_entropy(model(as_input(views)), torch.tensor(codes[rows])).backward()
            optimiser.step()
            schedule.step()
        with atomic_path(checkpoint) as temporary:
            torch.save({key: part.state_dict() for key, part in parts.items()}, temporary)

    model.eval()
    with torch.inference_mode():
        batches = as_input(test.images).split(BATCH)
        votes = [sum(model(batch.rot90(k, (2, 3))).softmax(1) for k in range(4)) for batch in batches]
    checkpoint.unlink()
    return 100 * float(np.mean(classes[torch.cat(votes).argmax(1).numpy()] == test.labels))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sets", nargs="*", default=FOLDERS)
    parser.add_argument("--epochs", type=int, default=EPOCHS)
    options = parser.parse_args()
    scores = [
        remembered(f"resnet-{name}-{options.epochs}", partial(fine_tuned_accuracy, name, options.epochs))
        for name in options.sets
    ]
    print_table(["", *options.sets], [["ResNet-18, fine-tuned", *(f"{score:.1f}" for score in scores)]])


if __name__ == "__main__":
    main()
