"""MNIST, Fashion-MNIST and their rotated forms."""

import gzip
import hashlib
import zipfile
import zlib
from dataclasses import dataclass

import numpy as np

from .._errors import InputError
from ._fetch import download, find
from ._rotate import rotate_like_larochelle
from ._splits import Dataset, Split

_N_TRAIN, _N_VALIDATION, _N_TEST = 10_000, 2_000, 50_000
_FILES = (
    "train-images-idx3-ubyte",
    "train-labels-idx1-ubyte",
    "t10k-images-idx3-ubyte",
    "t10k-labels-idx1-ubyte",
)
_ORIGINAL_URL = "http://www.iro.umontreal.ca/~lisa/icml2007data/mnist_rotation_new.zip"
_ORIGINAL_MD5 = "0f9a947ff3d30e95cd685462cbf3b847"


@dataclass(frozen=True)
class _Source:
    """Where four IDX files come from, with the MD5 of each one's decompressed content."""

    folder: str
    url: str
    checksums: tuple[str, ...]


_MNIST = _Source(
    "mnist",
    "https://ossci-datasets.s3.amazonaws.com/mnist/",
    (
        "6bbc9ace898e44ae57da46a324031adb",
        "a25bea736e30d166cdddb491f175f624",
        "2646ac647ad5339dbf082846283269ea",
        "27ae3e4e09519cfbb04c329615203637",
    ),
)
_FASHION = _Source(
    "fashion-mnist",
    "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/",
    (
        "f4a8712d7a061bf5bd6d2ca38dc4d50a",
        "9018921c3c673c538a1fc5bad174d6f9",
        "8181f5470baa50b63fa0f6fddb340f0a",
        "15d484375f8d13e6eb1aabb0c3f46965",
    ),
)


def load_mnist() -> Dataset:
    """Upright MNIST (LeCun, Cortes and Burges): 60,000 training and 10,000 test digits."""
    return _upright("mnist", _MNIST)


def load_fashion_mnist() -> Dataset:
    """Upright Fashion-MNIST (Xiao, Rasul and Vollgraf 2017): 60,000 training and 10,000 test images."""
    return _upright("fashion-mnist", _FASHION)


def load_mnist_rot(*, original: bool = False, random_state: int = 0) -> Dataset:
    """Digits at uniform angles: 10,000 for training, 2,000 for validation and 50,000 for testing.

    Parameters
    ----------
    original : bool, default=False
        Load the set of Larochelle et al. (2007), which has no angles. By default the set is
        regenerated from MNIST by their recipe, and comes with its true angles.
    random_state : int, default=0
        Chooses the digits and angles of a regenerated set.
    """
    return _original_mnist_rot() if original else _regenerate("mnist-rot", _MNIST, random_state)


def load_fashion_rot(*, random_state: int = 0) -> Dataset:
    """Fashion-MNIST at uniform angles, made and split as a regenerated mnist-rot is."""
    return _regenerate("fashion-rot", _FASHION, random_state)


def _upright(name: str, source: _Source) -> Dataset:
    images, labels = _read_all(source)
    everything = Split(images / np.float32(255), labels, np.zeros(len(labels)))
    return Dataset(name, everything[:60_000], None, everything[60_000:])


def _regenerate(name: str, source: _Source, random_state: int) -> Dataset:
    images, labels = _read_all(source)
    rng = np.random.RandomState(random_state)  # unlike Generator, its stream is frozen across releases
    chosen = rng.permutation(len(labels))[: _N_TRAIN + _N_VALIDATION + _N_TEST]
    angles = rng.uniform(0, 360, len(chosen))
    turned = rotate_like_larochelle(images[chosen] / np.float32(255), angles)
    return _split(f"{name} (regenerated)", Split(turned, labels[chosen], angles))


def _split(name: str, rows: Split) -> Dataset:
    first_test = _N_TRAIN + _N_VALIDATION
    return Dataset(name, rows[:_N_TRAIN], rows[_N_TRAIN:first_test], rows[first_test:])


def _read_all(source: _Source) -> tuple[np.ndarray, np.ndarray]:
    parts = [_read(source, name, md5) for name, md5 in zip(_FILES, source.checksums, strict=True)]
    images = np.concatenate([np.frombuffer(part, np.uint8, offset=16) for part in parts[::2]])
    labels = np.concatenate([np.frombuffer(part, np.uint8, offset=8) for part in parts[1::2]])
    return images.reshape(-1, 28, 28), labels.astype(np.int64)


def _read(source: _Source, name: str, md5: str) -> bytes:
    path = find(source.folder, f"{name}.gz", name) or download(f"{source.url}{name}.gz", None, source.folder)
    try:
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    except (gzip.BadGzipFile, EOFError, zlib.error):
        content = b""
    _check(content, md5, str(path))
    return content


def _check(content: bytes, md5: str, name: str) -> None:
    if hashlib.md5(content, usedforsecurity=False).hexdigest() != md5:
        raise InputError(f"{name} does not match its published checksum. Delete it to download it again.")


def _original_mnist_rot() -> Dataset:
    path = find("mnist-rot", "mnist_rotation_new.zip") or download(_ORIGINAL_URL, _ORIGINAL_MD5, "mnist-rot")
    _check(path.read_bytes(), _ORIGINAL_MD5, str(path))
    with zipfile.ZipFile(path) as archive:
        members = (f"mnist_all_rotation_normalized_float_{part}.amat" for part in ("train_valid", "test"))
        table = np.concatenate([np.loadtxt(archive.open(name), np.float32, ndmin=2) for name in members])
    images = table[:, :-1].reshape(-1, 28, 28).transpose(0, 2, 1)  # the files hold each image transposed
    return _split("mnist-rot (original)", Split(np.clip(images, 0, 1).copy(), table[:, -1].astype(np.int64)))
