"""The measurement branch: how large an object is, and how bright and how rough each channel is."""

from dataclasses import dataclass

import numpy as np
from array_api_compat import array_namespace

from ...backend import Array
from ..filters import gaussian_derivatives, radii, rectify, separable
from ..prepare.prepared import View
from .base import Axes, Branch, Described, Fitting


@dataclass(frozen=True, kw_only=True)
class Measurements(Branch):
    """Unlike the other branches' features, these keep their length, so blank and junk images lie far out."""

    reads = "linear"
    normalises = False

    kind: str = "measurements"
    #: Its share is its weight times this power of the number of independent channels, up to ``most_share``.
    #: The colours of one stain say little more than grey, but dyes do.
    channel_power: float = 1.5
    most_share: float = 0.4
    quantiles: tuple[float, ...] = (0.1, 0.3, 0.5, 0.7, 0.9, 0.97, 0.995)
    roughness_scale: float = 0.8

    @property
    def state(self) -> Axes:
        return {"measurements_scale": ("measurements_values",)}

    def constants(self, learned: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        inside = np.flatnonzero(radii(self.side) < 1)
        return {
            "measurements_inside": inside,
            "measurements_ranks": (np.array(self.quantiles) * len(inside)).astype(np.int64),
            "measurements_filters": gaussian_derivatives(self.side, self.roughness_scale),
        }

    def describe(self, arrays: dict[str, Array], view: View) -> Array:
        """The logs of the area and the channels' totals, then roughness, quantiles and the log radius."""
        planes = view.linear
        xp = array_namespace(planes)
        inside = arrays["measurements_inside"]
        values = xp.take(xp.reshape(planes, (*planes.shape[:2], -1)), inside, axis=2)
        amounts = rectify(values)
        mean = xp.mean(amounts, axis=1, keepdims=True)
        covered = mean / (mean + 0.1 * xp.max(mean, axis=2, keepdims=True) + 1e-3)
        totals = xp.sum(xp.concat([covered, amounts], axis=1), axis=2)
        log_totals = xp.log(totals + 0.1) + 2 * xp.log(view.pixel)
        smoothing, derivative = arrays["measurements_filters"][:1], arrays["measurements_filters"][1:2]
        squares = (
            separable(planes, smoothing, derivative) ** 2 + separable(planes, derivative, smoothing) ** 2
        )
        slopes = xp.take(xp.reshape(squares, (*planes.shape[:2], -1)), inside, axis=2)
        roughness = xp.log(xp.mean(slopes, axis=2) + 1e-5)
        quantiles = xp.take(xp.sort(values, axis=2, stable=False), arrays["measurements_ranks"], axis=2)
        roots = xp.reshape(quantiles / xp.sqrt(xp.abs(quantiles) + 0.02), (planes.shape[0], -1))
        return xp.concat([log_totals, roughness, roots, view.measured], axis=1)

    def fit(self, descriptors: np.ndarray, fitting: Fitting) -> dict[str, np.ndarray]:
        """Standardise. The area and the totals count double, being few beside the quantiles."""
        n_planes = (descriptors.shape[1] - 2) // (2 + len(self.quantiles))
        scale = 1 / (descriptors.std(axis=0) + 0.02)
        scale[: 1 + n_planes] *= 2
        return {"measurements_scale": scale}

    def activate(self, arrays: dict[str, Array], descriptors: Array) -> Described:
        return Described(descriptors * arrays["measurements_scale"])
