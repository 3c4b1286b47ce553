"""What the rest of rotrbm asks of a model. What a model does not offer is left out of the results."""

from collections.abc import Sequence
from typing import Any, Protocol, TypeAlias, runtime_checkable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..geometry import Pose
from ..images import Features, ImageSet, Sliceable

#: An array of any kind, or what ``read_images`` or ``open_images`` gives.
ImagesLike: TypeAlias = Sliceable | ImageSet | Sequence[Any]


@runtime_checkable
class Encoder(Protocol):
    """A model that gives features: one of rotrbm's, or any scikit-learn transformer of images.

    A transformer gets arrays of the shape and dtype that you gave, some rows at a time, so an image's
    features must not depend on the other images. scikit-learn's own, such as ``PCA``, get flat rows. If it is
    not fitted, a copy is fitted on at most 10,000 of the images.
    """

    def transform(self, X: ImagesLike) -> np.ndarray:
        """The features, of shape (n, n_features)."""


#: An encoder, or the features of the images that are given with it, with a row for each.
ModelLike: TypeAlias = Encoder | np.ndarray | pd.DataFrame | Features | str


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


@runtime_checkable
class BlockEncoder(Encoder, Protocol):
    """An encoder whose features come in blocks, which a classifier's labels weigh."""

    def feature_blocks(self) -> dict[str, slice]:
        """Each block's name, and its columns."""


@runtime_checkable
class ObjectEncoder(Encoder, Protocol):
    """An encoder that finds each image's object, and can lay one object over another."""

    framing: str
    image_shape_: tuple[int, ...]
    preparation_: dict[str, Any]
    recipe_: dict[str, Any]
    layers_: dict[str, np.ndarray]

    def prepare(self, X: ImagesLike, size: int | None = None) -> np.ndarray:
        """The objects, centred and scaled."""

    def match(self, X: ImagesLike, reference: ArrayLike) -> Pose:
        """The pose of each image relative to ``reference``."""

    def describe_preparation(self) -> str:
        """How the images are prepared, in words."""
