"""Simulated experiments to try the commands on: nuclei with their masks, and a raw screening plate."""

import itertools
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import ndimage

from ..io import TableWriter, write_image

_WELLS = {f"{row}0{column}": name for row, name in (("A", "control"), ("B", "drug")) for column in "123456"}
_SITES = 2
_GRID = 4
_SPACING = 48
#: The share of nuclei that are large and lobed.
_LOBED = {"control": 0.05, "drug": 0.7}

#: The dose of the inhibitor, in nM, at which half of the cells respond. Its analogue does nothing.
EC50 = 30.0
_HILL = 1.3
_DOSES = [1, 3, 10, 30, 100, 300, 1000, 3000]
_CHANNELS = ("DNA", "GFP")
_BLURRED_WELL = "F06"
_PLATE_GRID = 7
_PLATE_SPACING = 32


def sample_paths(folder: Path) -> list[Path]:
    """The files that `write_sample_fields` writes."""
    pairs = [_pair(folder, well, site) for well in _WELLS for site in range(_SITES)]
    return [*itertools.chain(*pairs), folder / "metadata.csv"]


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


def plate_paths(folder: Path) -> list[Path]:
    """The files that `write_sample_plate` writes."""
    images = [path for well in _plate_map()["well"] for path in _channel_paths(folder, well)]
    return [*images, folder / "platemap.csv"]


def write_sample_plate(folder: Path, seed: int = 0) -> None:
    """Write ``images/`` and ``platemap.csv``: 60 wells in which a drug moves a protein into the nucleus."""
    rng = np.random.default_rng(seed)
    wells = _plate_map()
    with TableWriter(folder / "platemap.csv") as table:
        table.write(wells)
    for well, drug, dose, _, role in wells.itertuples(index=False):
        given = dose * rng.lognormal(0, 0.1) if drug == "inhibitor" else 0  # pipetting errs a little
        effect = 1.0 if role == "positive" else given**_HILL / (given**_HILL + EC50**_HILL)
        planes = _cells(rng, 0.02 + 0.96 * effect, blur=3 if well == _BLURRED_WELL else 0.8)
        for path, plane in zip(_channel_paths(folder, well), planes, strict=True):
            write_image(path, plane)


def _pair(folder: Path, well: str, site: int) -> tuple[Path, Path]:
    name = f"{well}_s{site + 1}.png"
    return folder / "images" / name, folder / "masks" / name


def _channel_paths(folder: Path, well: str) -> list[Path]:
    return [folder / "images" / f"{well}_s1_{channel}.png" for channel in _CHANNELS]


def _plate_map() -> pd.DataFrame:
    """The inner wells of a plate of 96, with a column of each control, and each dose in triplicate."""
    wells = []
    for row in "BCDEFG":
        drug = "inhibitor" if row < "E" else "analogue"
        wells.append((f"{row}02", "DMSO", 0, "nM", "negative"))
        wells += [(f"{row}{column:02}", drug, dose, "nM", "sample") for column, dose in enumerate(_DOSES, 3)]
        wells.append((f"{row}11", "reference", 1000, "nM", "positive"))
    return pd.DataFrame(wells, columns=["well", "drug", "dose", "unit", "role"])


def _field(rng: np.random.Generator, lobed: float, staining: float) -> tuple[np.ndarray, np.ndarray]:
    """A 12-bit image and its label mask."""
    side = _GRID * _SPACING
    places = np.arange(side) + 1j * np.arange(side)[:, None]
    mask = np.zeros((side, side), np.uint16)
    stain = np.zeros((side, side))
    for number, slot in enumerate(rng.permutation(_GRID**2)[: rng.integers(8, 13)], 1):
        centre = complex(*((np.array(divmod(slot, _GRID)) + 0.5) * _SPACING + rng.uniform(-4, 4, 2)))
        is_lobed = rng.random() < lobed
        inside = _blob(rng, places - centre, (12, 14) if is_lobed else (9, 12), is_lobed)
        mask[inside] = number
        stain[inside] = rng.normal(1_500 * staining, 150)
    return _photographed(rng, stain, blur=0.8), mask


def _cells(rng: np.random.Generator, responding: float, blur: float) -> list[np.ndarray]:
    """A field's DNA and GFP. In a cell that responds, the GFP lies in the nucleus and not around it."""
    dna, gfp = np.zeros((2, _PLATE_GRID, _PLATE_GRID, _PLATE_SPACING, _PLATE_SPACING))
    steps = np.arange(_PLATE_SPACING) - _PLATE_SPACING / 2
    staining = rng.normal(1, 0.06)
    for number in rng.permutation(_PLATE_GRID**2)[: rng.integers(30, 42)]:
        slot = divmod(number, _PLATE_GRID)
        offsets = steps + 1j * steps[:, None] + complex(*rng.uniform(-2, 2, 2))
        cell = _blob(rng, offsets, (11, 12))
        nucleus = _blob(rng, offsets, (5.5, 7))
        expression = 900 * staining * rng.lognormal(0, 0.3)
        inside = rng.normal(0.72 if rng.random() < responding else 0.33, 0.04)
        dna[slot][nucleus] = rng.normal(1_500 * staining, 150)
        gfp[slot][cell] = expression * (1 - inside)
        gfp[slot][nucleus] = expression * inside
    return [_photographed(rng, np.block([list(row) for row in tiles]), blur) for tiles in (dna, gfp)]


def _blob(
    rng: np.random.Generator, offsets: np.ndarray, radii: tuple[float, float], lobed: bool = False
) -> np.ndarray:
    """Which of the complex ``offsets`` from its centre lie in an oval or lobed shape, at any angle."""
    angles = np.angle(offsets) + rng.uniform(0, 2 * np.pi)
    outline = 1 + rng.uniform(0.05, 0.2) * np.cos(2 * angles)
    outline += lobed * rng.uniform(0.15, 0.25) * np.cos(3 * angles + rng.uniform(0, 2 * np.pi))
    return np.abs(offsets) < rng.uniform(*radii) * outline


def _photographed(rng: np.random.Generator, stain: np.ndarray, blur: float) -> np.ndarray:
    """A 12-bit image of ``stain``, with a grain, the optics' blur and the noise of counting photons."""
    grain = 1 + 0.7 * ndimage.gaussian_filter(rng.normal(size=stain.shape), 1.3)
    image = rng.poisson(100 + ndimage.gaussian_filter(stain * grain.clip(0), blur))
    return image.clip(0, 4095).astype(np.uint16)
