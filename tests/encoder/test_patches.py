"""The patch branch: upright patches, the softmax RBM, and the statistics that become features."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from samples import blobs
from scipy.special import logsumexp, softmax

from rotrbm import InvariantEncoder
from rotrbm._svm import KernelSVM
from rotrbm.backend import Backend, get_backend
from rotrbm.encoder.branches import patch as patch_layer
from rotrbm.encoder.branches.patch import Patch, Patches, harmonics, patch_filters, turn_upright
from rotrbm.geometry import turn
from rotrbm.geometry.frame import centred_grid


def central_patch(images, reflections=False):
    coefficients = harmonics(np.moveaxis(images, 3, 1), *patch_filters(33, 3.0, 1, 4), np.array([0]))
    return turn_upright(coefficients, 4, reflections, 0.1)


def test_a_patch_is_the_same_however_it_is_turned_and_with_reflections_mirrored():
    X = blobs(12, 33, 2)
    upright = central_patch(X).patterns
    assert upright.shape == (12, 2 * 14, 1)
    assert_allclose(central_patch(turn(X, np.linspace(5, 350, 12))).patterns, upright, atol=2e-3)
    assert np.abs(central_patch(X[:, :, ::-1]).patterns - upright).max() > 0.05
    assert_allclose(central_patch(X[:, :, ::-1], True).patterns, central_patch(X, True).patterns, atol=1e-5)


def test_a_flat_patch_has_its_level_for_a_mean_and_no_pattern():
    flat = central_patch(np.full((1, 33, 33, 1), 0.7, np.float32))
    assert_allclose(flat.means, 0.7, atol=1e-4)
    assert np.abs(flat.patterns).max() < 1e-4


def test_the_softmax_machine_is_a_gaussian_mixture(device):
    backend, rng = get_backend(device), np.random.default_rng(0)
    visible = rng.normal(size=(200, 3)).astype(np.float32)
    machine = patch_layer._seeded_machine(visible, 4, rng, backend)
    means, rows = backend.to_numpy(machine.parameters.weights[0]), backend.asarray(visible)
    log_densities = -np.sum((visible[:, None] - means) ** 2, axis=2) / 2
    assert_allclose(backend.to_numpy(machine.hidden_mean(rows, None)), softmax(log_densities, 1), atol=1e-5)
    assert_allclose(
        backend.to_numpy(machine.free_energy(rows, None)), -logsumexp(log_densities, 1), atol=1e-4
    )
    chances = backend.asarray(np.tile([0.1, 0.2, 0.3, 0.4], (4000, 1)))
    drawn = backend.to_numpy(machine.sample_hidden(chances, backend.noise(0)))
    assert (drawn.sum(axis=1) == 1).all()
    assert_allclose(drawn.mean(axis=0), [0.1, 0.2, 0.3, 0.4], atol=0.03)


def patches_of(patterns):
    patterns = np.asarray(patterns, np.float32)
    return Patches(patterns[:, :1] * 0.1, patterns, np.ones_like(patterns[:, :1]))


def test_training_moves_the_units_to_the_middle_of_their_patches():
    rng = np.random.default_rng(0)
    patches = patches_of(3 * rng.normal(size=(4, 6, 1)) + rng.normal(size=(4, 6, 1500)))

    def distance(epochs):
        branch = Patch(n_units=4, epochs=epochs)
        layer = patch_layer.fit_layer(patches, branch, np.random.default_rng(0), Backend())
        visible = (
            layer["axes"] @ patch_layer.compressed(patches, layer["floor"], branch.contrast_power)
            - layer["offset"]
        )
        return np.mean((visible - layer["weights"].T @ patch_layer.posterior(layer, visible)) ** 2)

    assert distance(10) < 0.8 * distance(0)


def test_the_features_are_the_gradients_of_eqs_3_and_4():
    rng, branch = np.random.default_rng(0), Patch(n_units=3)
    patches = patches_of(rng.normal(size=(2, 4, 50)))
    layer = patch_layer.fit_layer(patches, branch, rng, Backend())
    rings = np.full((1, 50), 0.02, np.float32)
    ours = patch_layer.statistics(layer, patches, rings, branch.contrast_power, 0.5).reshape(2, 3, -1)
    v = (
        layer["axes"] @ patch_layer.compressed(patches, layer["floor"], branch.contrast_power)
        - layer["offset"]
    )[1].T
    h = softmax(v @ layer["weights"].T + layer["bias"].T, axis=1) * 0.02 / (1 + layer["floor"])
    for unit, mean in enumerate(layer["weights"]):
        expected = [h[:, unit].sum() - layer["usual"][unit, 0], *(h[:, unit] @ (v - mean))]
        assert_allclose(ours[1, unit, :6] * np.sqrt(layer["usual"][unit]), expected, atol=1e-5)


@pytest.mark.slow
def test_patches_see_how_two_channels_go_together():
    """Each channel alone is the same kind of texture in both classes."""
    first, second, labels = blobs(80, 96)[:, ::3, ::3], blobs(80, 96, seed=1)[:, ::3, ::3], np.arange(80) % 2
    X = np.stack([first, np.where(labels[:, None, None], first, second)], axis=3)
    features = InvariantEncoder(random_state=0).fit(X[:40]).transform(X)
    accuracy = KernelSVM().fit(features[:40], labels[:40]).accuracy(features[40:], labels[40:])
    assert accuracy == 100


@pytest.mark.slow
def test_one_small_spot_in_a_plain_cell_is_noticed():
    rng, labels = np.random.default_rng(0), np.arange(80) % 2
    z = centred_grid(40) - 7 * rng.random((80, 1, 1)) * np.exp(2j * np.pi * rng.random((80, 1, 1)))
    cells = np.clip(rng.uniform(13, 17, (80, 1, 1)) - np.abs(centred_grid(40)), 0, 1) * (
        0.4 + blobs(80, 40) / 5
    )
    X = cells * (1 + 0.5 * labels[:, None, None] * np.exp(-(np.abs(z) ** 2) / 3))
    features = InvariantEncoder(random_state=0).fit(X).transform(X)
    assert KernelSVM().fit(features[:20], labels[:20]).accuracy(features[20:], labels[20:]) > 80
