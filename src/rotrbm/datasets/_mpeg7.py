"""The MPEG-7 shape silhouettes."""

import io
import re
import zipfile
from pathlib import PurePosixPath

import numpy as np
from PIL import Image

from .._errors import InputError
from ._fetch import download, find
from ._splits import Dataset, Split, alternate

_URL = "https://dabi.temple.edu/external/shape/MPEG7/MPEG7dataset.zip"
_SHAPE_FILE = re.compile(r"[^.].*-\d+\.gif")  # the archive also holds GIFs that are not shapes
_N_SHAPES = 1_400


def load_mpeg7(*, size: int = 28) -> Dataset:
    """1,400 silhouettes in 70 classes (Latecki, Lakämper and Eckhardt 2000).

    Each is cropped to the square that reaches two radii of gyration from its centroid, and resized to
    ``size``. Within a class, in order of file name, the shapes alternate between training and test.
    """
    files = _read_files()
    names = sorted(files)
    images = np.stack([_silhouette(name, files[name], size) for name in names])
    shapes = Split(images, np.array([name.rpartition("-")[0] for name in names]))
    train = alternate(shapes.labels)
    return Dataset("mpeg7", shapes[train], None, shapes[~train])


def _read_files() -> dict[str, bytes]:
    first = find("mpeg7", "Bone-1.gif", "original/Bone-1.gif")
    source = first.parent if first else find("mpeg7", "MPEG7dataset.zip") or download(_URL, None, "mpeg7")
    if source.is_dir():
        files = {
            path.name: path.read_bytes() for path in source.iterdir() if _SHAPE_FILE.fullmatch(path.name)
        }
    else:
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
    left, top, side = round(columns.mean() + 0.5 - reach), round(rows.mean() + 0.5 - reach), round(2 * reach)
    square = grey.crop((left, top, left + side, top + side))
    return np.asarray(square.resize((size, size), Image.Resampling.BILINEAR), np.float32) / 255
