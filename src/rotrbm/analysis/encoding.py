"""Run a model over a set of images, a chunk at a time."""

import numpy as np

from .._spreading import map_rows
from ..estimators import Encoder, Precomputed, Remembered, is_thread_safe, quiet
from ..images import ImageSet, Rows


def encode(
    model: Encoder | Remembered,
    images: ImageSet,
    rows: Rows = slice(None),
    label: str = "Encoding",
    verbose: bool = False,
) -> np.ndarray:
    """``model`` is what ``as_encoder`` gave for ``images``."""
    if isinstance(model, Precomputed):
        return model.matrix[rows]
    if not isinstance(model, Remembered):
        model = quiet(model)

    def of_chunk(part: np.ndarray) -> np.ndarray:
        return np.asarray(model.transform(images.chunk(part)))

    return np.concatenate(list(map_rows(label, of_chunk, images.walk(rows), verbose, is_thread_safe(model))))
