"""MNIST, Fashion-MNIST and their rotated forms, the MPEG-7 silhouettes, and scikit-learn's digits."""

import gzip
import hashlib
import io
import re
import zipfile
import zlib
from pathlib import PurePosixPath

import numpy as np
from PIL import Image
from scipy import ndimage

from .._errors import InputError
from ..geometry import turn
from ._fetch import download, find
from ._rotate import rotate_like_larochelle
from ._splits import Dataset, Split, alternate

_N_TRAIN = 10_000
_N_VALIDATION = 2_000
_N_TEST = 50_000
_IDX_URLS = {
    "mnist": "https://ossci-datasets.s3.amazonaws.com/mnist/",
    "fashion-mnist": "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/",
}
#: The MD5 of each file's decompressed content.
_IDX_CHECKSUMS = {
    ("mnist", "train-images-idx3-ubyte"): "6bbc9ace898e44ae57da46a324031adb",
    ("mnist", "train-labels-idx1-ubyte"): "a25bea736e30d166cdddb491f175f624",
    ("mnist", "t10k-images-idx3-ubyte"): "2646ac647ad5339dbf082846283269ea",
    ("mnist", "t10k-labels-idx1-ubyte"): "27ae3e4e09519cfbb04c329615203637",
    ("fashion-mnist", "train-images-idx3-ubyte"): "f4a8712d7a061bf5bd6d2ca38dc4d50a",
    ("fashion-mnist", "train-labels-idx1-ubyte"): "9018921c3c673c538a1fc5bad174d6f9",
    ("fashion-mnist", "t10k-images-idx3-ubyte"): "8181f5470baa50b63fa0f6fddb340f0a",
    ("fashion-mnist", "t10k-labels-idx1-ubyte"): "15d484375f8d13e6eb1aabb0c3f46965",
}
_ORIGINAL_URL = "http://www.iro.umontreal.ca/~lisa/icml2007data/mnist_rotation_new.zip"
_ORIGINAL_MD5 = "0f9a947ff3d30e95cd685462cbf3b847"
_MPEG7_URL = "https://dabi.temple.edu/external/shape/MPEG7/MPEG7dataset.zip"
_SHAPE_FILE = re.compile(r"[^.].*-\d+\.gif")  # the archive also holds GIFs that are not shapes
_N_SHAPES = 1_400


def load_mnist() -> Dataset:
    """Upright MNIST (LeCun, Cortes and Burges): 60,000 training and 10,000 test digits."""
    return _upright("mnist")


def load_fashion_mnist() -> Dataset:
    """Upright Fashion-MNIST (Xiao, Rasul and Vollgraf 2017): 60,000 training and 10,000 test images."""
    return _upright("fashion-mnist")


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
    return _original_mnist_rot() if original else _regenerate("mnist-rot", "mnist", random_state)


def load_fashion_rot(*, random_state: int = 0) -> Dataset:
    """Fashion-MNIST at uniform angles, made and split as a regenerated mnist-rot is."""
    return _regenerate("fashion-rot", "fashion-mnist", random_state)


def _upright(name: str) -> Dataset:
    images, labels = _read_all(name)
    everything = Split(images / np.float32(255), labels, np.zeros(len(labels)))
    return Dataset(name, everything[:60_000], None, everything[60_000:])


def _regenerate(name: str, source: str, random_state: int) -> Dataset:
    images, labels = _read_all(source)
    rng = np.random.RandomState(random_state)  # unlike Generator, its stream is frozen across releases
    chosen = rng.permutation(len(labels))[: _N_TRAIN + _N_VALIDATION + _N_TEST]
    angles = rng.uniform(0, 360, len(chosen))
    turned = rotate_like_larochelle(images[chosen] / np.float32(255), angles)
    return _split(f"{name} (regenerated)", Split(turned, labels[chosen], angles))


def _split(name: str, rows: Split) -> Dataset:
    first_test = _N_TRAIN + _N_VALIDATION
    return Dataset(name, rows[:_N_TRAIN], rows[_N_TRAIN:first_test], rows[first_test:])


