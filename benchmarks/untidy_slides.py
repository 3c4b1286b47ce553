"""Lay each artefact over slides of real tissue, and see how far the tissue's area moves.

    python benchmarks/untidy_slides.py [--slides 3] [--no-predict]

A slide is a section of Kather tiles from slides 6 to 10, in patches of each class, on the real glass of the
class EMPTY. Its rim runs through tiles. The fluorescent slide is the same section's optical density, as a dim
signal with a camera's offset and noise. `predict` uses the classifier of slide.py, which saw slides 1 to 5.
"""

import argparse
import tempfile
import warnings
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import tifffile
from artefacts import ARTEFACTS, INKS, fill, pen
from PIL import Image
from scipy import ndimage

import rotrbm
from rotrbm.analysis import classify
from rotrbm.analysis.counting.prediction import tile_areas
from rotrbm.io import open_images

TILE = 100
SHAPE = (24, 30)  # in tiles


def fluorescent(picture: np.ndarray, seed: int) -> np.ndarray:
    """Tissue gives about 60 counts over an offset of 100, with shot noise and read noise."""
    rng = np.random.default_rng(seed)
    green = picture[..., 1].astype(np.float32)
    density = np.log(np.median(green[:8]) / np.maximum(green, 8))
    return np.rint(rng.poisson(5 + 60 * density.clip(0)) + rng.normal(100, 3, green.shape)).astype(np.uint16)


def spoiled(image: np.ndarray, section: np.ndarray, tile: int, seed: int):
    """The name and the result of each artefact. What would hide the tissue is laid on the glass."""
    glass = ~ndimage.maximum_filter(section, tile // 8)
    y, x = np.indices(section.shape, sparse=True)
    # A scanner fills what lies outside an outline around the section, which need not run along rows.
    outside = ~ndimage.maximum_filter(section, 3 * tile) | (glass & (x + 2 * y < 5 * tile))
    for name, artefact in ARTEFACTS.items():
        if name == "pen":
            for ink in INKS if image.ndim == 3 else ():
                yield f"{ink} pen", pen(image, seed, ink, where=glass)
        elif name.endswith("fill"):
            yield name, fill(image, white=name == "white fill", where=outside)
        elif name == "debris":
            yield name, artefact(image, seed, count=20, radius=tile / 8, where=glass)
        else:
            yield name, artefact(image, seed)


def tiles_of(image: np.ndarray, folder: Path, **options):
    tifffile.imwrite(folder / "slide.tif", image)
    return open_images(folder / "slide.tif", **options)


def areas(tiles, predictions: pd.DataFrame, classes: np.ndarray) -> np.ndarray:
    """The area of each class, and of what is unfamiliar, as ``predict --counts`` writes them."""
    return tile_areas(tiles, predictions, classes).drop(columns=["group", "area_unit"]).to_numpy()[0]


def tissue_area(tiles) -> float:
    predictions = pd.DataFrame({"predicted": "tissue", "unfamiliar": False}, range(len(tiles)))
    return float(areas(tiles, predictions, np.array(["tissue"]))[0])


@cache
def kather() -> list[np.ndarray]:
    """The tiles of each class from the slides that gave no labels. The last class is glass."""
    from common import folder
    from slide import gave_labels

    classes = sorted(path for path in folder("kather").iterdir() if path.is_dir())
    paths = [[path for path in sorted(kind.iterdir()) if not gave_labels(path.name)] for kind in classes]
    return [np.array([np.asarray(Image.open(path)) for path in own]) for own in paths if own]


def make_slide(seed: int) -> tuple[np.ndarray, np.ndarray]:
    """A slide, and the mask of its section."""
    rng = np.random.default_rng(seed)
    *tissues, glass = kather()
    affinity = ndimage.gaussian_filter(rng.normal(size=(len(tissues), *SHAPE)), (0, 2, 2))

    def mosaic(kinds: list[np.ndarray]) -> np.ndarray:
        tiles = np.array([kind[rng.integers(len(kind))] for kind in kinds])
        return tiles.reshape(*SHAPE, TILE, TILE, 3).swapaxes(1, 2).reshape(TILE * SHAPE[0], -1, 3)

    # A few tiles of EMPTY hold a scrap of tissue.
    glass = glass[glass.min(axis=(1, 2, 3)) > 150]
    tissue = mosaic([tissues[kind] for kind in affinity.argmax(axis=0).flat])
    y, x = np.meshgrid(*(np.linspace(-1, 1, n) for n in tissue.shape[:2]), indexing="ij", sparse=True)
    section = np.hypot(y, x) < 0.76 + 0.05 * np.sin(4 * np.arctan2(y, x) + rng.uniform(0, 6))
    return np.where(section[..., None], tissue, mosaic([glass] * affinity[0].size)), section


def main() -> None:
    import slide
    from common import print_table

    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--slides", type=int, default=3)
    parser.add_argument("--first", type=int, default=0, help="the first slide's seed")
    parser.add_argument("--predict", action=argparse.BooleanOptionalAction, default=True)
    options = parser.parse_args()
    if options.predict and not slide.MODEL.exists():
        slide.HERE.mkdir(parents=True, exist_ok=True)
        slide.train()
    model = rotrbm.load(slide.MODEL) if options.predict else None
    worst: dict[str, dict[str, float]] = {}

    def note(name: str, column: str, change: float) -> None:
        row = worst.setdefault(name, {})
        row[column] = max(row.get(column, 0), change, key=abs)

    def by_class(image: np.ndarray, folder: Path) -> np.ndarray:
        with warnings.catch_warnings(action="ignore"):  # that colours were matched
            tiles = tiles_of(image, folder, tiles=TILE, like=model)
        return areas(tiles, classify(model, tiles), model.classes_)

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for seed in range(options.first, options.first + options.slides):
            picture, section = make_slide(seed)
            for column, image in (("Stained", picture), ("Fluorescent", fluorescent(picture, seed))):
                clean = tissue_area(tiles_of(image, folder, tiles=TILE))
                note("none, against the true area", column, clean / section.sum() - 1)
                classes = by_class(image, folder) if model and image is picture else None
                for name, untidy in spoiled(image, section, TILE, seed):
                    note(name, column, tissue_area(tiles_of(untidy, folder, tiles=TILE)) / clean - 1)
                    if classes is not None:
                        moved = (by_class(untidy, folder) - classes)[:-1]
                        note(name, "A class, of all tissue", max(moved, key=abs) / classes.sum())
                        large = classes[:-1] >= 0.1 * classes.sum()
                        note(
                            name, "A large class, of itself", max(moved[large] / classes[:-1][large], key=abs)
                        )
    columns = ["Stained", "Fluorescent", "A class, of all tissue", "A large class, of itself"]
    rows = [[name, *(f"{row[c]:+.1%}" if c in row else "" for c in columns)] for name, row in worst.items()]
    print_table(["Artefact", *columns], rows)


if __name__ == "__main__":
    main()
