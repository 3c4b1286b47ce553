"""Laying small square images over a reference, by turning, shifting and perhaps mirroring them.

Positions are complex numbers, x + iy with y upwards, from the middle of the square.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import fft, ndimage, sparse

SIDE = 48
_MIDDLE = (SIDE - 1) / 2
_GRID = (np.arange(SIDE) - _MIDDLE) - 1j * (np.arange(SIDE) - _MIDDLE)[:, None]
_DISC = np.clip((SIDE / 2 - np.abs(_GRID)) / 3, 0, 1).astype(np.float32)
_RADII, _N_ANGLES = np.arange(1, SIDE / 2 - 1, 1.25), 96
_STEPS = np.arange(-4.5, 5, 1.5)
_FURTHEST = 4.8
_SHIFTS = np.array([s for s in (_STEPS + 1j * _STEPS[:, None]).ravel() if abs(s) < _FURTHEST])
_POLISHING_STEPS = 4


class Motion(NamedTuple):
    """An image is the reference, mirrored left to right if ``mirrored``, turned, and moved to ``centre``."""

    angle: float  # in radians, counter-clockwise
    mirrored: bool
    centre: complex


def undone(image: np.ndarray, motion: Motion) -> np.ndarray:
    """``image`` as it lies on the reference, within the inscribed disc and at unit length."""
    places = (-_GRID.conj() if motion.mirrored else _GRID) * np.exp(1j * motion.angle) + motion.centre
    moved = _DISC * ndimage.map_coordinates(image, [_MIDDLE - places.imag, _MIDDLE + places.real], order=1)
    return moved / max(float(np.linalg.norm(moved)), 1e-30)


def register(image: np.ndarray, reference: np.ndarray, mirrors: bool) -> Motion:
    """The best of all angles and a grid of shifts, then refined below a pixel."""
    rings = _rings(image)
    length = np.sqrt(np.square(rings).sum(axis=(1, 2))) + 1e-30
    spectra, centred = fft.rfft(rings), np.abs(_SHIFTS).argmin()
    targets = [fft.rfft(_rings(view)[centred]) for view in (reference, reference[:, ::-1])[: 1 + mirrors]]
    scores = fft.irfft(np.einsum("vrk,srk->vsk", np.conj(targets), spectra)) / length[:, None]
    mirrored, shift, angle = np.unravel_index(scores.argmax(), scores.shape)
    return _polished(
        image, reference, Motion(2 * np.pi * int(angle) / _N_ANGLES, bool(mirrored), _SHIFTS[shift])
    )


def _rings(image: np.ndarray) -> np.ndarray:
    """(shifts, radii, angles): the image in polar coordinates about each shift."""
    return (_polar_sampling() @ image.ravel()).reshape(len(_SHIFTS), len(_RADII), _N_ANGLES)


@cache
def _polar_sampling() -> sparse.csr_array:
    """Bilinear weights, times the root of the radius so that a product of two rings counts its area."""
    circles = _RADII[:, None] * np.exp(2j * np.pi * np.arange(_N_ANGLES) / _N_ANGLES)
    places = (_SHIFTS[:, None, None] + circles).ravel()
    y, x, root = (
        _MIDDLE - places.imag,
        _MIDDLE + places.real,
        np.tile(np.abs(circles).ravel(), len(_SHIFTS)) ** 0.5,
    )
    rows, columns = np.floor(y) + np.c_[[0, 0, 1, 1]], np.floor(x) + np.c_[[0, 1, 0, 1]]
    weights = (root * (1 - np.abs(y - rows)) * (1 - np.abs(x - columns))).astype(np.float32)
    inside = (np.minimum(rows, columns) >= 0) & (np.maximum(rows, columns) < SIDE)
    pixels = (rows * SIDE + columns)[inside].astype(int)
    return sparse.csr_array((weights[inside], (inside.nonzero()[1], pixels)), shape=(len(places), SIDE**2))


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
