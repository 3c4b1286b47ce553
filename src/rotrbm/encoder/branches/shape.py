"""The shape branch: fixed oriented filters pooled on a polar grid, then an orbit-pooled RBM.

The filters and the windows are both spaced by a sixteenth of a turn, so turning the image by that much
only permutes the descriptor. It is computed once, and never on a turned image.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from array_api_compat import array_namespace
from scipy import sparse

from ...backend import Array
from ...geometry import Group
from ...geometry.frame import centred_grid
from ...kernels import fused
from .. import orbits
from ..filters import (
    along_rows,
    directions,
    edge_steering,
    gaussian_derivatives,
    jet,
    projected,
    rectify,
    ridge_steering,
)
from ..orbits import unit_length
from ..prepare.prepared import View
from .base import Axes, Branch, Described, Fitting


@dataclass(frozen=True, kw_only=True)
class Shape(Branch):
    reads = "outline"

    kind: str = "shape"

    # The first layer.
    n_directions: int = 16
    #: For each scale of the edges: its σ in pixels, and the power of the gradient's magnitude.
    edges: tuple[tuple[float, float], ...] = ((0.7, 0.6), (2.0, 1.2))
    #: They take the place of ``edges`` in planes whose side is under ``coarse_below``.
    coarse_edges: tuple[tuple[float, float], ...] = ((0.6, 0.8),)
    coarse_below: int = 40
    ridge_scale: float = 1.0
    ridge_weight: float = 1.0
    intensity_weight: float = 0.3
    ring_radii: tuple[float, ...] = (0.12, 0.36, 0.6, 0.84)
    window: float = 0.15
    #: Added to every pooled response, as a share of their mean, so that faint ripples do not count.
    floor: float = 0.05

    # The orbit-pooled layer.
    n_harmonics: int = 150
    highest_frequency: int = 10
    harmonic_whitening: float = 0.3
    n_rotations: int = 24
    n_units: int = 2_000
    temperature: float = 0.6
    kmeans_rounds: int = 2

    def sized(self, side: int, stretch: float, n_images: int) -> Self:
        edges = self.coarse_edges if side < self.coarse_below else self.edges
        return replace(self, side=side, edges=edges, n_units=min(self.n_units, n_images))

    @property
    def state(self) -> Axes:
        return {
            "projection": ("descriptor", "code"),
            "offset": ("code",),
            "frequencies": ("harmonics",),
            "weights": ("shape_values", "code"),
            "bias": ("shape_values",),
        }

    @property
    def _group(self) -> Group:
        return Group(self.n_rotations, self.reflections)

    def constants(self, learned: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        side = self.side
        angles = directions(self.n_directions)
        radii = np.array(self.ring_radii)
        centres = radii[:, None] * 1j * np.exp(1j * angles)
        distance = np.abs(centred_grid(side).reshape(-1, 1, 1) / (side / 2) - centres) / self.window
        windows = np.where(distance < 5, np.exp(-(distance**2) / 2), 0)
        windows *= radii[:, None] / windows.sum(axis=0)  # inner windows overlap more, so each counts for less
        views = orbits.view_tables(learned["frequencies"], self._group) if "frequencies" in learned else {}
        return views | {
            "windows": windows.reshape(side * side, -1).astype(np.float32),
            "edge_filters": np.stack([gaussian_derivatives(side, scale) for scale, _ in self.edges]),
            "ridge_filters": gaussian_derivatives(side, self.ridge_scale),
            "edge_steering": edge_steering(angles),
            "ridge_steering": self.ridge_weight * ridge_steering(angles[: len(angles) // 2]),
        }

    def describe(self, arrays: dict[str, Array], view: View) -> Array:
        """Unit vectors, laid out as (planes, filters, rings, angles)."""
        outline = view.outline
        xp = array_namespace(outline)
        planes = xp.reshape(outline, (-1, self.side, self.side))
        names = ("edge_filters", "ridge_filters", "edge_steering", "ridge_steering", "windows")
        powers = [power for _, power in self.edges]
        intensity = self.intensity_weight * self.n_directions
        arguments: list[Any] = [*(arrays[name] for name in names), powers, intensity]
        pooled = _pooled_responses(planes, *arguments)
        amounts = xp.reshape(pooled, (outline.shape[0], -1))
        mean = xp.mean(amounts, axis=1, keepdims=True)
        # The small constant blunts the square root's infinite slope, which would magnify rounding errors.
        lift = 1e-6 + self.floor * (mean + 1e-6)
        return xp.sqrt((amounts + lift) / ((mean + lift) * amounts.shape[1]))

    def fit(self, descriptors: np.ndarray, fitting: Fitting) -> dict[str, np.ndarray]:
        count = self.n_directions
        families = [count] * len(self.edges) + [count // 2, count // 2, 1]
        learned = _fit_harmonics(descriptors, families, self)
        codes = self.code(learned, descriptors)
        layer = learned["frequencies"], self._group
        centres = orbits.orbit_kmeans(
            codes, *layer, self.n_units, self.kmeans_rounds, fitting.rng, fitting.backend
        )
        # Each unit's odds of being on are a Gaussian kernel about its centre. The bias lets about one be on.
        scale = math.sqrt(self.temperature)
        learned["weights"] = centres / np.float32(scale)
        learned["bias"] = np.full(len(centres), -math.log(len(centres) * len(self._group)), np.float32)
        if fitting.cd_epochs:
            machine = orbits.pooled_machine(learned["weights"], learned["bias"], *layer, fitting.backend)
            learned |= orbits.refine(machine, codes / scale, fitting.cd_epochs, fitting.seed)
        return learned

    def code(self, arrays: dict[str, Array], descriptors: Array) -> Array:
        """The descriptors' circular harmonics, reduced so that turning an image only shifts their phases."""
        return unit_length(projected(descriptors, arrays["projection"]) - arrays["offset"])

    def activate(self, arrays: dict[str, Array], descriptors: Array) -> Described:
        code = self.code(arrays, descriptors)
        posterior = orbits.pooled_posterior(arrays, code / math.sqrt(self.temperature))
        return Described(unit_length(posterior), code)


