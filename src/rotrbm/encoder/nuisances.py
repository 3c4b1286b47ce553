"""Copies of images that differ in ways that should not matter. The output layer learns to ignore them."""

import io

import numpy as np
from PIL import Image

from ..geometry import border_value, turn
from ..geometry.frame import disc
from .prepare.scene import Scene
from .recipe import PatchRecipe, Recipe


def pairs(
    images: np.ndarray, scene: object, recipe: Recipe, rng: np.random.Generator, number: int
) -> np.ndarray:
    """Each image of chunk ``number``, then a copy at a random angle. Both lose their corners.

    Transmitted light is mostly photographed with ordinary cameras, so there some copies are also compressed,
    and some are given more light than the range can hold.
    """
    background = border_value(images)
    inside = np.where(disc(images.shape[1])[:, :, None], images, background)
    copies = turn(inside, rng.uniform(0, 360, len(images)), background, order=1 if number % 2 else 3)
    if isinstance(scene, Scene) and isinstance(recipe, PatchRecipe) and all(scene.transmitted):
        if number % 4 == 0 and images.shape[3] in (1, 3):
            copies = np.stack(
                [_compressed(copy / scene.white, rng.choice(recipe.jpeg_qualities)) for copy in copies]
            )
            copies *= scene.white
        elif number % 4 == 2:
            exposures = rng.uniform(1, recipe.overexposure, (len(images), 1, 1, 1))
            exposures = exposures * rng.uniform(0.97, 1.03, background.shape)
            copies = np.minimum(copies * exposures, scene.white).astype(np.float32)
    return np.stack([inside, copies], axis=1).reshape(-1, *images.shape[1:])


def _compressed(image: np.ndarray, quality: int) -> np.ndarray:
    file = io.BytesIO()
    Image.fromarray(np.rint(255 * image.clip(0, 1)).astype(np.uint8).squeeze()).save(
        file, "jpeg", quality=int(quality)
    )
    return np.asarray(Image.open(file), np.float32).reshape(image.shape) / 255
