"""What each part of the encoder, and the learning itself, is worth.

    python benchmarks/ablation.py

These figures chose the design, so they use no test split: 3,000 training and the 2,000 validation images
of mnist-rot, and the two halves of the other sets' training splits, each in turn.
"""

from contextlib import ExitStack
from dataclasses import replace
from unittest.mock import patch

import numpy as np
from common import load, mirrored, print_table, remembered, svm_accuracy
from numpy.lib.stride_tricks import sliding_window_view

import rotrbm
from rotrbm.datasets._splits import alternate
from rotrbm.encoding import fitting, orbits, shape
from rotrbm.encoding.filters import rectify
from rotrbm.encoding.network import Network
from rotrbm.geometry.frame import centred_grid

SETS = ("mnist-rot", "plankton", "wafers")
PATCH = 7


def recipe(**changes):
    adapt = fitting.adapt
    return patch.object(fitting, "adapt", lambda *arguments: replace(adapt(*arguments), **changes))


def random_units():
    def draw(codes, frequencies, group, count, rounds, rng):
        return orbits.unit_length(rng.normal(size=(count, codes.shape[1]))).astype(np.float32)

    return patch.object(orbits, "orbit_kmeans", draw)


def no_second_layer():
    """The harmonics' magnitudes are invariant too, but know nothing of relative phase."""
    return patch.object(Network, "activations", lambda self, code: np.hypot(code[:, ::2], code[:, 1::2]))


def learned_first_layer(images, reflections):
    """An edge, a ridge and a valley filter, refined by CD as a TI-RBM on patches, replace the fixed ones."""
    encoder = rotrbm.InvariantEncoder(2, reflections=reflections, max_samples=100, random_state=0).fit(images)
    network = encoder._network()
    planes = network.prepare(images[:300, :, :, None], network.recipe.shape_side)[0][:, 0]
    patches = sliding_window_view(planes, (PATCH, PATCH), axis=(1, 2))[:, ::3, ::3].reshape(-1, PATCH, PATCH)
    patches = patches - patches.mean(axis=(1, 2), keepdims=True)
    patches = patches[np.argsort(-patches.var(axis=(1, 2)))[:10_000]]

    grid = centred_grid(PATCH)
    bell = np.exp(-(np.abs(grid) ** 2) / 2)
    ridge = (1 - grid.imag**2) * bell
    rbm = rotrbm.TransformationInvariantRBM(3, n_rotations=16, visible="gaussian", n_iter=0, random_state=0)
    rbm.fit(patches).components_[:] = np.reshape([grid.imag * bell, ridge, -ridge], (3, -1))
    for _ in range(5):
        rbm.set_params(learning_rate=0.005).partial_fit(patches)
    machine = rbm._machine()
    views = machine.action.views(np.eye(PATCH * PATCH, dtype=np.float32))
    bank = (views @ machine.parameters.weights[0].T).transpose(2, 1, 0).reshape(-1, PATCH * PATCH)
    bank -= bank.mean(axis=1, keepdims=True)
    bank /= np.linalg.norm(bank, axis=1, keepdims=True) * 3

    def responses(recipe, arrays, planes):
        padded = np.pad(planes, [(0, 0), (0, 0), *[(PATCH // 2,) * 2] * 2])
        windows = sliding_window_view(padded, (PATCH, PATCH), axis=(2, 3))
        yield rectify(bank @ windows.reshape(*planes.shape[:2], -1, PATCH * PATCH).mT)
        yield recipe.intensity_weight * 16 * np.abs(planes).reshape(*planes.shape[:2], 1, -1)

    return [
        patch.object(shape, "responses", responses),
        patch.object(fitting, "filter_families", lambda _: [16, 16, 16, 1]),
    ]


# Each gives the encoder's settings, and what to patch.
VARIANTS = {
    "The encoder": lambda *data: ({}, []),
    "No centring or scaling": lambda *data: ({"centre": False, "rescale": False}, []),
    "Shape branch alone": lambda *data: ({}, [recipe(texture_share=0.0)]),
    "Texture branch alone": lambda *data: ({}, [recipe(texture_share=1.0)]),
    "No pooled layer": lambda *data: ({}, [no_second_layer()]),
    "Pooled layer with random weights": lambda *data: ({}, [random_units()]),
    "Pooled layer refined by 3 epochs of CD": lambda *data: ({"cd_epochs": 3}, []),
    "First layer learned by CD": lambda *data: ({}, learned_first_layer(*data)),
    "No damping of resampling": lambda *data: ({}, [recipe(resampling_tolerance=1e9)]),
    "No whitening": lambda *data: (
        {},
        [recipe(harmonic_whitening=0, shape_whitening=0, texture_whitening=0)],
    ),
}


def accuracy(name, variant):
    data = load(name)
    half = alternate(data.train.labels)
    folds = [(data.train[half], data.train[~half]), (data.train[~half], data.train[half])]
    scores = []
    for train, held_out in [(data.train[:3_000], data.validation)] if data.validation else folds:
        settings, patches = VARIANTS[variant](train.images, mirrored(name))
        with ExitStack() as stack:
            for change in patches:
                stack.enter_context(change)
            encoder = rotrbm.InvariantEncoder(reflections=mirrored(name), random_state=0, **settings)
            features = encoder.fit_transform(train.images)
            scores.append(
                svm_accuracy(features, train.labels, encoder.transform(held_out.images), held_out.labels)
            )
    return float(np.mean(scores))


def main():
    def entry(name, variant):
        return f"{remembered(f'ablation-{name}-{variant}', lambda: accuracy(name, variant)):.1f}"

    print_table(["", *SETS], [[variant, *(entry(name, variant) for name in SETS)] for variant in VARIANTS])


if __name__ == "__main__":
    main()
