"""Measures of invariance and of orientation estimates. Angles are in degrees, counter-clockwise."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._errors import InputError
from .geometry import pad_to_square, turn
from .rbm.training import count_transitions

__all__ = [
    "change_probability",
    "gamma_score",
    "orientation_accuracy",
    "orientation_consistency",
    "transition_matrix",
    "turn_errors",
]


def gamma_score(
    transform: Callable[[np.ndarray], Any], X: ArrayLike, angles: Sequence[float] = (0, 90, 180, 270)
) -> np.ndarray:
    """The γ-score of eqs. 16 and 17, for each feature of any feature function.

    It is the variance over images of a feature's mean over ``angles``, divided by the feature's variance
    over the images as given: 1 for an invariant feature, and about ``1 / len(angles)`` for noise. It is
    NaN for a feature that never varies, and can pass 1 if the images are not themselves turned at
    random. Quarter turns say nothing of the angles between them, so measure those too.

    Parameters
    ----------
    transform : callable
        Maps images shaped like ``X`` to (n, n_features). Non-square images reach it padded to squares.
    X : array of shape (n, h, w), (n, h, w, channels) or (n, side * side)
    angles : sequence of float, default=(0, 90, 180, 270)

    Examples
    --------
    >>> images = np.random.default_rng(0).random((100, 6, 6))
    >>> gamma_score(lambda x: x.sum(axis=(1, 2))[:, None], images).round(6)
    array([1.])
    """
    images = _squared(X)
    if len(images) < 2 or len(angles) == 0:
        raise InputError("The γ-score needs at least two images and one angle.")

    def features(batch: np.ndarray) -> np.ndarray:
        return np.asarray(transform(batch), np.float64).reshape(len(batch), -1)

    given = features(images)
    total = sum(features(_turn_like(images, angle)) if angle % 360 else given for angle in angles)
    mean = total / len(angles)
    variance = given.var(axis=0)
    alive = np.sqrt(variance) > 1e-6 * np.abs(given).max(axis=0)  # more than float32 rounding
    return np.divide(np.var(mean, axis=0), variance, out=np.full(len(variance), np.nan), where=alive)


def turn_errors(predict_angle: Callable[[np.ndarray], Any], X: ArrayLike, angles: ArrayLike) -> np.ndarray:
    """By how many degrees, from 0 to 180, each predicted angle fails to follow a turn of its image.

    ``angles`` is one turn for all images, or one for each. No true angles are needed.
    """
    images = _squared(X)
    moved = np.asarray(predict_angle(_turn_like(images, angles))) - np.asarray(predict_angle(images))
    return np.abs((moved - np.asarray(angles) + 180) % 360 - 180)


def change_probability(before: ArrayLike, after: ArrayLike) -> float:
    """Section V-C: the share of images whose orientation differs between two epochs."""
    first, second = _paired(before, after)
    return float(np.mean(first != second))


def transition_matrix(before: ArrayLike, after: ArrayLike, n_rotations: int) -> np.ndarray:
    """Entry (s, t) counts the images whose angle went from step s to step t of ``n_rotations``."""
    first, second = (np.rint(a * n_rotations / 360).astype(int) % n_rotations for a in _paired(before, after))
    return count_transitions(first, second, n_rotations)


def orientation_accuracy(
    true: ArrayLike, predicted: ArrayLike, n_rotations: int, groups: Any = None
) -> float:
    """The share of predictions within half a step of the true angle, up to the model's own upright.

    An unsupervised model picks its own upright, so the one offset that fits best is taken off first.
    With ``groups``, such as class labels, each group has an offset of its own.
    """
    hits = 0
    for errors in _errors_by_group(true, predicted, groups):
        ordered = np.sort(errors % 360)
        ends = np.searchsorted(np.concatenate([ordered, ordered + 360]), ordered + 360 / n_rotations)
        hits += min(len(ordered), int(np.max(ends - np.arange(len(ordered)))))
    return hits / np.size(true)


def orientation_consistency(true: ArrayLike, predicted: ArrayLike, groups: Any = None) -> float:
    """How tightly the errors gather at one offset: their mean resultant length, 0 by chance and 1 at best.

    With ``groups`` each group has an offset of its own.
    """
    by_group = _errors_by_group(true, predicted, groups)
    lengths = [abs(np.exp(1j * np.radians(errors)).sum()) for errors in by_group]
    return float(sum(lengths) / np.size(true))


def _paired(first: ArrayLike, second: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    a = np.asarray(first, float)
    b = np.asarray(second, float)
    if a.ndim != 1 or a.shape != b.shape or not a.size or not np.isfinite(a + b).all():
        raise InputError(
            f"Expected two equally long lists of finite angles; got shapes {a.shape} and {b.shape}."
        )
    return a, b


def _errors_by_group(true: ArrayLike, predicted: ArrayLike, groups: Any) -> list[np.ndarray]:
    actual, estimate = _paired(true, predicted)
    members = np.zeros(len(actual)) if groups is None else np.asarray(groups)
    if members.shape != actual.shape or not np.all(members == members):  # NaN would belong to no group
        raise InputError(f"groups must name a group for each of the {len(actual)} angles.")
    return [(estimate - actual)[members == group] for group in np.unique(members)]


def _squared(X: ArrayLike) -> np.ndarray:
    """Non-square images padded, once and for all angles, since their own frame would cut a turned object."""
    images = np.asarray(X)
    if images.ndim not in (3, 4) or images.shape[1] == images.shape[2]:
        return images
    stack = images.reshape(*images.shape[:3], -1).astype(np.result_type(images.dtype, np.float32))
    padded = pad_to_square(stack)
    return _typed_like(padded.reshape(*padded.shape[:3], *images.shape[3:]), images)


def _typed_like(values: np.ndarray, images: np.ndarray) -> np.ndarray:
    return values if images.dtype.kind in "fb" else np.rint(values).astype(images.dtype)


def _turn_like(images: np.ndarray, angles: ArrayLike) -> np.ndarray:
    """Turn images, and give them back with the shape and the integer type, if any, that they came with."""
    shape = images.shape[1:]
    if images.ndim == 2:
        shape = (math.isqrt(shape[0]),) * 2
    if images.ndim not in (2, 3, 4) or math.prod(shape) != math.prod(images.shape[1:]):
        raise InputError(
            f"Cannot turn images of shape {images.shape}. Reshape them to (n, h, w[, channels])."
        )
    stack = images.reshape(len(images), *shape[:2], -1).astype(np.result_type(images.dtype, np.float32))
    return _typed_like(turn(stack, angles).reshape(images.shape), images)
