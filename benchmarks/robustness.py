"""Accuracy when only the test files are disturbed, for the present recipe and for version 1.

python benchmarks/robustness.py
"""

import tempfile
import warnings
from functools import cache, partial

import numpy as np
from common import encoder_of, folder, load, print_table, remembered
from disturbances import DISTURBANCES
from PIL import Image

import rotrbm
from rotrbm._svm import KernelSVM


@cache
def classifiers(name):
    train = load(name).train
    first = rotrbm.InvariantEncoder(reflections=True, version=1, random_state=0).fit(train)
    return [
        (encoder, KernelSVM().fit(encoder.transform(train), train.labels))
        for encoder in (encoder_of(name), first)
    ]


def accuracies(name, disturb):
    """The disturbed files are written, and read again as new files would be."""
    test, rng = load(name).test, np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as changed, warnings.catch_warnings(action="ignore"):
        for row, file in enumerate(test.ids):
            image = Image.open(folder(name) / file).convert("L" if test.images.ndim == 3 else "RGB")
            disturb(image, rng).save(f"{changed}/{row:05}.png", compress_level=1)
        data = rotrbm.read_images(changed, like=test)
        return [svm.accuracy(encoder.transform(data), test.labels) for encoder, svm in classifiers(name)]


def main():
    rows = []
    for name, disturbances in DISTURBANCES.items():
        for label, disturb in ({"None": lambda image, rng: image} | disturbances).items():
            scores = remembered(f"robustness-{name}-{label}", partial(accuracies, name, disturb))
            rows.append([name, label, *(f"{score:.1f}" for score in scores)])
    print_table(["Set", "Disturbance", "Version 2", "Version 1"], rows)


if __name__ == "__main__":
    main()
