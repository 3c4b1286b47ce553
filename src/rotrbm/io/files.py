"""Find the image files of a source: a folder, a zip archive or one file."""

import os
import re
import threading
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from .._errors import InputError
from ._limits import check_archive, check_unpacked
from ._messages import some, warn

_FORMATS = {
    "picture": r"\.(a?png|jpe?g|jpe|jfif|gif|bmp|webp|p[bgpnf]m|tiff?|btf|tf8)",
    "spider": r"\.(spi|spider)",
    "npy": r"\.npy",
    "npz": r"\.npz",
    "idx": r"([-.]idx[34]-\w+|\.idx[34]?)(\.gz)?",
    "mrc": r"\.(mrcs?|map|st)(\.gz)?",
    "fits": r"\.(fits?|fts)(\.gz|\.fz)?",
    "hdf5": r"\.(h5|hdf5?|he5)",
}
_SUFFIX = re.compile("|".join(f"(?P<{kind}>{ending})$" for kind, ending in _FORMATS.items()), re.IGNORECASE)
_UNSUPPORTED = re.compile(
    r"\.(avif|czi|dcm|dm[34]|hei[cf]|jp2|jxl|lif|lsm|nd2|nii(\.gz)?|svs)$", re.IGNORECASE
)
_SYSTEM_FOLDERS = {"__MACOSX", "@eaDir", "$RECYCLE.BIN"}


class Archive:
    """A zip file that each process opens once, for itself."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._opened: tuple[int, zipfile.ZipFile] | None = None
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Archive, (self.path,)

    @property
    def zip(self) -> zipfile.ZipFile:
        with self._lock:
            if self._opened is None or self._opened[0] != os.getpid():
                self._opened = os.getpid(), zipfile.ZipFile(self.path)
            return self._opened[1]


@dataclass(frozen=True, slots=True)
class File:
    name: str  # relative to the source, with "/"
    location: str  # an absolute path, or a member of the archive
    archive: Archive | None = None

    @property
    def format(self) -> str:
        match = _SUFFIX.search(self.name)
        return str(match.lastgroup) if match else "picture"

    @property
    def identity(self) -> tuple[str, str]:
        return (self.archive.path if self.archive else "", self.location)

    def open(self) -> IO[bytes]:
        if self.archive is None:
            return Path(self.location).open("rb")
        check_unpacked(self.name, self.archive.zip.getinfo(self.location).file_size)
        return self.archive.zip.open(self.location)


def without_suffix(name: str) -> str:
    return _SUFFIX.sub("", name)


def find_files(source: str | os.PathLike[str]) -> list[File]:
    """The image files of ``source``, sorted by name; at least one."""
    path = Path(source).expanduser()
    if not os.fspath(source) or not path.exists():
        raise InputError(f"{source} does not exist; give a folder, a zip archive, an image or a stack file.")
    if path.is_dir():
        found = list(_walk(str(path.resolve()), "", frozenset()))
    elif path.suffix.lower() == ".zip":
        found = _members(path)
    else:
        return [File(_printable(path.name), str(path.resolve()))]
    found.sort(key=lambda file: file.name)
    # A feature table that was written among the images is a matrix, but no image.
    tables = {file.name.removesuffix("ids.csv") + "npy" for file in found if file.name.endswith(".ids.csv")}
    files = [file for file in found if _SUFFIX.search(file.name) and file.name not in tables]
    if not files:
        only = f", only {some([file.name for file in found])}" if found else ""
        raise InputError(
            f"{source} holds no images{only}; rotrbm reads PNG, JPEG, GIF, BMP, WebP, PGM, TIFF, "
            ".npy, .npz, IDX, MRC, FITS and HDF5 files."
        )
    if foreign := [file.name for file in found if _UNSUPPORTED.search(file.name)]:
        warn(f"Left out, as rotrbm does not read their format: {some(foreign)}. Export them as TIFF.")
    return files


def _hidden(part: str) -> bool:
    return (part.startswith(".") and part != "..") or part in _SYSTEM_FOLDERS


def _printable(name: str) -> str:
    """Bytes of a file name that are not UTF-8 become ``\\xe9``, so that ids can be written anywhere."""
    return name.encode("utf-8", "surrogateescape").decode("utf-8", "backslashreplace")


def _walk(folder: str, prefix: str, ancestors: frozenset[str]) -> Iterator[File]:
    if folder in ancestors:  # a link back up the tree
        return
    try:
        entries = list(os.scandir(folder))
    except OSError as error:
        raise InputError(f"{folder} cannot be listed ({error.strerror}); check its permissions.") from error
    for entry in entries:
        if _hidden(entry.name):
            continue
        name = prefix + _printable(entry.name)
        if entry.is_dir():
            yield from _walk(os.path.realpath(entry.path), name + "/", ancestors | {folder})
        elif entry.is_file() or entry.is_symlink():  # a dead link is a broken file, and is named as one
            yield File(name, entry.path)


def _members(path: Path) -> list[File]:
    archive = Archive(str(path.resolve()))
    try:
        members = archive.zip.infolist()
    except (zipfile.BadZipFile, OSError) as error:
        raise InputError(
            f"{path} is not a whole zip archive ({error}); copy or download it again."
        ) from error
    check_archive(str(path), sum(member.file_size for member in members))
    files = {}
    for member in members:
        name = member.filename
        if not member.flag_bits & 0x800:  # macOS writes UTF-8 without setting the flag that says so
            with suppress(UnicodeError):
                name = name.encode("cp437").decode("utf-8")
        parts = [part for part in name.replace("\\", "/").split("/") if part not in ("", ".")]
        if parts and not member.is_dir() and not any(map(_hidden, parts)):
            files["/".join(parts)] = member.filename
    return [File(name, location, archive) for name, location in files.items()]
