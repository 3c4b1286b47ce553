"""The patch branch: the papers' model on upright patches of several sizes, pooled in rings.

A patch is the image under a Gaussian window, in the Laguerre-Gauss basis. Turning the patch by φ multiplies
its coefficients of frequency m by exp(imφ), and mirroring it conjugates them. The basis is a linear mix of
separable Hermite functions, so the patches of a whole image take three matrix products.
"""

import math
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple, Self

import numpy as np
from array_api_compat import array_namespace
from scipy.special import eval_genlaguerre, eval_hermite

from ...backend import Array, Backend
from ...geometry import Group, stationary_action
from ...geometry.frame import centred_grid
from ...kernels import fused
from ...rbm.mixture import SoftmaxMachine
from ...rbm.parameters import Layout, Parameters
from ...rbm.training import Hyperparameters, Orientation, Trainer, TrainingData
from ..filters import along_rows, mixed, radii, signed_power
from ..orbits import unit_length
from ..prepare.prepared import View
from .base import Axes, Branch, Fitting

# Longer visible vectors are freaks. Each would claim a unit, and make its training unstable.
_LONGEST = 25
#: The arrays of one layer, and their axes.
STATE = {
    "floor": (),
    "axes": ("visible", "patch"),
    "offset": ("visible", "one"),
    "weights": ("units", "visible"),
    "bias": ("units", "one"),
    "usual": ("units", "one"),
}


class Patches(NamedTuple):
    """The last axis runs over the positions in the inscribed disc."""

    means: Array  # (n, planes, positions)
    patterns: Array  # (n, planes × the other coefficients, positions), upright
    contrast: Array  # (n, 1, positions): the norm of a pattern


@dataclass(frozen=True, kw_only=True)
class Patch(Branch):
    kind: str = "patch"
    most_images: int = 1_500

    #: For each scale: the window's σ in pixels, the positions along a side, and how many of the channels'
    #: principal components it sees. Cameras and JPEG keep no colour at the finest scale.
    scales: tuple[tuple[float, int, int], ...] = ((1.2, 26, 1), (2.5, 16, 6))
    order: int = 4
    fade: float = 0.1
    colour_whitening: float = 0.25
    contrast_power: float = 0.8
    contrast_floor: float = 0.1  # of the mean contrast
    mean_weight: float = 0.9

    # Each scale's RBM.
    n_visible: int = 12
    visible_whitening: float = 0.35
    temperature: float = 1.0
    n_units: int = 32
    n_patches: int = 12_000
    epochs: int = 10
    learning_rate: float = 0.3

    # Pooling.
    rings: tuple[float, ...] = (0.1, 0.45, 0.85)
    ring_width: float = 0.22
    #: Patches fade out over this share of the radius. At the circle they see corners, which a turn loses.
    margin: float = 0.12
    pooling_power: float = 0.3
    usual_spread: float = 0.5  # of patches about a unit's mean, beside the unit's variance of 1

    def sized(self, side: int, stretch: float, n_images: int) -> Self:
        scales = tuple((stretch * sigma, grid, n_planes) for sigma, grid, n_planes in self.scales)
        return replace(self, side=side, scales=scales)

    @property
    def state(self) -> Axes:
        state: Axes = {"patch_colours": ("planes", "planes")}
        for scale in range(len(self.scales)):
            for name, axes in STATE.items():
                state[f"patch_{scale}_{name}"] = tuple(f"{axis}_{scale}" for axis in axes)
        return state

    def constants(self, learned: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        arrays: dict[str, np.ndarray] = {}
        for scale, (sigma, positions, _) in enumerate(self.scales):
            grid = min(positions, math.ceil(self.side / sigma))
            filters, mix = patch_filters(self.side, sigma, grid, self.order)
            inside = np.flatnonzero(radii(grid) < 1)
            radius = radii(grid)[inside]
            rings = np.exp(-(((radius - np.array(self.rings)[:, None]) / self.ring_width) ** 2) / 2)
            rings *= np.clip((1 - radius) / self.margin, 0, 1)
            rings = (rings / rings.sum(axis=1, keepdims=True)).astype(np.float32)
            own = {"filters": filters, "mix": mix, "inside": inside, "rings": rings}
            arrays |= {f"patch_{scale}_{name}": array for name, array in own.items()}
        return arrays

    def start(self, arrays: dict[str, np.ndarray], view: View, fitting: Fitting) -> dict[str, np.ndarray]:
        """Decorrelate the channels, and train an RBM on the patches of each scale."""
        pixels = np.moveaxis(view.detail[:, :, ::2, ::2], 1, 3).reshape(-1, view.detail.shape[1])
        variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(pixels.T)))
        relative = np.abs(variances) / (variances[-1] + 1e-12) + 1e-4
        colours = (axes * relative**-self.colour_whitening).T[::-1]
        signs = np.where(colours.sum(axis=1, keepdims=True) < 0, -1, 1)
        learned = {"patch_colours": (signs * colours).astype(np.float32)}
        for scale, planes in enumerate(self.planes(arrays | learned, view)):
            layer = fit_layer(self._patches(arrays, planes, scale), self, fitting.rng, fitting.backend)
            learned |= {f"patch_{scale}_{name}": array for name, array in layer.items()}
        return learned

    def describe(self, arrays: dict[str, Array], view: View) -> Array:
        parts = []
        for scale, planes in enumerate(self.planes(arrays, view)):
            layer = {name: arrays[f"patch_{scale}_{name}"] for name in STATE}
            fixed = (arrays[f"patch_{scale}_{name}"] for name in ("filters", "mix", "inside", "rings"))
            settings = self.order, self.reflections, self.fade, self.contrast_power, self.usual_spread
            arguments: list[Any] = [*fixed, *layer.values(), *settings]
            gradients = _pooled_gradients(planes, *arguments)
            # A signed root lets a few odd patches count beside many plain ones.
            parts.append(unit_length(signed_power(gradients, self.pooling_power, 1e-3)))
        return array_namespace(view.detail).concat(parts, axis=1)

    def planes(self, arrays: dict[str, Array], view: View) -> list[Array]:
        """What each scale sees."""
        colours = mixed(arrays["patch_colours"], view.detail)
        return [colours[:, :count] for _, _, count in self.scales]

    def _patches(self, arrays: dict[str, Array], planes: Array, scale: int) -> Patches:
        filters = (arrays[f"patch_{scale}_{name}"] for name in ("filters", "mix", "inside"))
        return turn_upright(harmonics(planes, *filters), self.order, self.reflections, self.fade)


