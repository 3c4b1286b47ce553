"""Accuracy when only the test files are disturbed.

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
def classifier(name):
    train = load(name).train
    return KernelSVM().fit(encoder_of(name).transform(train), train.labels)


def accuracy(name, disturb):
    """The disturbed files are written, and read again as new files would be."""
    test, rng = load(name).test, np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as changed, warnings.catch_warnings(action="ignore"):
        for row, file in enumerate(test.ids):
            image = Image.open(folder(name) / file).convert("L" if test.images.ndim == 3 else "RGB")
            disturb(image, rng).save(f"{changed}/{row:05}.png", compress_level=1)
        data = rotrbm.read_images(changed, like=test)
        return classifier(name).accuracy(encoder_of(name).transform(data), test.labels)


def main():
    rows = []
    for name, disturbances in DISTURBANCES.items():
        for label, disturb in ({"None": lambda image, rng: image} | disturbances).items():
            score = remembered(f"robustness-{name}-{label}", partial(accuracy, name, disturb))
            rows.append([name, label, f"{score:.1f}"])
    print_table(["Set", "Disturbance", "Accuracy"], rows)


if __name__ == "__main__":
    main()
