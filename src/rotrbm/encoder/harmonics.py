"""A PCA of the shape descriptor that commutes with rotations and mirrors.

In its circular harmonics, a turn by φ multiplies each coefficient of frequency m by exp(−imφ), and a
mirror conjugates it. Reducing each frequency on its own keeps that so. The reduced code, stored as
interleaved real and imaginary parts, can then be turned by any angle at almost no cost.
"""

from dataclasses import dataclass

import numpy as np

from ..geometry import Group
from .filters import directions
from .recipe import Recipe


@dataclass(frozen=True)
class Harmonics:
    """The code is ``descriptor @ projection - offset``, normalised. Each pair of it has a frequency."""

    projection: np.ndarray
    offset: np.ndarray
    frequencies: np.ndarray


def fit_harmonics(descriptors: np.ndarray, families: list[int], recipe: Recipe) -> Harmonics:
    """Keep the strongest ``n_harmonics`` complex components of all frequencies, partly whitened."""
    groups = _groups(descriptors.shape[1], families, len(recipe.ring_radii), recipe.n_directions)
    bases = {count: _fourier_bases(count, recipe) for count in set(families)}
    by_group = [descriptors[:, columns] for columns, _ in groups]
    spectra = []
    for m in range(recipe.highest_frequency + 1):
        parts = [
            values @ bases[count][m].view(np.float32)
            for values, (_, count) in zip(by_group, groups, strict=True)
        ]
        z = np.concatenate(parts, axis=1).view(np.complex64)
        # Over a whole orbit only frequency 0 has a mean, and with mirrors every moment is real.
        mean = z.mean(axis=0) * (m == 0)
        mean = mean.real if recipe.reflections else mean
        z -= mean
        covariance = z.conj().T @ z / len(z)
        spectra.append((mean, *np.linalg.eigh(covariance.real if recipe.reflections else covariance)))

    variances = np.sort(np.concatenate([values for _, values, _ in spectra]))
    least = variances[-min(recipe.n_harmonics, len(variances))]
    projections, offsets, frequencies = [], [], []
    for m, (mean, values, vectors) in enumerate(spectra):
        kept = values >= least
        # The floor keeps rounding errors from being blown up where the data have few dimensions.
        scale = (np.abs(values[kept]) + 1e-4 * variances[-1] + 1e-10) ** -recipe.harmonic_whitening
        axes = vectors[:, kept] * scale * (1 if m else 0.5**0.5)  # m and −m are one coefficient
        projection = np.zeros((descriptors.shape[1], axes.shape[1]), np.complex64)
        start = 0
        for columns, count in groups:
            width = bases[count][m].shape[1]
            projection[columns] = bases[count][m] @ axes[start : start + width]
            start += width
        projections.append(projection)
        offsets.append(mean @ axes)
        frequencies += [m] * axes.shape[1]
    return Harmonics(
        np.concatenate(projections, axis=1).view(np.float32),
        np.concatenate(offsets).astype(np.complex64).view(np.float32),
        np.array(frequencies),
    )


def turn_codes(codes: np.ndarray, frequencies: np.ndarray, degrees: np.ndarray) -> np.ndarray:
    """The codes of the same images, turned by ``degrees``, which broadcasts against the leading axes."""
    phases = np.exp(-1j * np.radians(degrees)[..., None] * frequencies).astype(np.complex64)
    return (np.ascontiguousarray(codes).view(np.complex64) * phases).view(np.float32)


def mirror_codes(codes: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(codes).view(np.complex64).conj().view(np.float32)


def orbit(codes: np.ndarray, frequencies: np.ndarray, group: Group) -> np.ndarray:
    """Each code as every element of ``group`` moves it: (n, size) to (n, elements, size)."""
    starts = [codes, mirror_codes(codes)] if group.reflections else [codes]
    angles = group.angles[: group.n_rotations]
    return np.concatenate([turn_codes(start[:, None], frequencies, angles) for start in starts], axis=1)


def _groups(size: int, families: list[int], n_rings: int, n_angles: int) -> list[tuple[np.ndarray, int]]:
    """The sets of entries that rotations permute among themselves: a plane's family of filters on a ring."""
    entries = np.arange(size).reshape(-1, sum(families), n_rings, n_angles)
    return [
        (family[:, ring].ravel(), len(family))
        for plane in entries
        for family in np.split(plane, np.cumsum(families)[:-1])
        for ring in range(n_rings)
    ]


def _fourier_bases(n_orientations: int, recipe: Recipe) -> list[np.ndarray]:
    """For each frequency, orthonormal columns over a group's (orientation, position on the ring)."""
    n_angles = recipe.n_directions
    angles = directions(n_angles)
    # A filter that repeats after half a turn has only even frequencies. Nyquist's own has no phase.
    own = [k for k in range(1 - n_angles // 2, n_angles // 2) if k % (n_angles // n_orientations) == 0]
    bases = []
    for m in range(recipe.highest_frequency + 1):
        k = np.array([k for k in own if abs(m - k) < n_angles // 2])
        phases = angles[:n_orientations, None, None] * k + angles[:, None] * (m - k)
        columns = np.exp(-1j * phases).reshape(n_orientations * n_angles, len(k))
        bases.append(np.ascontiguousarray(columns / np.sqrt(len(columns)), np.complex64))
    return bases
