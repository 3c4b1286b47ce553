"""The methods of the single-layer models that say which way an image points."""

from dataclasses import KW_ONLY, dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from .._checks import check_angles, spread_angles
from ..backend import Array
from ..geometry import Pose
from . import _generative
from ._base import keeps_dask_lazy
from ._rbm import BaseRBM
from ._single_layer import features
from .protocols import ImagesLike


@keeps_dask_lazy
@dataclass(eq=False, repr=False)
class RBMWithPose(BaseRBM):
    _: KW_ONLY
    n_rotations: int = 4
    reflections = False  # a setting in all but DominantRBM

    def fit(self, X: ImagesLike, y: object = None, angles: ArrayLike | None = None) -> Self:
        """Learn from images ``X``: (n, h, w), (n, h, w, channels) or (n, h*w). ``y`` is ignored.

        ``angles``, in degrees, are used instead of estimated orientations, rounded to the nearest step.
        TI-RBM takes none.
        """
        return self._fit(X, angles)

    def partial_fit(self, X: ImagesLike, y: object = None, angles: ArrayLike | None = None) -> Self:
        """Make one more pass, over ``X`` alone, keeping the parameters and their momentum."""
        return self._fit(X, angles, partial=True)

    def transform(self, X: ImagesLike, angles: ArrayLike | None = None) -> np.ndarray:
        """The hidden activations at each image's orientation, or at ``angles``: (n, n_components)."""
        if self._allowed(angles) is None:
            return super().transform(X)
        images = self._rows(X)
        return self._layer().apply(images, features, check_angles(angles, len(images)), "Encoding")

    def fit_transform(self, X: ImagesLike, y: object = None, angles: ArrayLike | None = None) -> np.ndarray:
        """``fit``, then ``transform``, with the same ``angles`` for both."""
        return self.fit(X, y, angles).transform(X, angles)

    def transform_with_pose(self, X: ImagesLike) -> tuple[np.ndarray, Pose]:
        """``transform`` and ``predict_pose`` from one search."""
        layer = self._layer()
        machine = layer.machine

        def on_chunk(place: slice, images: np.ndarray, rows: Array) -> Array:
            proba = layer.orientation_proba(images, rows)
            s = None if machine.pools else proba.argmax(1)
            return machine.backend.xp.concat([features(machine, machine.upright(rows, s), s), proba], axis=1)

        table = layer.map(self._rows(X), on_chunk, "Encoding")
        return table[:, : machine.n_hidden].copy(), layer.pose(table[:, machine.n_hidden :])

    def predict_orientation_proba(self, X: ImagesLike) -> np.ndarray:
        """The posterior over orientations, (n, S): column ``s`` stands for ``360 s / S`` degrees.

        With ``reflections``, S more columns follow for the mirror images.
        """
        layer = self._layer()
        return layer.map(self._rows(X), lambda place, images, rows: layer.orientation_proba(images, rows))

    def predict_angle(self, X: ImagesLike) -> np.ndarray:
        """How far each image is turned from the model's own upright.

        Degrees in [0, 360), counter-clockwise as displayed, in steps of 360 / S.
        """
        return self.predict_pose(X).angle

    def predict_pose(self, X: ImagesLike) -> Pose:
        """Each image's ``angle``, the ``confidence`` in it, and whether it is ``mirrored``: a ``Pose``.

        The confidence is the posterior's lead over the best other orientation.
        """
        return self._layer().pose(self.predict_orientation_proba(X))

    def align(self, X: ImagesLike) -> np.ndarray:
        """The images turned to the model's own upright, as float32; non-square ones come back padded."""
        images = self._rows(X)
        return images.with_own_axes(images.map(self.predict_pose(images).undo))

    def redraw(self, X: ImagesLike, angles: ArrayLike) -> np.ndarray:
        """Draw each image's content, from its features, at another orientation.

        Parameters
        ----------
        X : array of images
        angles : float or array of shape (n,)
            Any degrees from the model's own upright, as ``predict_angle`` counts them.
            ``predict_angle(X) + 30`` turns each image by 30°. A mirrored image stays mirrored.

        Returns
        -------
        ndarray
            Float32, in the shape of ``X``.
        """
        images = self._rows(X)
        drawn = _generative.redraw(self._layer(), images, spread_angles(angles, len(images)))
        return images.with_own_shape(drawn)
