"""The outlined fields that the nucleus finder learns from."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from rotrbm.objects.nuclei.contrast import without_stuck_pixels

#: Each folder's share of the crops. The stained ones get more than their size, since stains vary most.
SHARES = {"bowl-fluorescent": 0.36, "kromp": 0.17, "bowl-stained": 0.22, "tnbc": 0.16, "nuinsseg": 0.09}
#: The label of the areas that a set's authors could not outline.
VAGUE = -1
_VALIDATION_STEP = 8


@dataclass(frozen=True)
class OutlinedField:
    folder: str
    pixels: np.ndarray  # as in the file
    labels: np.ndarray
    diameter: float  # of the median nucleus
    centres: np.ndarray  # (n, 2): a row and a column within each nucleus

    @property
    def stained(self) -> bool:
        return self.pixels.ndim == 3

    def planes(self) -> np.ndarray:
        return without_stuck_pixels(np.atleast_3d(self.pixels).transpose(2, 0, 1))


def read_fields(root: Path, folder: str, validation: bool) -> list[OutlinedField]:
    """Every eighth field of a folder is for validation, and the others are for training."""
    paths = sorted((root / folder / "images").iterdir())
    chosen = [path for row, path in enumerate(paths) if (row % _VALIDATION_STEP == 3) == validation]
    return [_read(root / folder, path) for path in chosen]


def _read(folder: Path, path: Path) -> OutlinedField:
    labels = np.array(Image.open(next((folder / "masks").glob(f"{path.stem}.*"))), np.int16)
    rows, columns = np.nonzero(labels)
    _, owners, areas = np.unique(labels[rows, columns], return_inverse=True, return_counts=True)
    centres = np.stack([np.bincount(owners, places) / areas for places in (rows, columns)], axis=1)
    for vague in (folder / "vague").glob(f"{path.stem}.*"):
        labels[(np.asarray(Image.open(vague)) > 0) & (labels == 0)] = VAGUE
    diameter = float(np.sqrt(4 * np.median(areas) / np.pi))
    return OutlinedField(folder.name, np.asarray(Image.open(path)), labels, diameter, centres)
