"""Find and read the files of outlines: QuPath's GeoJSON, and Fiji's RoiSet.zip and .roi."""

import gzip
import re
import zipfile
from pathlib import Path

import numpy as np

from .._errors import InputError
from .._messages import blame
from .annotations import Annotation
from .fiji import read_rois
from .files import File, Listing, Source, list_files, without_suffix
from .limits import MAX_UNPACKED_BYTES, check_unpacked
from .qupath import read_geojson

_ENDING = re.compile(
    r"([-_. /]?roiset|[-_. ](rois?|annotations?|detections?))?\.(geojson(\.gz|\.zip)?|roi|zip)$",
    re.IGNORECASE,
)


def find_annotations(source: Source) -> list[tuple[str, File]]:
    """The files of annotations in ``source``, each with the name that its image has without a suffix.

    ``a.geojson``, ``a.tif.geojson``, ``a_RoiSet.zip``, ``a_rois.zip`` and ``a/RoiSet.zip`` belong to ``a``.
    """
    files = None
    if not isinstance(source, Listing) and (path := Path(source).expanduser().resolve()).is_file():
        whole = File(path.name, str(path), None, str(path))
        files = [whole] if _holds_annotations(whole) else None
    files = files or list_files(source)
    return [(without_suffix(_ENDING.sub("", file.name)), file) for file in files if _holds_annotations(file)]


def _holds_annotations(file: File) -> bool:
    if not file.name.lower().endswith(".zip"):
        return bool(_ENDING.search(file.name))
    try:
        with zipfile.ZipFile(file.seekable()) as archive:
            if _entries(archive, ".roi"):
                return True
            # QuPath's zip holds one export. Any other that the user names stands for a folder of files.
            is_export = file.location != file.source or file.name.lower().endswith(".geojson.zip")
            return is_export and len(_entries(archive, ".geojson")) == len(archive.namelist()) == 1
    except (zipfile.BadZipFile, OSError):  # reading will name the damage, if it was meant as outlines
        return bool(re.search("roi|geojson", file.name, re.IGNORECASE))


def _entries(archive: zipfile.ZipFile, ending: str) -> list[str]:
    return [name for name in archive.namelist() if name.lower().endswith(ending) and "__MACOSX" not in name]


def read_annotations(file: File) -> list[Annotation]:
    """The outlines of a file, in its order. Points, lines and captions enclose nothing, and are left out."""
    with blame(file.name):
        shapes = _shapes(file)
        for ring in (ring for shape in shapes for part in shape.outline for ring in part):
            if ring.ndim != 2 or ring.shape[1] != 2 or not np.isfinite(ring).all():
                raise ValueError("it holds a polygon whose points are not pairs of numbers")
    areas = [shape for shape in shapes if shape.outline]
    if shapes and not areas:
        raise InputError(f"{file.name} holds only points or lines; draw a closed outline round each object.")
    return areas


def _shapes(file: File) -> list[Annotation]:
    suffix = Path(file.name).suffix.lower()
    if suffix == ".zip":
        with zipfile.ZipFile(file.seekable()) as archive:
            check_unpacked(file.name, sum(member.file_size for member in archive.infolist()))
            rois = [(Path(entry).stem, archive.read(entry)) for entry in _entries(archive, ".roi")]
            if rois:
                return read_rois(file.name, rois)
            return read_geojson(archive.read(archive.namelist()[0]))
    with file.open() as stream:
        if suffix == ".roi":
            return read_rois(file.name, [("", stream.read())])
        if suffix == ".gz":
            with gzip.open(stream) as unpacked:
                # Seeking unpacks the stream without keeping it, and stops at its end.
                check_unpacked(file.name, unpacked.seek(MAX_UNPACKED_BYTES + 1))
                unpacked.seek(0)
                return read_geojson(unpacked.read())
        return read_geojson(stream.read())
