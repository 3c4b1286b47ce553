"""The network's forward pass, which serves training and prediction alike."""

import numpy as np
from array_api_compat import array_namespace
from sklearn.utils import gen_batches

from ...backend import Array
from ...convnet import QUARTER_TURNS, FixedLayers, Layers
from .views import Sources, as_input, fixed_view

#: The arrays of a network beside its filters, and their axes. The head's last row is its bias.
NETWORK_STATE = {
    "mean": ("channels",),
    "deviation": ("channels",),
    "scale": ("two",),
    "head": ("classes",),
    "powers": ("two",),
    "embeddings": ("labelled", "embedding"),
}
# Each layer's filters, and whether a pooling follows. A filter makes a map for each quarter turn.
_STEM = 8
_LAYERS = ((8, True), (16, False), (16, True), (32, False), (32, True), (64, False))
_BATCH = 16


def pooled_maps(layers: Layers, inputs: Array) -> Array:
    """(n, 2 × filters): the mean and the largest, over the orientations, of each last filter's mean map."""
    xp = array_namespace(inputs)
    maps = layers.convolve("stem", inputs, _STEM, kernel=4, stride=2, lifting=True)
    for number, (filters, pooled) in enumerate(_LAYERS):
        maps = layers.convolve(f"layer{number}", maps, filters, pooled=pooled)
    means = xp.mean(xp.astype(maps, xp.float32, copy=False), axis=(2, 3))
    by_filter = xp.reshape(means, (len(means), -1, QUARTER_TURNS))
    return xp.concat([xp.mean(by_filter, axis=2), xp.max(by_filter, axis=2)], axis=1)


class Network:
    """Trained filters in NumPy. ``state`` has ``filters``, ``reflections`` and the inputs' statistics."""

    def __init__(self, state: dict) -> None:
        self.state = state
        self._layers = FixedLayers(state["filters"])

    def embed(self, sources: Sources) -> np.ndarray:
        """The mean of the features of an image and its mirror image, and if that counts their difference."""
        batches = gen_batches(len(sources.planes), _BATCH)
        return np.concatenate([self._embed(sources.take(rows)) for rows in batches])

    def _embed(self, sources: Sources) -> np.ndarray:
        views = (fixed_view(sources, mirrored) for mirrored in (False, True))
        inputs = (as_input(view, sources.log_scales, self.state) for view in views)
        plain, mirrored = (pooled_maps(self._layers, part) for part in inputs)
        if self.state["reflections"]:
            return (plain + mirrored) / 2
        return np.hstack([plain + mirrored, plain - mirrored]) / 2
