"""What the rest of rotrbm asks of a model."""

from collections.abc import Sequence
from typing import Any, Protocol, Self, TypeAlias, runtime_checkable

import numpy as np

from ..geometry import Pose
from ..images import ImageSet, Sliceable

#: An array of any kind, or what ``read_images`` or ``open_images`` gives.
ImagesLike: TypeAlias = Sliceable | ImageSet | Sequence[Any]


@runtime_checkable
class Encoder(Protocol):
    """A fitted model that gives features. Every function of ``rotrbm.analysis`` takes one."""

    verbose: bool

    def transform(self, X: ImagesLike) -> np.ndarray:
        """The features, of shape (n, n_features)."""

    def set_params(self, **params: Any) -> Self:
        """Change settings, as in scikit-learn."""


@runtime_checkable
class PoseEstimator(Encoder, Protocol):
    """An encoder that also says which way each image points."""

    reflections: bool

    def predict_pose(self, X: ImagesLike) -> Pose:
        """Each image's angle, the confidence in it, and whether it is mirrored."""

    def transform_with_pose(self, X: ImagesLike) -> tuple[np.ndarray, Pose]:
        """``transform`` and ``predict_pose`` in one pass."""

    def align(self, X: ImagesLike) -> np.ndarray:
        """The images turned upright."""
