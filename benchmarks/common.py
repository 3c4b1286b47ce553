"""What the benchmarks share: the five data sets, a cache that lets a run resume, and tables."""

import json
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

import numpy as np

import rotrbm
from rotrbm._atomic import atomic_path
from rotrbm._svm import KernelSVM, natural_gamma
from rotrbm.datasets import Dataset, Split
from rotrbm.datasets._fetch import find
from rotrbm.datasets._splits import alternate

SETS = ("mnist-rot", "fashion-rot", "mpeg7", "plankton", "wafers")
CACHE = Path(".benchmarks")


def mirrored(name: str) -> bool:
    """Whether a set's classes ignore handedness."""
    return not name.endswith("-rot")


def folder(name: str) -> Path:
    path = find(name, ".")
    if path is None:
        raise SystemExit(f"Set ROTRBM_DATA to a folder that holds {name}/ (see docs/data.md).")
    return path


@cache
def load(name: str) -> Dataset:
    """A set as ``read_images`` gives it by default. Folders alternate between training and test by class."""
    if name.endswith("-rot"):
        return rotrbm.datasets.load_mnist_rot() if name == "mnist-rot" else rotrbm.datasets.load_fashion_rot()
    data = rotrbm.read_images(folder(name), labels="prefix" if name == "mpeg7" else "folders")
    everything, train = Split(data.images, data.labels), alternate(data.labels)
    return Dataset(name, everything[train], None, everything[~train])


def remembered(key: str, compute: Callable[[], object]):
    """``compute()``, or what it gave in an earlier run. Delete .benchmarks/ to measure afresh."""
    path = CACHE / f"{key}.json"
    if not path.exists():
        result = compute()
        with atomic_path(path) as temporary:
            temporary.write_text(json.dumps(result))
    return json.loads(path.read_text())


def svm_accuracy(
    train: np.ndarray, train_labels: np.ndarray, test: np.ndarray, test_labels: np.ndarray
) -> float:
    """With an RBF SVM, C = 10 and γ = 1 / total variance."""
    return KernelSVM(10, natural_gamma(train)).fit(train, train_labels).accuracy(test, test_labels)


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |")
    print(flush=True)
