"""The second layer: the core's orbit-pooled RBM, with Gaussian visible units, over the harmonic code."""

import math
from functools import partial

import numpy as np
from array_api_compat import array_namespace
from scipy import sparse

from .._parallel import ordered_map
from ..backend import Array, Backend
from ..geometry import Action, Group
from ..geometry.action import ViewPlan
from ..kernels import fused
from ..rbm.parameters import Layout, Parameters
from ..rbm.pooled import PooledMachine
from ..rbm.training import Hyperparameters, Orientation, Trainer, TrainingData
from .filters import along_rows
from .harmonics import orbit

_CHUNK = 256


def unit_length(vectors: Array) -> Array:
    xp = array_namespace(vectors)
    return vectors / xp.sqrt(xp.sum(vectors * vectors, axis=-1, keepdims=True) + 1e-20)


def orbit_kmeans(
    codes: np.ndarray,
    frequencies: np.ndarray,
    group: Group,
    count: int,
    rounds: int,
    rng: np.random.Generator,
    backend: Backend,
) -> np.ndarray:
    """Spherical k-means in which each code joins a centre in whichever orientation suits it best."""
    centres, tables = codes[rng.permutation(len(codes))[:count]], view_tables(frequencies, group)
    own, partner, swap = tables.values()
    moved = backend.asarray(own), backend.asarray(partner), backend.indices(swap)
    size = _CHUNK if backend.on_host else 8 * _CHUNK
    chunks = [backend.asarray(chunk) for chunk in np.split(codes, range(size, len(codes), size))]

    def nearest(centres: Array, chunk: Array) -> np.ndarray:
        return backend.to_numpy(_best_inputs(chunk, centres, *moved).argmax(1))

    for _ in range(rounds if count < len(codes) else 0):
        found = ordered_map(partial(nearest, backend.asarray(centres)), chunks, backend.lib is np)
        chosen, partners = np.concatenate(list(found)), codes[:, swap]
        view = ((codes * centres[chosen]) @ own.T + (partners * centres[chosen]) @ partner.T).argmax(axis=1)
        members = sparse.csr_array(
            (np.ones(len(codes), np.float32), (chosen, range(len(codes)))), (count, len(codes))
        )
        # A centre that gets no member stays where it is.
        centres = unit_length(members @ (codes * own[view] + partners * partner[view]) + 1e-3 * centres)
    return centres


def kernel_units(centres: np.ndarray, group: Group, temperature: float) -> tuple[np.ndarray, np.ndarray]:
    """Weights and biases whose odds of being on are Gaussian kernels about ``centres``.

    The visible vector is the code over √temperature. The bias lets about one unit be on at a time.
    """
    weights = centres / np.float32(math.sqrt(temperature))
    return weights, np.full(len(centres), -math.log(len(centres) * len(group)), np.float32)


def pooled_machine(
    weights: np.ndarray, bias: np.ndarray, frequencies: np.ndarray, group: Group, backend: Backend
) -> PooledMachine:
    """The layer as a machine of the core, whose group acts on codes instead of pixels."""
    count, size = weights.shape
    moves = orbit(np.eye(size, dtype=np.float32), frequencies, group).transpose(1, 0, 2).reshape(-1, size)
    gather = np.arange(len(moves)).reshape(len(group), size)
    action = Action(ViewPlan(size, np.arange(size), sparse.csr_array(moves), gather), backend)
    parameters = Parameters(Layout((1, count, size), (1, count), (1, size)), backend)
    parameters.weights[0], parameters.hidden_bias[0] = backend.asarray(weights), backend.asarray(bias)
    return PooledMachine(action, parameters, True)


def refine(
    machine: PooledMachine, visible: np.ndarray, n_epochs: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Go on from the present weights by contrastive divergence, and return the new weights and biases."""
    settings = Hyperparameters(
        orientation=Orientation.NONE, n_epochs=n_epochs, batch_size=100, learning_rate=0.05, seed=seed
    )
    for _ in Trainer(machine, settings).epochs(TrainingData(len(visible), visible.__getitem__), n_epochs):
        pass
    to_numpy = machine.backend.to_numpy
    return to_numpy(machine.parameters.weights[0]).copy(), to_numpy(machine.parameters.hidden_bias[0]).copy()


def view_tables(frequencies: np.ndarray, group: Group) -> dict[str, np.ndarray]:
    """View g of a code is ``code * own[g] + code[swap] * partner[g]``: a 2 × 2 block for each pair."""
    angles = np.radians(group.angles)[:, None] * frequencies
    cos, sin, sign = np.cos(angles), np.sin(angles), np.where(group.mirrored, -1, 1)[:, None]
    return {
        "own": np.stack([cos, sign * cos], axis=2).reshape(len(group), -1).astype(np.float32),
        "partner": np.stack([-sin, sign * sin], axis=2).reshape(len(group), -1).astype(np.float32),
        "swap": np.arange(2 * len(frequencies)) ^ 1,
    }


def pooled_posterior(arrays: dict[str, Array], visible: Array) -> Array:
    """Σ_s p(h_js = 1 | v), as ``PooledMachine`` has it, but as a pure function."""
    odds = _summed_odds(visible, *(arrays[name] for name in ("weights", "own", "partner", "swap")))
    odds = odds * array_namespace(visible).exp(arrays["bias"])
    return odds / (1 + odds)


def _inputs(visible: Array, weights: Array, own: Array, partner: Array, swap: Array) -> Array:
    """(n, views, units)."""
    partners = array_namespace(visible).take(visible, swap, axis=1)
    return along_rows(visible[:, None] * own + partners[:, None] * partner, weights)


@fused("shape")
def _summed_odds(visible: Array, weights: Array, own: Array, partner: Array, swap: Array) -> Array:
    # Codes have a fixed length, so the inputs are bounded and need no guard against overflow.
    xp = array_namespace(visible)
    return xp.sum(xp.exp(_inputs(visible, weights, own, partner, swap)), axis=1)


@fused("shape")
def _best_inputs(visible: Array, weights: Array, own: Array, partner: Array, swap: Array) -> Array:
    return array_namespace(visible).max(_inputs(visible, weights, own, partner, swap), axis=1)