def frequencies(order: int) -> list[int]:
    """The frequency of each complex coefficient of a patch."""
    return [m for m in range(order + 1) for _ in range((order - m) // 2 + 1)]


def _hermite(distances: np.ndarray, order: int) -> np.ndarray:
    bell = np.where(np.abs(distances) < 6, np.exp(-(distances**2) / 2), 0)
    scales = [math.sqrt(2**k * math.factorial(k) * math.sqrt(math.pi)) for k in range(order + 1)]
    return np.stack([eval_hermite(k, distances) * bell / scale for k, scale in enumerate(scales)])


@lru_cache(maxsize=32)
def patch_filters(side: int, sigma: float, grid: int, order: int) -> tuple[np.ndarray, np.ndarray]:
    """Hermite functions at ``grid`` symmetric places along an axis, and the mix that makes them harmonics.

    The mix gives the mean, the other real coefficients, then the real and the imaginary parts of the rest.
    """
    centres = (np.arange(grid) + 0.5) * side / grid - 0.5
    filters = _hermite((np.arange(side) - centres[:, None]) / sigma, order) / sigma
    step = 0.25
    ms = frequencies(order)
    z = centred_grid(57) * step
    hermite = _hermite(z[0].real, order) * step
    squares = np.abs(z) ** 2
    rows = []
    for index, m in enumerate(ms):
        radial = index - ms.index(m)
        function = (-1) ** radial * z**m * eval_genlaguerre(radial, m, squares) * np.exp(-squares / 2)
        function *= (math.sqrt(2) if m else 1) / (step * np.linalg.norm(function))
        rows.append((hermite @ function @ hermite.T).ravel())
    mix = np.concatenate([np.real(rows), np.imag(rows)[ms.count(0) :]])
    # Only the first row may answer to a flat patch.
    sums = hermite.sum(axis=1)
    flat = mix @ np.outer(sums, sums).ravel()
    mix /= flat[0]
    mix[1:] -= flat[1:, None] / flat[0] * mix[0]
    return filters.reshape(-1, side).astype(np.float32), mix.astype(np.float32)


@fused("patches")
def harmonics(planes: Array, filters: Array, mix: Array, inside: Array) -> Array:
    """(n, planes, side, side) to (n, planes, coefficients, positions ``inside``)."""
    xp = array_namespace(planes)
    count = math.isqrt(mix.shape[1])
    grid = filters.shape[0] // count
    products = xp.reshape(
        filters @ along_rows(planes, filters), (*planes.shape[:2], count, grid, count, grid)
    )
    products = xp.reshape(xp.permute_dims(products, (0, 1, 2, 4, 3, 5)), (*planes.shape[:2], count**2, -1))
    return xp.take(mix @ products, inside, axis=3)


def turn_upright(coefficients: Array, order: int, reflections: bool, fade: float) -> Patches:
    """Turn each patch, in all planes together, so that the first plane's gradient points one way.

    Where the gradient is under ``fade`` of the contrast, it gives no sure direction, and all that depends on
    a direction fades out. So rounding cannot flip a patch, and quarter turns stay exact.
    """
    return Patches(coefficients[:, :, 0], *_upright_patterns(coefficients, order, reflections, fade))


@fused("patches")
def _upright_patterns(coefficients: Array, order: int, reflections: bool, fade: float) -> tuple[Array, Array]:
    xp = array_namespace(coefficients)
    ms = frequencies(order)
    first = ms.count(0)  # the first complex coefficient
    real = coefficients[:, :, first : len(ms)]
    imaginary = coefficients[:, :, len(ms) :]
    energy = xp.sum(coefficients[:, :, 1:] ** 2, axis=(1, 2), keepdims=True) + 1e-8
    x = real[:, :1, :1]
    y = imaginary[:, :1, :1]
    length = xp.sqrt(x * x + y * y + fade**2 * energy + 1e-8)
    powers = [(x / length, y / length)]
    for _ in range(order - 1):
        cos, sin = powers[-1]
        c, s = powers[0]
        powers.append((cos * c - sin * s, sin * c + cos * s))
    cos, sin = (xp.concat([powers[m - 1][part] for m in ms[first:]], axis=2) for part in (0, 1))
    real, imaginary = real * cos + imaginary * sin, imaginary * cos - real * sin
    if reflections:  # mirror it too, so that frequency 2 leans one way
        lean = imaginary[:, :1, ms.index(2) - first, None]
        imaginary = imaginary * (lean / xp.sqrt(lean * lean + (fade / 2) ** 2 * energy + 1e-8))
    patterns = xp.concat([coefficients[:, :, 1:first], real, imaginary], axis=2)
    patterns = xp.reshape(patterns, (patterns.shape[0], -1, patterns.shape[3]))
    return patterns, xp.sqrt(energy[:, 0])


def compressed(patches: Patches, floor: Array, power: float) -> Array:
    """Each patch's pattern, with its contrast partly divided out, and then its means."""
    xp = array_namespace(patches.means)
    gain = xp.exp(-power * xp.log(patches.contrast + floor))
    return xp.concat([patches.patterns * gain, patches.means], axis=1)


def fit_layer(
    patches: Patches, branch: Patch, rng: np.random.Generator, backend: Backend
) -> dict[str, np.ndarray]:
    floor = np.array([branch.contrast_floor * patches.contrast.mean() + 1e-4], np.float32)
    rows = compressed(patches, floor, branch.contrast_power).mT.reshape(patches.contrast.size, -1)
    chances = (patches.contrast / (patches.contrast + floor)).ravel().astype(float)
    rows = rows[rng.choice(len(rows), min(branch.n_patches, len(rows)), p=chances / chances.sum())]
    mean, axes = _visible_axes(rows.astype(float), patches.means.shape[1], branch)
    visible = ((rows - mean) @ axes.T).astype(np.float32)
    squares = np.sum(visible**2, axis=1)
    visible = visible[squares <= min(np.quantile(squares, 0.998), _LONGEST**2) + squares.min()]

    machine = _seeded_machine(visible, branch.n_units, rng, backend)
    settings = Hyperparameters(
        orientation=Orientation.NONE,
        n_epochs=branch.epochs,
        batch_size=500,
        learning_rate=branch.learning_rate,
        seed=int(rng.integers(2**31)),
    )
    data = TrainingData(len(visible), visible.__getitem__)
    for _ in Trainer(machine, settings).epochs(data, settings.n_epochs):
        pass
    weights = backend.to_numpy(machine.parameters.weights[0])
    bias = backend.to_numpy(machine.parameters.hidden_bias[0])
    visible_bias = backend.to_numpy(machine.parameters.visible_bias[0])
    usual = posterior({"weights": weights, "bias": bias[:, None]}, visible.T[None])[0].mean(axis=1)
    # About the visible bias, the units' means are their weights.
    offset = axes @ mean + visible_bias
    bias = bias + weights @ visible_bias
    learned = (floor, axes, offset[:, None], weights, bias[:, None], usual[:, None] + 1e-3)
    return {name: np.array(array, np.float32) for name, array in zip(STATE, learned, strict=True)}


def posterior(layer: dict[str, Array], visible: Array) -> Array:
    """p(h | v) as ``SoftmaxMachine`` has it, but as a pure function of (n, visible, positions)."""
    xp = array_namespace(visible)
    inputs = layer["weights"] @ visible + layer["bias"]
    # The clip keeps denormal numbers, which are slow, out of the products that follow.
    odds = xp.exp(xp.maximum(inputs - xp.max(inputs, axis=1, keepdims=True), xp.full_like(inputs[0, 0], -30)))
    return odds / xp.sum(odds, axis=1, keepdims=True)


def statistics(
    layer: dict[str, Array], patches: Patches, rings: Array, contrast_power: float, usual_spread: float
) -> Array:
    """For each image and ring, ⟨h⟩, ⟨h vᵀ⟩ and ⟨h (v²)ᵀ⟩ over its patches, less what the model expects.

    The first two are the gradients of eqs. 4 and 3, and the last is the one for the units' variances.
    Together they are the image's Fisher vector.
    """
    xp = array_namespace(patches.means)
    means = layer["weights"]
    visible = layer["axes"] @ compressed(patches, layer["floor"], contrast_power) - layer["offset"]
    # Flat patches, mostly background, count for little.
    shares = rings * (patches.contrast / (patches.contrast + layer["floor"]))
    powers = xp.concat([xp.ones_like(visible[:, :1]), visible, visible * visible], axis=1)
    sums = posterior(layer, visible)[:, None] @ (powers[:, None] * shares[:, :, None]).mT
    counts = sums[..., :1]
    first = sums[..., 1 : 1 + means.shape[1]]
    second = sums[..., 1 + means.shape[1] :]
    spread = second - 2 * first * means + counts * (means * means - usual_spread)
    gradients = xp.concat([counts - layer["usual"], first - counts * means, spread * 0.5**0.5], axis=3)
    # The rarer a unit is, the more it counts.
    return xp.reshape(gradients / xp.sqrt(layer["usual"]), (sums.shape[0], -1))


@fused("patches")
def _pooled_gradients(
    planes: Array,
    filters: Array,
    mix: Array,
    inside: Array,
    rings: Array,
    floor: Array,
    axes: Array,
    offset: Array,
    weights: Array,
    bias: Array,
    usual: Array,
    order: int,
    reflections: bool,
    fade: float,
    contrast_power: float,
    usual_spread: float,
) -> Array:
    """From planes to ``statistics`` in one step, so that the kernel can keep the patches in the cache."""
    layer = dict(zip(STATE, (floor, axes, offset, weights, bias, usual), strict=True))
    patches = turn_upright(harmonics(planes, filters, mix, inside), order, reflections, fade)
    return statistics(layer, patches, rings, contrast_power, usual_spread)


def _visible_axes(rows: np.ndarray, n_means: int, branch: Patch) -> tuple[np.ndarray, np.ndarray]:
    """A partly whitening PCA, scaled so that a unit's variance of 1 suits the spread of the patches."""
    mean = rows.mean(axis=0)
    variances = rows.var(axis=0) + 1e-12
    scale = np.ones(len(mean))
    scale[-n_means:] = branch.mean_weight * math.sqrt(variances[:-n_means].sum() / variances[-n_means:].sum())
    centred = (rows - mean) * scale
    values, vectors = np.linalg.eigh(centred.T @ centred / len(rows))
    values = np.abs(values[::-1][: branch.n_visible])
    vectors = vectors[:, ::-1][:, : branch.n_visible]
    stretch = (values + 1e-3 * values[0] + 1e-12) ** -branch.visible_whitening
    stretch /= math.sqrt(branch.temperature * np.mean(values * stretch**2)) + 1e-6
    return mean, (vectors * stretch).T * scale


def _seeded_machine(
    visible: np.ndarray, count: int, rng: np.random.Generator, backend: Backend
) -> SoftmaxMachine:
    """Equally likely units at patches that lie far apart, as k-means++ chooses them."""
    pool = visible[:3_000]
    means = []
    squares = np.ones(len(pool))
    for number in range(count):
        means.append(pool[rng.choice(len(pool), p=squares / squares.sum())])
        to_new = np.sum((pool - means[-1]) ** 2, axis=1, dtype=float) + 1e-9
        squares = np.minimum(squares, to_new) if number else to_new
    size = visible.shape[1]
    parameters = Parameters(Layout((1, count, size), (1, count), (1, size)), backend)
    parameters.weights[0] = backend.asarray(means)
    parameters.hidden_bias[0] = backend.asarray(-np.sum(np.square(means), axis=1) / 2)
    return SoftmaxMachine(stationary_action(Group(), (size, 1, 1), backend), parameters, gaussian=True)
