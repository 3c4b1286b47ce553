"""What the benchmarks share: the data sets, a cache that lets a run resume, and tables."""

import json
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

import rotrbm
from rotrbm import ImageSet
from rotrbm._atomic import atomic_path
from rotrbm._svm import KernelSVM
from rotrbm.datasets._fetch import find
from rotrbm.datasets._splits import alternate
from rotrbm.io import Settings

FOLDERS = ("hep2", "pbc", "jurkat", "kather", "galaxies", "plankton", "wafers", "mpeg7", "herlev")
SETS = (*FOLDERS, "mitoses", "mnist-rot", "fashion-rot")
CACHE = Path(".benchmarks")


def mirrored(name: str) -> bool:
    """Whether a set's classes ignore handedness."""
    return not name.endswith("-rot")


def folder(name: str) -> Path:
    path = find(name, ".")
    if path is None:
        raise SystemExit(f"Set ROTRBM_DATA to a folder that holds {name}/ (see docs/data.md).")
    return path


class Splits(NamedTuple):
    train: ImageSet
    validation: ImageSet | None
    test: ImageSet


def take(data: ImageSet, rows) -> ImageSet:
    return data.take(rows)


def joined(first: ImageSet, second: ImageSet) -> ImageSet:
    names = ("images", "ids", "labels", "scales")
    columns = (np.concatenate([getattr(first, name), getattr(second, name)]) for name in names)
    return ImageSet(*columns, first.settings)


@cache
def load(name: str) -> Splits:
    """A set as ``read_images`` gives it by default. Folders alternate between training and test by class."""
    if name.endswith("-rot"):
        data = rotrbm.datasets.load_mnist_rot() if name == "mnist-rot" else rotrbm.datasets.load_fashion_rot()
        splits = (data.train, data.validation, data.test)
        return Splits(
            *(ImageSet(s.images, np.arange(len(s)), s.labels, np.ones(len(s)), Settings(28)) for s in splits)
        )
    data = rotrbm.read_images(folder(name), labels="prefix" if name == "mpeg7" else "folders")
    return Splits(take(data, alternate(data.labels)), None, take(data, ~alternate(data.labels)))


@cache
def encoder_of(name: str, seed: int = 0) -> rotrbm.InvariantEncoder:
    """With its defaults, fitted on the training split, and kept for the other benchmarks."""
    path = CACHE / f"{name}-{seed}.rotrbm"
    if not path.exists():
        rotrbm.InvariantEncoder(reflections=mirrored(name), random_state=seed).fit(load(name).train).save(
            path
        )
    return rotrbm.load(path)


def remembered_array(key: str, compute: Callable[[], np.ndarray]) -> np.ndarray:
    path = CACHE / f"{key}.npy"
    if not path.exists():
        result = compute()
        with atomic_path(path) as temporary:
            np.save(temporary, result)
    return np.load(path)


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
    return KernelSVM().fit(train, train_labels).accuracy(test, test_labels)


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |")
    print(flush=True)