def _fit_harmonics(descriptors: np.ndarray, families: list[int], shape: Shape) -> dict[str, np.ndarray]:
    """Keep the strongest ``n_harmonics`` complex components of all frequencies, partly whitened.

    ``families`` are the numbers of orientations of each kind of filter. The code is
    ``descriptor @ projection - offset``, and each pair of its entries has one of ``frequencies``.
    """
    bases = [_fourier_basis(m, families, shape) for m in range(shape.highest_frequency + 1)]
    # `descriptors @ basis` would make a transposed and complex copy of them all for each frequency.
    columns = np.ascontiguousarray(descriptors.T)
    spectra = []
    for m, basis in enumerate(bases):
        rows = basis.T.tocsr()
        coefficients = (rows.real @ columns + 1j * (rows.imag @ columns)).T
        # Over a whole orbit only frequency 0 has a mean, and with mirrors every moment is real.
        mean = coefficients.mean(axis=0) if m == 0 else np.zeros_like(coefficients[0])
        mean = mean.real if shape.reflections else mean
        centred = coefficients - mean
        covariance = centred.conj().T @ centred / len(centred)
        spectra.append((mean, *np.linalg.eigh(covariance.real if shape.reflections else covariance)))

    variances = np.sort(np.concatenate([values for _, values, _ in spectra]))
    least = variances[-min(shape.n_harmonics, len(variances))]
    floor = 1e-4 * variances[-1] + 1e-10  # or rounding errors blow up where the data have few dimensions
    projections, offsets, frequencies = [], [], []
    for m, (mean, values, vectors) in enumerate(spectra):
        kept = values >= least
        axes = vectors[:, kept] * (np.abs(values[kept]) + floor) ** -shape.harmonic_whitening
        if m == 0:  # any other frequency stands for both m and −m
            axes *= math.sqrt(0.5)
        projections.append(bases[m] @ axes)
        offsets.append(mean @ axes)
        frequencies += [m] * axes.shape[1]
    return {
        "projection": np.hstack(projections).astype(np.complex64, order="C").view(np.float32),
        "offset": np.hstack(offsets).astype(np.complex64).view(np.float32),
        "frequencies": np.array(frequencies),
    }


def _fourier_basis(m: int, families: list[int], shape: Shape) -> sparse.csr_array:
    """Orthonormal columns of frequency ``m`` over a descriptor's (orientation, ring, place on the ring)."""
    n_angles = shape.n_directions
    angles = directions(n_angles)
    rings = np.eye(len(shape.ring_radii))
    blocks = []
    for count in families:
        # A filter that repeats after half a turn has only even frequencies. Nyquist's own has no phase.
        k = np.arange(1 - n_angles // 2, n_angles // 2)
        k = k[(k % (n_angles // count) == 0) & (np.abs(m - k) < n_angles // 2)]
        phases = angles[:count, None, None] * k + angles[:, None] * (m - k)
        waves = np.exp(-1j * phases) / math.sqrt(count * n_angles)
        block = np.einsum("oak,rs->orask", waves, rings)
        blocks.append(sparse.coo_array(block.reshape(count * len(rings) * n_angles, -1)))
    return sparse.block_diag(blocks, "csr", np.complex64)


@fused("shape")
def _pooled_responses(
    planes: Array,
    edge_filters: Array,
    ridge_filters: Array,
    edge_steering: Array,
    ridge_steering: Array,
    windows: Array,
    powers: list[float],
    intensity: float,
) -> Array:
    """(planes, side, side) to (planes, filters, windows): each scale's edges, the ridges, and brightness."""
    xp = array_namespace(planes)
    maps = []
    for scale, power in enumerate(powers):
        gradient = jet(planes, edge_filters[scale], 1)
        energy = gradient[:, :1] ** 2 + gradient[:, 1:] ** 2 + 1e-8
        # The cube sharpens the tuning to direction; the magnitude is set to end at its own power.
        along = rectify(edge_steering @ (gradient * xp.exp((power / 3 - 1) / 2 * xp.log(energy))))
        maps.append(along * along * along)
    derivatives = jet(planes, ridge_filters, 2)
    maps += [rectify(ridge_steering @ derivatives[:, 2:5]), intensity * xp.abs(derivatives[:, 5:])]
    return xp.concat([along_rows(one, windows.T) for one in maps], axis=1)
