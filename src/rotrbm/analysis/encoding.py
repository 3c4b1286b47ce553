"""Run a model over a set of images, a chunk at a time."""

import copy
from typing import TypeVar

import numpy as np

from ..estimators import Encoder
from ..images import ImageSet, Rows

Model = TypeVar("Model", bound=Encoder)


def quiet(model: Model) -> Model:
    """``model`` without its own progress display, which would start again for every chunk."""
    if not model.verbose:
        return model
    return copy.copy(model).set_params(verbose=False)


def encode(
    model: Encoder, images: ImageSet, rows: Rows = slice(None), label: str = "Encoding", verbose: bool = False
) -> np.ndarray:
    model = quiet(model)
    parts = images.walk(rows, label, verbose)
    return np.concatenate([np.asarray(model.transform(images.chunk(part))) for part in parts])
