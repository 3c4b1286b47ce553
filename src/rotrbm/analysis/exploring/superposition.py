"""Poses and shifts that lay images over one another, as class averaging does in cryo-EM.

Positions are complex numbers, x + iy with y upwards, from the middle of an image.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import fft, ndimage

from ..._errors import InputError
from ..._parallel import ordered_map
from ..._progress import progress
from ...estimators import Encoder, ImagesLike, InvariantClustering, ObjectEncoder, Pose, PoseEstimator, quiet
from ...images import ImageSet, as_image_set
from ..measuring.segmentation import blocks_of, locate
from ..table import pose_columns, shows_full_frames
from .pictures import typical_first

_MOST_MEMBERS = 60
_ROUNDS = 3
_FEWEST_TO_CLUSTER = 8
_SIDE = 48  # of the squares that are compared
_REACH = 2.4  # half that side, in radii of gyration
_BLUR = 0.6  # in pixels of the square
_MIDDLE = (_SIDE - 1) / 2
_GRID = (np.arange(_SIDE) - _MIDDLE) - 1j * (np.arange(_SIDE) - _MIDDLE)[:, None]
_DISC = np.clip((_SIDE / 2 - np.abs(_GRID)) / 3, 0, 1).astype(np.float32)
_RADII = np.arange(1, _SIDE / 2 - 1, 1.25)
_N_ANGLES = 96
_CIRCLES = _RADII[:, None] * np.exp(2j * np.pi * np.arange(_N_ANGLES) / _N_ANGLES)
_STEPS = np.arange(-4.5, 5, 1.5)
_FURTHEST = 4.8
_SHIFTS = np.array([s for s in (_STEPS + 1j * _STEPS[:, None]).ravel() if abs(s) < _FURTHEST])
_POLISHING_STEPS = 4


class _Cut(NamedTuple):
    """The square about an object's centroid, with that point and the width of a pixel in the file's terms."""

    square: np.ndarray
    centroid: complex
    pixel: float


class Motion(NamedTuple):
    """An image is the reference, mirrored left to right if ``mirrored``, turned, and moved to ``centre``."""

    angle: float  # in radians, counter-clockwise
    mirrored: bool
    centre: complex


def superimpose(
    model: Encoder,
    images: ImagesLike,
    *,
    n_clusters: int | None = None,
    random_state: int = 0,
    verbose: bool = False,
) -> pd.DataFrame:
    """For each image, the shift and the pose that lay it over the others of its cluster.

    Each is centred on its object, and then fitted to its cluster's average, so a row depends on the whole
    set. Full frames are not shifted, and keep the model's pose. Pass the results to `upright`.

    Parameters
    ----------
    model : fitted model that gives angles
    images : images
    n_clusters : int, optional
        By default it is chosen, as `InvariantClustering` does.
    random_state : int, default=0
    verbose : bool, default=False

    Returns
    -------
    DataFrame
        ``id``; ``label`` if there are labels; ``angle``, ``angle_confidence`` and, with reflections,
        ``mirrored``; ``shift_x`` and ``shift_y``, the file's pixels to move the image right and down by
        before it is turned; and ``cluster``.
    """
    model = quiet(model)
    if not isinstance(model, PoseEstimator):
        raise InputError(f"{type(model).__name__} gives no angles, so it cannot superimpose images.")
    images = as_image_set(images)
    encoded = [
        model.transform_with_pose(images.chunk(part))
        for part in images.walk(label="Encoding", verbose=verbose)
    ]
    features = np.concatenate([features for features, _ in encoded])
    poses = ((pose.angle, pose.confidence, pose.mirrored) for _, pose in encoded)
    pose = Pose(*map(np.concatenate, zip(*poses, strict=True)))
    clusters = np.zeros(len(images), np.int64)
    if n_clusters != 1 and len(images) >= (n_clusters or _FEWEST_TO_CLUSTER):
        clustering = InvariantClustering(
            n_clusters, encoder=model, random_state=random_state, verbose=verbose
        )
        clusters = clustering.fit(images, features=features).labels_
    centres = np.zeros(len(images), complex)
    if not shows_full_frames(model, images):
        radius = _common_radius(model, images)
        order = typical_first(features, clusters)
        averages: list[np.ndarray] = []
        with progress("Fitting averages", int(clusters.max()) + 1, verbose) as advance:
            for cluster in range(clusters.max() + 1):
                rows = order[clusters[order] == cluster][:_MOST_MEMBERS]
                cuts = _cuts(images, rows, radius)
                start = Motion(float(np.radians(pose.angle[rows[0]])), bool(pose.mirrored[rows[0]]), 0)
                average = _average([cuts[row].square for row in rows], start, model.reflections)
                averages.append(_turned_like(average, averages, model.reflections))
                advance()

        def fit(item: tuple[int, _Cut]) -> tuple[int, _Cut, Motion]:
            row, cut = item
            return row, cut, register(cut.square, averages[clusters[row]], model.reflections)

        for part in images.walk(label="Superimposing", verbose=verbose):
            for row, cut, motion in ordered_map(fit, list(_cuts(images, part, radius).items())):
                pose.angle[row] = np.degrees(motion.angle)
                pose.mirrored[row] = motion.mirrored
                centres[row] = cut.centroid + cut.pixel * motion.centre
    shifts = {"shift_x": (-centres.real).round(2) + 0, "shift_y": centres.imag.round(2) + 0}  # no -0.0
    return pd.DataFrame(images.names() | pose_columns(model, pose) | shifts | {"cluster": clusters})


def _common_radius(model: PoseEstimator, images: ImageSet) -> float | None:
    """The radius that objects are cut out for, or None if each is to be brought to one size."""
    blocks = blocks_of(images, images.sample(_MOST_MEMBERS))
    radii = np.concatenate([locate(*block.prepared())[2] for block in blocks])
    small, usual, large = np.percentile(radii, [10, 80, 90])
    preparation = model.preparation_ if isinstance(model, ObjectEncoder) else {}
    # An encoder that sees its objects both scaled and unscaled leaves the choice to their sizes.
    if preparation.get("rescale") and (preparation.get("rescale_frame", True) or large > 2 * small):
        return None
    return float(usual)


def _cuts(images: ImageSet, rows: np.ndarray, radius: float | None) -> dict[int, _Cut]:
    """Squares for objects of one ``radius`` in the file's pixels or, without one, of each object's own."""
    cuts = {}
    for block in blocks_of(images, rows):
        for row, plane, centroid, own in zip(block.rows, *locate(*block.prepared()), strict=True):
            pixel = 2 * _REACH * max(radius or own, 1) / _SIDE
            smooth = ndimage.gaussian_filter(plane, _BLUR * pixel, mode="constant")
            corner = centroid - pixel * _MIDDLE
            square = ndimage.affine_transform(smooth, np.eye(2) * pixel, corner, (_SIDE, _SIDE), order=1)
            down, across = centroid - (np.array(plane.shape) - 1) / 2
            cuts[row] = _Cut(square, complex(across, -down), pixel)
    return cuts


def _turned_like(average: np.ndarray, others: list[np.ndarray], mirrors: bool) -> np.ndarray:
    """``average``, turned to agree with the one of ``others`` that is most like it."""
    if not others:
        return average
    turned = [undone(average, register(average, other, mirrors)._replace(centre=0)) for other in others]
    return turned[np.argmax([np.vdot(*pair) for pair in zip(turned, others, strict=True)])]


def _average(squares: list[np.ndarray], start: Motion, mirrors: bool) -> np.ndarray:
    """It begins as the first square, undone by ``start``. Each square in turn is fitted to all the others."""
    moved = np.zeros((len(squares), _SIDE, _SIDE), np.float32)
    moved[0] = undone(squares[0], start)
    offsets = np.zeros(len(squares), complex)  # of each centroid, in the average
    for k in np.arange(1, _ROUNDS * len(squares) if len(squares) > 1 else 0) % len(squares):
        motion = register(squares[k], moved.sum(axis=0) - moved[k], mirrors)
        moved[k] = undone(squares[k], motion)
        offset = -motion.centre * np.exp(-1j * motion.angle)
        offsets[k] = -offset.conjugate() if motion.mirrored else offset
    return undone(moved.sum(axis=0), Motion(0, False, offsets.mean()))


def undone(image: np.ndarray, motion: Motion) -> np.ndarray:
    """``image`` as it lies on the reference, within the inscribed disc and at unit length."""
    places = (-_GRID.conj() if motion.mirrored else _GRID) * np.exp(1j * motion.angle) + motion.centre
    moved = _DISC * _sampled(image, places)
    return moved / max(float(np.linalg.norm(moved)), 1e-30)


def register(image: np.ndarray, reference: np.ndarray, mirrors: bool) -> Motion:
    """The best of all angles and a grid of shifts, then refined below a pixel."""
    rings = _rings(image, _SHIFTS)
    length = np.sqrt(np.square(rings).sum(axis=(1, 2))) + 1e-30
    views = [reference, reference[:, ::-1]] if mirrors else [reference]
    targets = [fft.rfft(_rings(view, np.zeros(1))[0]) for view in views]
    scores = fft.irfft(np.einsum("vrk,srk->vsk", np.conj(targets), fft.rfft(rings))) / length[:, None]
    mirrored, shift, angle = np.unravel_index(scores.argmax(), scores.shape)
    coarse = Motion(2 * np.pi * int(angle) / _N_ANGLES, bool(mirrored), _SHIFTS[shift])
    return _polished(image, reference, coarse)


def _rings(image: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """(centres, radii, angles), times the root of the radius so that a product of rings counts their area."""
    return _sampled(image, centres[:, None, None] + _CIRCLES) * np.sqrt(_RADII, dtype=np.float32)[:, None]


def _sampled(image: np.ndarray, places: np.ndarray) -> np.ndarray:
    return ndimage.map_coordinates(image, [_MIDDLE - places.imag, _MIDDLE + places.real], order=1)


def _polished(image: np.ndarray, reference: np.ndarray, motion: Motion) -> Motion:
    """Gauss-Newton steps, as in Lucas and Kanade's method, for as long as the correlation rises."""
    moved = undone(image, motion)
    for _ in range(_POLISHING_STEPS):
        down, across = np.gradient(moved)
        slopes = np.stack([across, -down, -_GRID.imag * across - _GRID.real * down]).reshape(3, -1)
        residual = reference * (1 / max(np.vdot(moved, reference), 1e-30)) - moved
        x, y, turn = np.clip(np.linalg.lstsq(slopes.T, residual.ravel())[0], [-1, -1, -0.1], [1, 1, 0.1])
        sign = -1 if motion.mirrored else 1
        centre = motion.centre + complex(sign * x, y) * np.exp(1j * motion.angle)
        better = Motion(motion.angle + sign * turn, motion.mirrored, centre)
        trial = undone(image, better)
        if abs(centre) > _FURTHEST + 1 or np.vdot(trial, reference) <= np.vdot(moved, reference):
            break
        motion, moved = better, trial
    return motion
