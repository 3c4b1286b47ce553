"""ImageNet's ResNet-18: the encoder's peer in speed.py, and when fine-tuned the network's in network.py."""

import math

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import nn

from rotrbm.classifier.network import Sources
from rotrbm.classifier.network.augmenting import disturbed_views
from rotrbm.classifier.network.training import mixed_precision
from rotrbm.encoder.disturbing import zoom_factors

SIDE = 96
BATCH = 32
EPOCHS = 30
LEAST_STEPS = 600
STRENGTH = 0.5  # of the disturbances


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
    return normalised(resized(torch.tensor(images).reshape(*images.shape[:3], -1).movedim(3, 1)))


def resized(planes):
    if planes.shape[2] == SIDE:
        return planes
    return nn.functional.interpolate(planes, (SIDE, SIDE), mode="bilinear", antialias=True)


def normalised(planes):
    mean = torch.tensor([0.485, 0.456, 0.406])[:, None, None]
    deviation = torch.tensor([0.229, 0.224, 0.225])[:, None, None]
    return ((planes - mean) / deviation).contiguous(memory_format=torch.channels_last)


def one_pass(model, images, dtype):
    with torch.inference_mode():
        for start in range(0, len(images), BATCH):
            model(as_input(images[start : start + BATCH]).to(dtype))


def sources_of(images):
    return Sources(*map(torch.from_numpy, Sources.of(images.squares(slice(None)), None)))


def grid_of(angles, mirrored, zooms):
    cos, sin, hand = np.cos(angles) / zooms, np.sin(angles) / zooms, np.where(mirrored, -1, 1)
    maps = np.moveaxis(np.array([[hand * cos, -hand * sin, 0 * cos], [sin, cos, 0 * cos]], np.float32), 2, 0)
    return nn.functional.affine_grid(torch.from_numpy(maps), [len(maps), 1, SIDE, SIDE], False)


def fine_tuned(train, seed):
    """A function from images to their classes.

    It gets what rotrbm's network gets: any turn, mirrors, the disturbances, smoothed labels, bfloat16 where
    the processor has it, and eight orientations at test time. AdamW runs in one cycle up to 0.002.
    """
    classes, codes = np.unique(train.labels, return_inverse=True)
    sources = sources_of(train)
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    model = resnet18()
    model.fc = nn.Linear(512, len(classes))
    optimiser = torch.optim.AdamW(model.parameters(), fused=True)
    steps = math.ceil(len(train) / BATCH)
    epochs = max(EPOCHS, math.ceil(LEAST_STEPS / steps))
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.002, epochs=epochs, steps_per_epoch=steps)

    def logits_of(views):
        with mixed_precision(torch.device("cpu")):
            return model(normalised(views)).float()

    for _ in range(epochs):
        for rows in np.array_split(rng.permutation(len(train)), steps):
            zooms = zoom_factors(len(rows), rng, STRENGTH, 1)
            grid = grid_of(rng.uniform(0, 2 * np.pi, len(rows)), rng.random(len(rows)) < 0.5, zooms)
            logits = logits_of(disturbed_views(sources.take(rows), grid.numpy(), STRENGTH, rng))
            optimiser.zero_grad()
            nn.functional.cross_entropy(logits, torch.tensor(codes[rows]), label_smoothing=0.1).backward()
            optimiser.step()
            schedule.step()
    model.eval()

    @torch.inference_mode()
    def predict(images):
        tested = sources_of(images)
        votes = torch.zeros(len(images), len(classes))
        for rows in np.array_split(np.arange(len(images)), math.ceil(len(images) / BATCH)):
            planes, levels, _ = tested.take(rows)
            ones = np.ones(len(rows))
            for view in range(8):
                grid = grid_of((view + 0.5) * np.pi / 4 * ones, view % 2 * ones, ones)
                views = nn.functional.grid_sample(planes, grid, align_corners=False) + levels
                votes[rows] += logits_of(views).softmax(1)
        return classes[votes.argmax(1).numpy()]

    return predict
