"""Write images without losing bits, under names that are safe on any system."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image

from .._atomic import atomic_path
from .._errors import InputError
from .files import fold, without_suffix

_RESERVED = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)
_NAME_BYTES = 200


def write_image(path: str | os.PathLike[str], array: np.ndarray, *, alpha: bool = False) -> Path:
    """Write one image with its dtype and channels, atomically.

    Parameters
    ----------
    path : path
        Its suffix becomes ``.png`` where PNG can hold the array and ``.tif`` where it cannot.
        A path that ends in ``.tif`` or ``.tiff`` is kept.
    array : ndarray of shape (h, w) or (h, w, c)
    alpha : bool
        The last channel is opacity, as in `Original`.

    Returns
    -------
    Path
        The file that was written.
    """
    array, path = np.asarray(array), Path(path)
    if array.ndim not in (2, 3) or not array.size or array.dtype.kind not in "biuf":
        raise InputError(
            f"{path} needs numbers of shape (h, w) or (h, w, c), not {array.dtype} {array.shape}."
        )
    array = np.ascontiguousarray(np.atleast_3d(array), array.dtype.newbyteorder("="))
    colours = array.shape[2] - alpha
    if alpha and colours not in (1, 3):
        raise InputError(f"{path} has {array.shape[2]} channels; alpha goes with grey or RGB, making 2 or 4.")
    plain = array[..., 0] if array.shape[2] == 1 else array
    as_png = (
        colours in (1, 3) if array.dtype == np.uint8 else plain.ndim == 2 and array.dtype in (bool, np.uint16)
    )
    if path.suffix.lower() not in (".tif", ".tiff"):
        path = path.with_name(without_suffix(path.name) + (".png" if as_png else ".tif"))
    with atomic_path(path) as temporary:
        if path.suffix == ".png":
            Image.fromarray(plain).save(temporary)
        else:
            extra = array.shape[2] - (3 if colours == 3 else 1)
            tifffile.imwrite(
                temporary,
                plain,
                photometric="rgb" if colours == 3 else "minisblack",
                planarconfig="contig" if plain.ndim == 3 else None,
                extrasamples=["unassalpha" if alpha else "unspecified"] * extra or None,
                metadata=None,
            )
    return path


def output_paths(ids: Iterable[str]) -> list[Path]:
    """A relative ``.png`` path for each id, that stays inside the folder it is joined to.

    Subfolders are kept. No two paths are equal, even where case is ignored or `write_image` turns some
    of them into ``.tif``.

    Examples
    --------
    >>> [path.as_posix() for path in output_paths(["a/x.jpg", "a/x.gif", "../field.tif#obj7"])]
    ['a/x.png', 'a/x-2.png', '_/field_obj7.png']
    """
    taken: dict[str, int] = {}
    paths = []
    for name in map(str, ids):
        suffix = re.search(r"(#\d+)?(#(obj|pt|tile)\d+)?$", name)
        cut = suffix.start() if suffix else len(name)
        *folders, base = map(_safe, without_suffix(name[:cut]).split("/"))
        wanted = stem = "/".join([*folders, base + name[cut:].replace("#", "_")])
        while fold(stem) in taken:
            taken[fold(wanted)] += 1
            stem = f"{wanted}-{taken[fold(wanted)]}"
        taken[fold(stem)] = 1
        paths.append(Path(stem + ".png"))
    return paths


def _safe(part: str) -> str:
    part = re.sub(r'[\x00-\x1f<>:"\\|?*]', "_", part)
    part = part.encode("utf-8", "replace")[:_NAME_BYTES].decode("utf-8", "ignore").strip(". ")
    return "_" + part if not part or _RESERVED.match(part) else part
