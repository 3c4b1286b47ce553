"""Each channel's ratio of nucleus to cytoplasm, which the score sees beside the encoder's features.

A dim cell's features say little of where its signal lies. The ratio says that at any brightness.
"""

import numpy as np
import pandas as pd

from ...estimators import Encoder, columns_of
from ...images import Sliceable
from ..measuring.measurements import kind_and_channel, measured_names

#: Beyond this factor, the fainter compartment is mostly noise.
_MOST_RATIO = 10
#: It brings a logarithm near the size of the encoder's features, whose whole vector has a length of 1.
_WEIGHT = 0.2


def log_ratios(encoder: Encoder, measurements: pd.DataFrame) -> np.ndarray:
    """(images, channels), or no column. Features that hold no measurements are scored by themselves."""
    names = [name for name in measured_names(measurements) if kind_and_channel(name)[0] == "ratio"]
    if "measurements" not in columns_of(encoder):
        names = []
    ratios = measurements[names].to_numpy(np.float32).clip(1 / _MOST_RATIO, _MOST_RATIO)
    return _WEIGHT * np.nan_to_num(np.log(ratios))


class WithRatios:
    """The ``features``, which may be on disk, and then the columns of ``ratios``."""

    def __init__(self, features: Sliceable, ratios: np.ndarray) -> None:
        self._features = features
        self._ratios = ratios
        self.shape = len(ratios), features.shape[1] + ratios.shape[1]

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice | np.ndarray) -> np.ndarray:
        return np.hstack([self._features[rows], self._ratios[rows]])
