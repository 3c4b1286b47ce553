"""Features of the training images, without encoding again what the fit has encoded."""

import numpy as np
import pandas as pd

from ..encoder.fitting import Seen
from ..geometry import Pose
from ..images import ImageSet
from ._base import quiet
from ._encoder import InvariantEncoder
from ._rbm import BaseRBM


class Remembered:
    """Stands in for ``model`` on the ``images`` that it was fitted on, and on parts of them.

    An image is known by its row alone, so it must not be given turned or disturbed ones.
    """

    def __init__(self, model: InvariantEncoder, images: ImageSet, seen: Seen) -> None:
        self._model = quiet(model)
        self._rows = pd.Index(images.catalog_rows(seen.rows))
        self._seen = seen

    def transform(self, images: ImageSet) -> np.ndarray:
        return self._encode(images)[0]

    def transform_with_pose(self, images: ImageSet) -> tuple[np.ndarray, Pose]:
        features, codes = self._encode(images)
        return features, self._model._poses(codes, self._model.layers_["templates"])

    def _encode(self, images: ImageSet) -> tuple[np.ndarray, np.ndarray]:
        places = self._rows.get_indexer(pd.Index(images.catalog_rows(slice(None))))
        features = self._seen.features[places]
        codes = self._seen.codes[places]
        is_new = places < 0
        if is_new.any():
            new = images if is_new.all() else images.take(is_new)
            features[is_new], codes[is_new] = self._model._encode(new, with_codes=True)
        return features, codes


def is_thread_safe(model: object) -> bool:
    """Whether two threads gain by encoding at once. Other models have their own threads, or keep state."""
    if isinstance(model, Remembered):
        model = model._model
    return isinstance(model, InvariantEncoder) and model.device is None and model.pretrained is None


def fit_remembering(model: InvariantEncoder | BaseRBM, images: ImageSet) -> Remembered | None:
    """Fit ``model``. The fit of a single layer, or with a pretrained block, leaves no whole features."""
    if isinstance(model, InvariantEncoder) and model.pretrained is None:
        return Remembered(model, images, model._fit(images))
    model.fit(images)
    return None
