"""A simulated experiment to try the commands on: fields of stained nuclei, their masks and a table."""

from pathlib import Path

import numpy as np
from scipy import ndimage

from ..io import TableWriter, write_image

_WELLS = {f"{row}0{column}": name for row, name in (("A", "control"), ("B", "drug")) for column in "123456"}
_SITES, _GRID, _SPACING = 2, 4, 48
#: The share of nuclei that are large and lobed.
_LOBED = {"control": 0.05, "drug": 0.7}


def sample_paths(folder: Path) -> list[Path]:
    """The files that `write_sample_fields` writes."""
    pairs = [_pair(folder, well, site) for well in _WELLS for site in range(_SITES)]
    return [*(path for pair in pairs for path in pair), folder / "metadata.csv"]


def write_sample_fields(folder: Path, seed: int = 0) -> None:
    """Write ``images/``, ``masks/`` and ``metadata.csv``: two fields of each of 12 wells, half treated."""
    rng = np.random.default_rng(seed)
    with TableWriter(folder / "metadata.csv") as table:
        for well, treatment in _WELLS.items():
            staining = rng.normal(1, 0.06)  # fields of one well are alike, as real ones are
            for site in range(_SITES):
                paths = _pair(folder, well, site)
                for path, pixels in zip(paths, _field(rng, _LOBED[treatment], staining), strict=True):
                    write_image(path, pixels)
                table.write({"image": [paths[0].name], "well": [well], "treatment": [treatment]})


def _pair(folder: Path, well: str, site: int) -> tuple[Path, Path]:
    name = f"{well}_s{site + 1}.png"
    return folder / "images" / name, folder / "masks" / name


def _field(rng: np.random.Generator, lobed: float, staining: float) -> tuple[np.ndarray, np.ndarray]:
    """A 12-bit image and its label mask."""
    side = _GRID * _SPACING
    places = np.arange(side) + 1j * np.arange(side)[:, None]
    mask, stain = np.zeros((side, side), np.uint16), np.zeros((side, side))
    for number, slot in enumerate(rng.permutation(_GRID**2)[: rng.integers(8, 13)], 1):
        centre = complex(*((np.array(divmod(slot, _GRID)) + 0.5) * _SPACING + rng.uniform(-4, 4, 2)))
        inside = _nucleus(rng, places - centre, rng.random() < lobed)
        mask[inside], stain[inside] = number, rng.normal(1_500 * staining, 150)
    chromatin = 1 + 0.7 * ndimage.gaussian_filter(rng.normal(size=mask.shape), 1.3)
    image = rng.poisson(100 + ndimage.gaussian_filter(stain * chromatin.clip(0), 0.8))
    return image.clip(0, 4095).astype(np.uint16), mask


def _nucleus(rng: np.random.Generator, offsets: np.ndarray, lobed: bool) -> np.ndarray:
    """Which of the complex ``offsets`` from its centre lie in an oval or lobed nucleus, at any angle."""
    angles = np.angle(offsets) + rng.uniform(0, 2 * np.pi)
    outline = 1 + rng.uniform(0.05, 0.2) * np.cos(2 * angles)
    outline += lobed * rng.uniform(0.15, 0.25) * np.cos(3 * angles + rng.uniform(0, 2 * np.pi))
    return np.abs(offsets) < rng.uniform(*((12, 14) if lobed else (9, 12))) * outline
