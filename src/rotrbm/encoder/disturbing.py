"""Copies of images as another day, slide or microscope might have given them."""

import io
import math

import numpy as np
from array_api_compat import array_namespace, device
from PIL import Image
from scipy import ndimage

from ..backend import Array
from ..geometry import border_value
from .filters import resample
from .recipe import Recipe

_RECIPE = Recipe()
# Added to a transmittance before its logarithm is taken, so that black has a finite density.
_DARKEST = 0.02


def disturbed(
    images: np.ndarray,
    rng: np.random.Generator,
    strength: float = 1.0,
    chance: float = 1.0,
    recipe: Recipe = _RECIPE,
) -> np.ndarray:
    """A copy of each image with another scale, focus, stain, exposure, white balance, noise and compression.

    Parameters
    ----------
    images : float32 ndarray of shape (n, side, side, channels)
    rng : Generator
    strength : float
        1 is about as far as one laboratory is from the next.
    chance : float
        That of each kind of disturbance in each copy. Noise and compression have half of it.
    recipe : Recipe
        It has the size of each disturbance.
    """
    n, side, _, channels = images.shape

    def chosen(share: float = 1.0) -> np.ndarray:
        return np.less(rng.random(n), share * chance)

    planes = _zoomed(images, zoom_factors(n, rng, strength, chance, recipe))
    for row in np.flatnonzero(chosen()):
        sigma = rng.uniform(0, strength * recipe.most_defocus * side)
        planes[row] = ndimage.gaussian_filter(planes[row], sigma, axes=(1, 2))
    planes = recoloured(planes, rng, strength, chance, recipe)
    for row in np.flatnonzero(chosen(0.5)):
        deviation = rng.uniform(0, strength * recipe.most_noise) * planes[row].std(axis=(1, 2), keepdims=True)
        planes[row] += deviation * rng.standard_normal(planes[row].shape, np.float32)

    copies = np.ascontiguousarray(np.moveaxis(planes, 1, 3))
    # Values outside a camera's range neither saturate nor are compressed.
    if images.min() < 0 or images.max() > 1:
        return copies
    np.clip(copies, 0, 1, out=copies)
    if channels in (1, 3):
        worst, best = recipe.jpeg_qualities
        for row in np.flatnonzero(chosen(0.5)):
            copies[row] = _compressed(copies[row], int(rng.integers(worst, best)))
    return copies


def zoom_factors(
    count: int, rng: np.random.Generator, strength: float, chance: float, recipe: Recipe = _RECIPE
) -> np.ndarray:
    """How much `disturbed` enlarges each of ``count`` images."""
    return np.exp(_amounts(rng, strength * recipe.zoom_deviation, chance, (count,)))


def recoloured(
    planes: Array, rng: np.random.Generator, strength: float, chance: float, recipe: Recipe = _RECIPE
) -> Array:
    """(n, channels, h, w) ``planes`` with the stain, exposure and white balance that `disturbed` gives."""
    xp = array_namespace(planes)
    n, channels = planes.shape[:2]

    def amounts(deviation: float, *shape: int) -> Array:
        return xp.asarray(_amounts(rng, strength * deviation, chance, (n, *shape)), device=device(planes))

    stain = xp.exp(amounts(recipe.stain_deviation, 1, 1))
    planes = _restained(planes, stain, amounts(recipe.stain_mixing, channels, channels))
    exposure = amounts(recipe.exposure_deviation, 1, 1, 1)
    return planes * xp.exp(exposure + amounts(recipe.balance_deviation, channels, 1, 1))


def _amounts(rng: np.random.Generator, deviation: float, chance: float, shape: tuple[int, ...]) -> np.ndarray:
    """Normal numbers for the images that ``chance`` picks, and zeros for the others."""
    sizes = deviation * (rng.random(shape[0]) < chance)
    return np.einsum("n,n...->n...", sizes, rng.normal(size=shape)).astype(np.float32)


def _zoomed(images: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """As (n, channels, side, side). What comes into view has the level of the border."""
    side = images.shape[1]
    level = np.moveaxis(border_value(images), 3, 1)
    middle = np.full(len(images), (side - 1) / 2, np.float32)
    return resample(np.moveaxis(images, 3, 1) - level, (middle, middle, side / 2 / factors), side) + level


def _restained(planes: Array, gain: Array, mixing: Array) -> Array:
    """Multiply each image's optical densities by its ``gain``, and add its ``mixing`` of them.

    Densities are relative to each plane's brightest pixel, so fluorescence keeps its peak.
    """
    xp = array_namespace(planes)
    values = xp.reshape(planes, (*planes.shape[:2], -1))
    black = xp.min(values, axis=2, keepdims=True).clip(max=0)
    span = xp.max(values, axis=2, keepdims=True) - black + float(np.finfo(np.float32).tiny)
    density = -xp.log((values - black) / span + _DARKEST)
    # In proportion to their contrasts, or a strong channel would swamp a faint one.
    contrast = xp.std(density, axis=2, keepdims=True) + 1e-3
    density = gain * density + (mixing * contrast / contrast.mT) @ density
    density = density.clip(min=math.log(0.5))  # a stain lets through less light, not much more
    return xp.reshape((xp.exp(-density) - _DARKEST) * span + black, planes.shape)


def _compressed(image: np.ndarray, quality: int) -> np.ndarray:
    """Through JPEG, with all of its 8 bits spent on the image's own range."""
    top = max(float(image.max()), 1e-6)
    file = io.BytesIO()
    pixels = np.rint(255 * image / top).astype(np.uint8)
    Image.fromarray(pixels.squeeze()).save(file, "jpeg", quality=quality)
    return np.asarray(Image.open(file), np.float32).reshape(image.shape) / 255 * top
