"""Simulated slides of stained tissue to try the commands on, with outlines as QuPath exports them."""

from pathlib import Path

import numpy as np
import tifffile
from scipy import ndimage

from .._atomic import atomic_path
from ..formats import Annotation, outlines, write_geojson

_SLIDES = ("annotated/a", "annotated/b", "annotated/c", "new/d")
_TISSUES = {"tumour": (200, 0, 0), "stroma": (150, 200, 150), "fat": (255, 200, 0)}  # with QuPath's colours
_SHAPE = (768, 1024)
_MICRONS = 0.5
_COARSE = 4  # the tissues are laid out on a grid of this many pixels
_GLASS = np.array([242, 241, 243])
# The optical densities of the two stains in red, green and blue.
_HAEMATOXYLIN = np.array([0.65, 0.70, 0.29])
_EOSIN = np.array([0.07, 0.99, 0.11])


def sample_paths(folder: Path) -> list[Path]:
    """The files that `write_sample_slides` writes."""
    outlined = [folder / f"{name}.geojson" for name in _SLIDES if name.startswith("annotated")]
    return [*(folder / f"{name}.ome.tif" for name in _SLIDES), *outlined]


def write_sample_slides(folder: Path, seed: int = 0) -> None:
    """Write three pyramidal slides with their outlines to ``annotated/``, and one to ``new/``."""
    rng = np.random.default_rng(seed)
    for name in _SLIDES:
        layout = _layout(rng)
        pixels = _stained(rng, layout)
        metadata = {"axes": "YXS", "PhysicalSizeX": _MICRONS, "PhysicalSizeY": _MICRONS}
        half = pixels.reshape(_SHAPE[0] // 2, 2, _SHAPE[1] // 2, 2, 3).mean(axis=(1, 3)).astype(np.uint8)
        with atomic_path(folder / f"{name}.ome.tif") as path, tifffile.TiffWriter(path, ome=True) as file:
            file.write(pixels, tile=(256, 256), subifds=1, metadata=metadata)
            file.write(half, tile=(256, 256), subfiletype=1)
        if name.startswith("annotated"):
            regions = outlines(layout, _COARSE)
            drawn = [Annotation(number, regions[number], name) for number, name in enumerate(_TISSUES, 1)]
            write_geojson(folder / f"{name}.geojson", drawn, _TISSUES, "annotation")


def _noise(
    rng: np.random.Generator, shape: tuple[int, ...], grain: float | tuple[float, float]
) -> np.ndarray:
    """Smooth noise with a deviation of 1."""
    smooth = ndimage.gaussian_filter(rng.standard_normal(shape, np.float32), grain, truncate=3)
    return smooth / smooth.std()


def _layout(rng: np.random.Generator) -> np.ndarray:
    """An oval section on glass (0), with a third of each tissue (1 to 3)."""
    shape = (_SHAPE[0] // _COARSE, _SHAPE[1] // _COARSE)
    y, x = np.meshgrid(*(np.linspace(-1, 1, length) for length in shape), indexing="ij")
    section = np.hypot(x, y) + 0.05 * _noise(rng, shape, 16) < 0.92
    angle = rng.uniform(0, 2 * np.pi)
    depth = x * np.cos(angle) + y * np.sin(angle) + 0.15 * _noise(rng, shape, 24)
    return section * (1 + np.digitize(depth, np.quantile(depth[section], [1 / 3, 2 / 3])))


def _stained(rng: np.random.Generator, layout: np.ndarray) -> np.ndarray:
    """Tumour is crowded with nuclei, stroma is fibres with a few, and fat is a net of thin membranes."""
    tissue = layout.repeat(_COARSE, 0).repeat(_COARSE, 1)
    spots = _noise(rng, _SHAPE, 3)
    fibres = _noise(rng, _SHAPE, (1.2, 7) if rng.random() < 0.5 else (7, 1.2))
    membranes = np.abs(_noise(rng, _SHAPE, 8)) < 0.12
    haematoxylin = np.choose(
        tissue, [0, 0.3 + 1.3 * (spots > 0.4), 0.1 + 1.2 * (spots > 2.1), 0.1 * membranes]
    )
    eosin = np.choose(tissue, [0, 0.45, 0.7 + 0.25 * fibres, 0.03 + 0.7 * membranes])
    strength = rng.uniform(0.9, 1.1)  # no two slides are stained alike
    density = strength * (haematoxylin[..., None] * _HAEMATOXYLIN + eosin[..., None].clip(0) * _EOSIN)
    light = ndimage.gaussian_filter(_GLASS * np.exp(-density), (0.8, 0.8, 0), truncate=2)
    return (light + rng.normal(0, 1.5, (*_SHAPE, 1))).clip(0, 255).astype(np.uint8)
