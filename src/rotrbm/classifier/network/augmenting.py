"""Random views for training: at any turn, mirrored or not, and with the encoder's disturbances."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ...encoder.disturbing import recoloured, zoom_factors
from ...encoder.recipe import Recipe
from .views import SIDE, Sources, places

_RECIPE = Recipe()
_SHIFT_DEVIATION = 0.04  # of half the side
_RECOLOURED = 0.8


def random_views(sources: Sources, mirrored: np.ndarray, strength: float, rng: np.random.Generator) -> Tensor:
    """(n, channels, SIDE, SIDE), from ``sources`` that are tensors. ``strength`` is that of `disturbed`."""
    count = len(mirrored)
    grid = places(rng.uniform(0, 2 * np.pi, count), mirrored, zoom_factors(count, rng, strength, 1))
    return disturbed_views(sources, grid.reshape(count, SIDE, SIDE, 2), strength, rng)


def disturbed_views(sources: Sources, grid: np.ndarray, strength: float, rng: np.random.Generator) -> Tensor:
    """The samples at a (n, side, side, 2) ``grid``, with another centre, focus, stain, exposure and noise."""
    count, side = grid.shape[:2]

    def as_tensor(values: np.ndarray) -> Tensor:
        return torch.from_numpy(values).to(sources.planes)

    shifts = rng.normal(0, _SHIFT_DEVIATION, (count, 1, 1, 2)).astype(np.float32)
    views = functional.grid_sample(sources.planes, as_tensor(grid + shifts), align_corners=False)
    views += sources.levels

    # The order of a batch is random, so its first rows are a random choice.
    half = count // 2
    sigmas = rng.uniform(0, strength * _RECIPE.most_defocus * side, half)
    views[:half] = _blurred(views[:half], as_tensor(sigmas))
    views = recoloured(views, rng, strength, _RECOLOURED)
    noisy = views[::4]
    amounts = rng.uniform(0, strength * _RECIPE.most_noise, (len(noisy), 1, 1, 1))
    noise = as_tensor(rng.standard_normal(noisy.shape, np.float32))
    noisy += noise * (as_tensor(amounts) * noisy.std(dim=(2, 3), keepdim=True))
    return views


def _blurred(planes: Tensor, sigmas: Tensor) -> Tensor:
    axis = torch.arange(planes.shape[-1]).to(planes)
    exponents = -(((axis[:, None] - axis) / (sigmas[:, None, None, None] + 0.1)) ** 2) / 2
    # The bound keeps subnormal numbers out of the products, which they would slow.
    weights = exponents.clamp(min=-30).softmax(dim=-1)
    return weights @ planes @ weights.mT