def _read_all(folder: str) -> tuple[np.ndarray, np.ndarray]:
    images = [_read(folder, f"{part}-images-idx3-ubyte", header=16) for part in ("train", "t10k")]
    labels = [_read(folder, f"{part}-labels-idx1-ubyte", header=8) for part in ("train", "t10k")]
    return np.concatenate(images).reshape(-1, 28, 28), np.concatenate(labels).astype(np.int64)


def _read(folder: str, name: str, header: int) -> np.ndarray:
    path = find(folder, f"{name}.gz", name) or download(f"{_IDX_URLS[folder]}{name}.gz", None, folder)
    try:
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    except (gzip.BadGzipFile, EOFError, zlib.error):
        content = b""
    _check(content, _IDX_CHECKSUMS[folder, name], str(path))
    return np.frombuffer(content, np.uint8, offset=header)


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


def load_mpeg7(*, size: int = 28) -> Dataset:
    """1,400 silhouettes in 70 classes (Latecki, Lakämper and Eckhardt 2000).

    Each is cropped to the square that reaches two radii of gyration from its centroid, and resized to
    ``size``. Within a class, in order of file name, the shapes alternate between training and test.
    """
    files = _read_mpeg7()
    names = sorted(files)
    images = np.stack([_silhouette(name, files[name], size) for name in names])
    shapes = Split(images, np.array([name.rpartition("-")[0] for name in names]))
    train = alternate(shapes.labels)
    return Dataset("mpeg7", shapes[train], None, shapes[~train])


def _read_mpeg7() -> dict[str, bytes]:
    first = find("mpeg7", "Bone-1.gif", "original/Bone-1.gif")
    if first:
        source = first.parent
        files = {one.name: one.read_bytes() for one in source.iterdir() if _SHAPE_FILE.fullmatch(one.name)}
    else:
        source = find("mpeg7", "MPEG7dataset.zip") or download(_MPEG7_URL, None, "mpeg7")
        try:
            with zipfile.ZipFile(source) as archive:
                names = {PurePosixPath(member).name: member for member in archive.namelist()}
                files = {name: archive.read(names[name]) for name in names if _SHAPE_FILE.fullmatch(name)}
        except zipfile.BadZipFile as error:
            raise InputError(f"{source} is damaged. Delete it to download it again.") from error
    if len(files) != _N_SHAPES:
        raise InputError(f"{source} holds {len(files)} silhouettes, not {_N_SHAPES}. Get the set again.")
    return files


def _silhouette(name: str, content: bytes, size: int) -> np.ndarray:
    try:
        grey = Image.open(io.BytesIO(content)).convert("L")
    except OSError as error:
        raise InputError(f"The MPEG-7 file {name} is damaged. Get the set again.") from error
    rows, columns = np.nonzero(np.asarray(grey) > 127)
    reach = 2 * np.sqrt(rows.var() + columns.var())
    left = round(columns.mean() + 0.5 - reach)
    top = round(rows.mean() + 0.5 - reach)
    side = round(2 * reach)
    square = grey.crop((left, top, left + side, top + side))
    return np.asarray(square.resize((size, size), Image.Resampling.BILINEAR), np.float32) / 255


def load_digits_rot(*, copies: int = 3, random_state: int = 0) -> Dataset:
    """scikit-learn's 1,797 digits (Alpaydin and Kaynak), enlarged to 28 × 28 and turned at random.

    Two thirds of the digits train and one third test. Each appears ``copies`` times, at different
    angles, and always within one split. No network is needed.
    """
    from sklearn.datasets import load_digits

    digits = load_digits()
    enlarged = ndimage.zoom(digits.images / 16, (1, 2.5, 2.5), grid_mode=True, mode="grid-constant")
    upright = np.pad(np.clip(enlarged, 0, 1), ((0, 0), (4, 4), (4, 4))).astype(np.float32)
    rng = np.random.RandomState(random_state)

    def rotated(rows: np.ndarray) -> Split:
        rows = rng.permutation(np.tile(rows, copies))
        angles = rng.uniform(0, 360, len(rows))
        return Split(turn(upright[rows, :, :, None], angles)[..., 0], digits.target[rows], angles)

    train, test = np.split(rng.permutation(len(upright)), [2 * len(upright) // 3])
    return Dataset("digits-rot", rotated(train), None, rotated(test))
