"""The core's RBM on upright patches: its visible vectors, its training, and the statistics of eq. 3."""

import math

import numpy as np
from array_api_compat import array_namespace

from ..backend import Array, Backend
from ..geometry import Group, stationary_action
from ..kernels import fused
from ..rbm.mixture import SoftmaxMachine
from ..rbm.parameters import Layout, Parameters
from ..rbm.training import Hyperparameters, Orientation, Trainer, TrainingData
from .filters import signed_power
from .patches import Patches
from .recipe import PatchRecipe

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


def compressed(patches: Patches, floor: Array, power: float) -> Array:
    """Each patch's pattern, with its contrast partly divided out, and then its means."""
    xp = array_namespace(patches.means)
    gain = xp.exp(-power * xp.log(patches.contrast + floor))
    return xp.concat([patches.patterns * gain, patches.means], axis=1)


def fit_layer(
    patches: Patches, recipe: PatchRecipe, rng: np.random.Generator, backend: Backend
) -> dict[str, np.ndarray]:
    floor = np.array([recipe.contrast_floor * patches.contrast.mean() + 1e-4], np.float32)
    rows = compressed(patches, floor, recipe.contrast_power).mT.reshape(patches.contrast.size, -1)
    chances = (patches.contrast / (patches.contrast + floor)).ravel().astype(float)
    rows = rows[rng.choice(len(rows), min(recipe.n_patches, len(rows)), p=chances / chances.sum())]
    mean, axes = _visible_axes(rows.astype(float), patches.means.shape[1], recipe)
    visible = ((rows - mean) @ axes.T).astype(np.float32)
    squares = np.sum(visible**2, axis=1)
    visible = visible[squares <= min(np.quantile(squares, 0.998), _LONGEST**2) + squares.min()]

    machine = _seeded_machine(visible, recipe.n_patch_units, rng, backend)
    settings = Hyperparameters(
        orientation=Orientation.NONE,
        n_epochs=recipe.patch_epochs,
        batch_size=500,
        learning_rate=recipe.patch_learning_rate,
        seed=int(rng.integers(2**31)),
    )
    for _ in Trainer(machine, settings).epochs(
        TrainingData(len(visible), visible.__getitem__), settings.n_epochs
    ):
        pass
    weights, bias = (
        backend.to_numpy(x[0]) for x in (machine.parameters.weights, machine.parameters.hidden_bias)
    )
    usual = posterior({"weights": weights, "bias": bias[:, None]}, visible.T[None])[0].mean(axis=1)
    # About c, the units' means are their weights.
    offset = axes @ mean + backend.to_numpy(machine.parameters.visible_bias[0])
    bias = bias + weights @ backend.to_numpy(machine.parameters.visible_bias[0])
    learned = (floor, axes, offset[:, None], weights, bias[:, None], usual[:, None] + 1e-3)
    return {name: np.array(array, np.float32) for name, array in zip(STATE, learned, strict=True)}


def posterior(layer: dict[str, Array], visible: Array) -> Array:
    """p(h | v) as ``SoftmaxMachine`` has it, but as a pure function of (n, visible, positions)."""
    xp = array_namespace(visible)
    inputs = layer["weights"] @ visible + layer["bias"]
    # The clip keeps denormal numbers, which are slow, out of the products that follow.
    odds = xp.exp(xp.maximum(inputs - xp.max(inputs, axis=1, keepdims=True), xp.full_like(inputs[0, 0], -30)))
    return odds / xp.sum(odds, axis=1, keepdims=True)


def statistics(layer: dict[str, Array], patches: Patches, rings: Array, recipe: PatchRecipe) -> Array:
    """For each image and ring, ⟨h⟩, ⟨h vᵀ⟩ and ⟨h (v²)ᵀ⟩ over its patches, less what the model expects.

    The first two are the gradients of eqs. 4 and 3, and the last is the one for the units' variances.
    Together they are the image's Fisher vector.
    """
    xp, n = array_namespace(patches.means), patches.means.shape[0]
    floor, axes, offset, means, bias = (
        layer[name] for name in ("floor", "axes", "offset", "weights", "bias")
    )
    sums = _moments(*patches, rings, floor, axes, offset, means, bias, recipe.contrast_power)
    counts, first, second = sums[..., :1], sums[..., 1 : 1 + means.shape[1]], sums[..., 1 + means.shape[1] :]
    spread = second - 2 * first * means + counts * (means * means - recipe.usual_spread)
    gradient = xp.concat([counts - layer["usual"], first - counts * means, spread * 0.5**0.5], axis=3)
    gradient = xp.reshape(gradient / xp.sqrt(layer["usual"]), (n, -1))
    # Dividing by how common a unit is, and a signed root, let a few odd patches count beside many plain ones.
    return signed_power(gradient, recipe.pooling_power, 1e-3)


@fused("patches")
def _moments(
    means: Array,
    patterns: Array,
    contrast: Array,
    rings: Array,
    floor: Array,
    axes: Array,
    offset: Array,
    weights: Array,
    bias: Array,
    contrast_power: float,
) -> Array:
    """(n, rings, units, 1 + 2 visible): the sums of h, h v and h v² over the patches of each ring."""
    xp = array_namespace(means)
    visible = axes @ compressed(Patches(means, patterns, contrast), floor, contrast_power) - offset
    shares = rings * (contrast / (contrast + floor))  # flat patches, mostly background, count for little
    powers = xp.concat([xp.ones_like(visible[:, :1]), visible, visible * visible], axis=1)
    hidden = posterior({"weights": weights, "bias": bias}, visible)
    return hidden[:, None] @ (powers[:, None] * shares[:, :, None]).mT


def _visible_axes(rows: np.ndarray, n_means: int, recipe: PatchRecipe) -> tuple[np.ndarray, np.ndarray]:
    """A partly whitening PCA, scaled so that a unit's variance of 1 suits the spread of the patches."""
    mean, variances = rows.mean(axis=0), rows.var(axis=0) + 1e-12
    scale = np.ones(len(mean))
    scale[-n_means:] = recipe.mean_weight * math.sqrt(variances[:-n_means].sum() / variances[-n_means:].sum())
    centred = (rows - mean) * scale
    values, vectors = np.linalg.eigh(centred.T @ centred / len(rows))
    values, vectors = np.abs(values[::-1][: recipe.n_visible]), vectors[:, ::-1][:, : recipe.n_visible]
    stretch = (values + 1e-3 * values[0] + 1e-12) ** -recipe.visible_whitening
    stretch /= math.sqrt(recipe.patch_temperature * np.mean(values * stretch**2)) + 1e-6
    return mean, (vectors * stretch).T * scale


def _seeded_machine(
    visible: np.ndarray, count: int, rng: np.random.Generator, backend: Backend
) -> SoftmaxMachine:
    """Equally likely units at patches that lie far apart, as k-means++ chooses them."""
    pool = visible[:3_000]
    means, squares = [], np.ones(len(pool))
    for number in range(count):
        means.append(pool[rng.choice(len(pool), p=squares / squares.sum())])
        to_new = np.sum((pool - means[-1]) ** 2, axis=1, dtype=float) + 1e-9
        squares = np.minimum(squares, to_new) if number else to_new
    size = visible.shape[1]
    parameters = Parameters(Layout((1, count, size), (1, count), (1, size)), backend)
    parameters.weights[0] = backend.asarray(means)
    parameters.hidden_bias[0] = backend.asarray(-np.sum(np.square(means), axis=1) / 2)
    return SoftmaxMachine(stationary_action(Group(), (size, 1, 1), backend), parameters, gaussian=True)
