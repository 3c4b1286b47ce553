"""Random crops of outlined fields, at any turn and scale, with what the network should say of each pixel."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from appearance import Look
from fields import SHARES, VAGUE, OutlinedField
from scipy import ndimage
from torch.nn import functional

from rotrbm.objects.nuclei.contrast import WORKING_DIAMETER, above_background, network_input

SIDE = 96
#: Most crops show nuclei at a size that they are outlined at. The others teach the network to tell the size.
_USUAL_DIAMETERS = (12, 28)
_ANY_DIAMETERS = (4.5, 90)


class Crop(NamedTuple):
    planes: np.ndarray  # (4, SIDE, SIDE), the network's input
    targets: np.ndarray  # (3, SIDE, SIDE): in a nucleus, the depth, and the log of the diameter
    weights: np.ndarray  # (3, SIDE, SIDE): how much each target counts


class _Source:
    """A field's planes, scaled so that nuclei are 1 on 0 or so that white is 1, and its smaller copies."""

    def __init__(self, field: OutlinedField) -> None:
        planes = field.planes().astype(np.float32)
        if field.stained:
            planes /= np.percentile(planes, 99.9)
        else:
            planes -= np.median(planes[0][field.labels == 0])
            planes /= max(np.median(planes[0][field.labels > 0]), 1)
        self.field = field
        self.levels = [torch.from_numpy(planes)[None]]
        while min(self.levels[-1].shape[2:]) >= 32:
            smaller = functional.interpolate(
                self.levels[-1], scale_factor=0.5, mode="bilinear", antialias=True
            )
            self.levels.append(smaller)
        self.labels = torch.from_numpy(field.labels.astype(np.float32))[None, None]
        self.diameters = np.sqrt(4 / np.pi * np.bincount(field.labels[field.labels > 0]))


class Crops:
    def __init__(self, fields: Sequence[OutlinedField]) -> None:
        self._sources = [_Source(field) for field in fields]
        # A field of many nuclei has more to teach, but a rare kind of field must not be drowned.
        worth = np.sqrt([len(field.centres) for field in fields])
        folders = np.array([field.folder for field in fields])
        for folder in set(folders):
            worth[folders == folder] *= SHARES[folder] / worth[folders == folder].sum()
        self._chances = worth / worth.sum()

    def batch(self, rng: np.random.Generator, count: int) -> Crop:
        crops = [
            _crop(self._sources[row], rng) for row in rng.choice(len(self._sources), count, p=self._chances)
        ]
        return Crop(*map(np.stack, zip(*crops, strict=True)))


def _crop(source: _Source, rng: np.random.Generator) -> Crop:
    usual = rng.random() < 0.82
    diameter = float(np.exp(rng.uniform(*np.log(_USUAL_DIAMETERS if usual else _ANY_DIAMETERS))))
    zoom = diameter / source.field.diameter
    planes, labels, within = _cut(source, zoom, rng)
    depth, areas = _depth(labels)
    look = Look(rng, labels, depth, diameter)

    stained = source.field.stained or look.chance(0.18)
    if source.field.stained:
        signal = look.restained(planes)
    elif stained:
        signal = look.painted(planes[0])
    else:
        signal = look.fluorescent(planes)
    # Half of the crops end at the field's edge, as a field does at a margin without data.
    contrast = above_background(signal, within if look.chance(0.5) else None).astype(np.float32)
    # In use the level is estimated from the whole field, and may be well off.
    level = 1.0
    if stained:
        level = max(np.median(contrast.mean(axis=0)[labels > 0]), 0.25) if areas.any() else 0.5
    level *= np.exp(rng.normal(0, 0.3 if stained else 0.5))

    inside = labels > 0
    size = np.log(np.maximum(zoom * source.diameters[np.maximum(labels, 0)], 1) / WORKING_DIAMETER)
    # A small nucleus counts as much as a large one in the end, and a gap between two decides on both.
    emphasis = np.where(inside, np.clip(200 / np.maximum(areas, 1), 0.5, 9)[np.maximum(labels, 0)] ** 0.5, 1)
    touching = ndimage.maximum_filter(labels, 5) != ndimage.minimum_filter(np.where(inside, labels, 2**14), 5)
    touching &= ndimage.maximum_filter(inside, 5)
    known = (labels != VAGUE) * (1 if 9 < diameter < 40 else 0.4)
    weights = np.stack([known * emphasis, known * emphasis * (1 + touching), inside])
    targets = np.stack([inside, depth, size])
    return Crop(network_input(contrast, level, stained), targets.astype("f"), weights.astype("f"))


def _cut(source: _Source, zoom: float, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """The planes and labels under a random turn, mirroring and stretch, and what lies within the field."""
    shape = np.array(source.field.labels.shape)
    reach = np.minimum(SIDE / 2 / zoom, shape / 2)
    centre = rng.uniform(0, shape)
    if rng.random() < 0.75:
        centre = rng.choice(source.field.centres) + rng.uniform(-reach, reach)
    centre = np.clip(centre, 0.8 * reach, shape - 0.8 * reach)
    angle = rng.uniform(0, 2 * np.pi) if rng.random() < 0.6 else 0
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    stretch = np.exp(rng.normal(0, 0.1))
    matrix = turn * [stretch * rng.choice([-1, 1]), 1 / stretch] / zoom
    places = (np.indices((SIDE, SIDE)).transpose(1, 2, 0) - (SIDE - 1) / 2) @ matrix.T + centre
    grid = torch.from_numpy((2 * places / shape - 1)[None, ..., ::-1].astype(np.float32))

    level = source.levels[int(np.clip(np.log2(1.3 / zoom), 0, len(source.levels) - 1))]
    # Bicubic crops are as sharp as a field that needs no resampling, and bilinear ones are softer.
    mode = "bicubic" if rng.random() < 0.7 else "bilinear"
    planes = functional.grid_sample(level, grid, mode, "reflection", align_corners=False)
    labels = functional.grid_sample(source.labels, grid, "nearest", "border", align_corners=False)
    beyond = (grid.abs() > 1).any(dim=-1)[0].numpy()
    return planes[0].numpy(), np.where(beyond, VAGUE, labels[0, 0].numpy().astype(np.int32)), ~beyond


def _depth(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's distance from its nucleus's outline, over the largest there, and the nuclei's areas."""
    numbers = np.maximum(labels, 0)
    areas = np.bincount(numbers[numbers > 0], minlength=1)
    padded = np.pad(numbers, 1, "edge")
    neighbours = [padded[:-2, 1:-1], padded[2:, 1:-1], padded[1:-1, :-2], padded[1:-1, 2:]]
    interior = (numbers > 0) & np.all(np.equal(neighbours, numbers), axis=0)
    distance = np.where(numbers > 0, ndimage.distance_transform_edt(interior) + 0.5, 0)
    deepest = np.ones(len(areas))
    np.maximum.at(deepest, numbers.ravel(), distance.ravel())
    return (distance / deepest[numbers]).astype(np.float32), areas
