"""Run a model over a set of images, a chunk at a time."""

import numpy as np

from ..estimators import Encoder, Precomputed, Remembered, quiet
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
    parts = images.walk(rows, label, verbose)
    return np.concatenate([np.asarray(model.transform(images.chunk(part))) for part in parts])
