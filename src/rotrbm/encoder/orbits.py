"""Codes that turn with their image, and the orbit-pooled RBM over them.

In the shape descriptor's circular harmonics, a turn by φ multiplies each coefficient of frequency m by
exp(−imφ), and a mirror conjugates it. A PCA of each frequency on its own keeps that so. The reduced code,
stored as interleaved real and imaginary parts, can then be turned by any angle at almost no cost.
"""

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

_CHUNK = 256


def unit_length(vectors: Array) -> Array:
    xp = array_namespace(vectors)
    return vectors / xp.sqrt(xp.vecdot(vectors, vectors)[..., None] + 1e-20)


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


def view_tables(frequencies: np.ndarray, group: Group) -> dict[str, np.ndarray]:
    """View g of a code is ``code * own[g] + code[swap] * partner[g]``: a 2 × 2 block for each pair."""
    angles = np.radians(group.angles)[:, None] * frequencies
    cos = np.cos(angles)
    sin = np.sin(angles)
    sign = np.where(group.mirrored, -1, 1)[:, None]
    return {
        "own": np.stack([cos, sign * cos], axis=2).reshape(len(group), -1).astype(np.float32),
        "partner": np.stack([-sin, sign * sin], axis=2).reshape(len(group), -1).astype(np.float32),
        "swap": np.arange(2 * len(frequencies)) ^ 1,
    }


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
    centres = codes[rng.permutation(len(codes))[:count]]
    if count >= len(codes):
        return centres
    own, partner, swap = view_tables(frequencies, group).values()
    tables = backend.asarray(own), backend.asarray(partner), backend.indices(swap)
    size = _CHUNK if backend.on_host else 8 * _CHUNK
    chunks = [backend.asarray(codes[start : start + size]) for start in range(0, len(codes), size)]
    swapped = codes[:, swap]

    def nearest(centres: Array, chunk: Array) -> np.ndarray:
        return backend.to_numpy(_best_inputs(chunk, centres, *tables).argmax(1))

    for _ in range(rounds):
        found = ordered_map(partial(nearest, backend.asarray(centres)), chunks, backend.lib is np)
        chosen = np.concatenate(list(found))
        similarity = (codes * centres[chosen]) @ own.T + (swapped * centres[chosen]) @ partner.T
        view = similarity.argmax(axis=1)
        sums = 1e-3 * centres  # so that a centre which gets no member stays where it is
        np.add.at(sums, chosen, codes * own[view] + swapped * partner[view])
        centres = unit_length(sums)
    return centres


def pooled_machine(
    weights: np.ndarray, bias: np.ndarray, frequencies: np.ndarray, group: Group, backend: Backend
) -> PooledMachine:
    """The layer as one of the papers' machines, whose group acts on codes instead of pixels."""
    count, size = weights.shape
    moves = orbit(np.eye(size, dtype=np.float32), frequencies, group).transpose(1, 0, 2).reshape(-1, size)
    gather = np.arange(len(moves)).reshape(len(group), size)
    action = Action(ViewPlan(size, np.arange(size), sparse.csr_array(moves), gather), backend)
    parameters = Parameters(Layout((1, count, size), (1, count), (1, size)), backend)
    parameters.weights[0] = backend.asarray(weights)
    parameters.hidden_bias[0] = backend.asarray(bias)
    return PooledMachine(action, parameters, True)


def refine(machine: PooledMachine, visible: np.ndarray, n_epochs: int, seed: int) -> dict[str, np.ndarray]:
    """Go on from the present weights by contrastive divergence, and return the new weights and biases."""
    settings = Hyperparameters(
        orientation=Orientation.NONE, n_epochs=n_epochs, batch_size=100, learning_rate=0.05, seed=seed
    )
    for _ in Trainer(machine, settings).epochs(TrainingData(len(visible), visible.__getitem__), n_epochs):
        pass
    learned = {"weights": machine.parameters.weights[0], "bias": machine.parameters.hidden_bias[0]}
    return {name: machine.backend.to_numpy(array).copy() for name, array in learned.items()}


def pooled_posterior(arrays: dict[str, Array], visible: Array) -> Array:
    """Σ_s p(h_js = 1 | v), as ``PooledMachine`` has it, but as a pure function."""
    odds = _summed_odds(visible, *(arrays[name] for name in ("weights", "own", "partner", "swap")))
    odds = odds * array_namespace(visible).exp(arrays["bias"])
    return odds / (1 + odds)


def _inputs(visible: Array, weights: Array, own: Array, partner: Array, swap: Array) -> Array:
    """(n, views, units)."""
    partners = array_namespace(visible).take(visible, swap, axis=1)
    return along_rows(visible[:, None] * own + partners[:, None] * partner, weights)


@fused("orbits")
def _summed_odds(visible: Array, weights: Array, own: Array, partner: Array, swap: Array) -> Array:
    # Codes have a fixed length, so the inputs are bounded and need no guard against overflow.
    xp = array_namespace(visible)
    return xp.sum(xp.exp(_inputs(visible, weights, own, partner, swap)), axis=1)


@fused("orbits")
def _best_inputs(visible: Array, weights: Array, own: Array, partner: Array, swap: Array) -> Array:
    return array_namespace(visible).max(_inputs(visible, weights, own, partner, swap), axis=1)
