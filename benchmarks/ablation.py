"""What each part of the encoder, and the learning itself, is worth.

    python benchmarks/ablation.py [SET ...]

No test split is used: each half of a set's training split is scored with an SVM on the other half. The
encoder is fitted once for each variant, on both halves and without their labels.
"""

import sys
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from unittest.mock import patch

import numpy as np
from common import encoder_of, load, print_table, remembered, svm_accuracy

import rotrbm
from rotrbm.datasets._splits import alternate
from rotrbm.encoder.branches import patch as patch_branch
from rotrbm.encoder.recipe import Recipe
from rotrbm.estimators import columns_of

SETS = ("herlev", "pbc", "jurkat", "plankton")


def untrained_patches():
    sized = patch_branch.Patch.sized
    return patch.object(patch_branch.Patch, "sized", lambda *arguments: replace(sized(*arguments), epochs=0))


def random_units(visible, count, rng, backend, seeded=patch_branch._seeded_machine):
    return seeded(rng.normal(0, visible.std(), visible.shape).astype(np.float32), count, rng, backend)


# The branches that are kept of the fitted encoder's features, and what to change before fitting.
EVERY = tuple(branch.name for branch in Recipe.branches)
PATCHES = ("frame_patch",)
VARIANTS = {
    "The encoder": (EVERY, []),
    "The frame view and the measurements": (("frame_patch", "frame_shape", "measurements"), []),
    "The object view and the measurements": (("shape", "measurements"), []),
    "Without the measurements": (EVERY[:-1], []),
    "Without the patch branch": (("frame_shape", "shape", "measurements"), []),
    "The patch branch alone": (PATCHES, []),
    "… with random units": (
        PATCHES,
        [untrained_patches(), patch.object(patch_branch, "_seeded_machine", random_units)],
    ),
}


def accuracy(name, variant):
    data, (branches, changes) = load(name).train, VARIANTS[variant]
    with ExitStack() as stack:
        for change in changes:
            stack.enter_context(change)
        encoder = (
            rotrbm.InvariantEncoder(reflections=True, random_state=0).fit(data)
            if changes
            else encoder_of(name)
        )
        whole = encoder.transform(data)
    features, half = (
        np.hstack([whole[:, columns_of(encoder)[branch]] for branch in branches]),
        alternate(data.labels),
    )
    features /= np.linalg.norm(features, axis=1, keepdims=True)
    return np.mean(
        [svm_accuracy(features[a], data.labels[a], features[~a], data.labels[~a]) for a in (half, ~half)]
    )


def main(names):
    def entry(name, variant):
        return f"{remembered(f'ablation-{name}-{variant}', partial(accuracy, name, variant)):.1f}"

    print_table(["", *names], [[variant, *(entry(name, variant) for name in names)] for variant in VARIANTS])


if __name__ == "__main__":
    main(sys.argv[1:] or SETS)
