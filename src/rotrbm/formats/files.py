"""Find the image files of a source: a folder, a zip archive or one file."""

import io
import os
import posixpath
import re
import tempfile
import threading
import unicodedata
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Any, TypeAlias
from weakref import WeakValueDictionary

import numpy as np

from .._errors import InputError
from .._messages import Skipped, some, warn
from .byproducts import byproducts, exported
from .limits import check_archive, check_unpacked

#: Each format's module in `readers`, and the endings of its files' names.
FORMATS = {
    "picture": r"\.(a?png|jpe?g|jpe|jfif|gif|bmp|webp|p[bgpnf]m|tiff?|btf|tf8|svs)",
    "npy": r"\.np[yz]",
    "idx": r"([-.]idx[34]-\w+|\.idx[34]?)(\.gz)?",
    "mrc": r"\.(mrcs?|map|st)(\.gz)?",
    "spider": r"\.(spi|spider)",
    "fits": r"\.(fits?|fts)(\.gz|\.fz)?",
    "hdf5": r"\.(h5|hdf5?|he5)",
    "czi": r"\.czi",
    "nd2": r"\.nd2",
    "lif": r"\.lif",
    "zarr": r"\.zarr",
    "unsupported": r"\.(avif|hei[cf]|jp2|jxl|dcm|dm[34]|nii(\.gz)?"
    r"|bif|ims|lsm|mrxs|ndpi|oi[bfr]|qptiff|scn|vsi|zvi)",
}
_ENDINGS = "|".join(f"(?P<{kind}>{ending})" for kind, ending in FORMATS.items())
_SUFFIX = re.compile(f"(?=[-.])(?:{_ENDINGS})$", re.IGNORECASE)  # the look-ahead is only for speed
_ZARR_METADATA = (".zattrs", ".zarray", "zarr.json")
_SYSTEM_FOLDERS = {"__MACOSX", "@eaDir", "$RECYCLE.BIN"}


class Archive:
    """A zip file that each process opens once, for itself."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._opened: tuple[int, zipfile.ZipFile] | None = None
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return _shared_archive, (self.path,)

    @property
    def zip(self) -> zipfile.ZipFile:
        with self._lock:
            if self._opened is None or self._opened[0] != os.getpid():
                self._opened = os.getpid(), zipfile.ZipFile(self.path)
            return self._opened[1]


_UNPICKLED: WeakValueDictionary[tuple[str, int, int], Archive] = WeakValueDictionary()


def _shared_archive(path: str) -> Archive:
    """Members that come back from workers one by one must not each open the archive."""
    status = Path(path).stat()
    return _UNPICKLED.setdefault((path, status.st_mtime_ns, status.st_ctime_ns), Archive(path))


@dataclass(frozen=True, slots=True)
class File:
    name: str  # relative to the source, with "/"
    location: str  # an absolute path, or a member of the archive
    archive: Archive | None = None
    source: str = ""  # the folder, archive or file that the user gave, without links
    channels: tuple[tuple[str, "File"], ...] = ()  # each one's name and file, if they come apart
    #: An array that stands in for a file, and its place in the user's list.
    pixels: Any = field(default=None, compare=False, repr=False)
    number: int | None = None
    #: The locations of all the files, if the user listed them one by one.
    listed: frozenset[str] = field(default=frozenset(), compare=False, repr=False)

    @property
    def members(self) -> tuple["File", ...]:
        """The real files that this one stands for."""
        return tuple(file for _, file in self.channels) or (self,)

    @property
    def format(self) -> str:
        if self.pixels is not None:
            return "array"
        match = _SUFFIX.search(self.name)
        if match:
            return str(match.lastgroup)
        return "zarr" if not self.archive and Path(self.location).is_dir() else "picture"

    @property
    def identity(self) -> tuple[str, str]:
        return (self.archive.path if self.archive else "", self.location)

    def open(self) -> IO[bytes]:
        if self.pixels is not None:
            return io.BytesIO(np.asarray(self.pixels).tobytes())
        if self.archive is None:
            return open(self.location, "rb")  # noqa: PTH123, as a Path costs more than a small file's header
        check_unpacked(self.name, self.archive.zip.getinfo(self.location).file_size)
        return self.archive.zip.open(self.location)

    def seekable(self) -> str | io.BytesIO:
        """The path, or the bytes of an archive's member, for decoders that jump about in a file."""
        return io.BytesIO(self.open().read()) if self.archive else self.location

    def extract(self, folder: str) -> str:
        """Copy a member of an archive into ``folder``, and give the copy's path."""
        assert self.archive is not None
        check_unpacked(self.name, self.archive.zip.getinfo(self.location).file_size)
        return self.archive.zip.extract(self.location, folder)

    def on_disk(self, resources: ExitStack) -> str:
        """The path, or that of a copy of an archive's member, for decoders that take only paths."""
        if self.archive is None:
            return self.location
        return self.extract(resources.enter_context(tempfile.TemporaryDirectory()))

    def beside(self, reference: str) -> "File | None":
        """The file that this one refers to, if it is there."""
        name = posixpath.normpath(posixpath.join(posixpath.dirname(self.name), reference))
        if self.archive is None:
            path = os.path.normpath(Path(self.location).parent / reference)
            return replace(self, name=name, location=path) if Path(path).is_file() else None
        member = posixpath.normpath(posixpath.join(posixpath.dirname(self.location), reference))
        return replace(self, name=name, location=member) if member in self.archive.zip.NameToInfo else None

    def is_in_source(self) -> bool:
        """Whether `find_files` lists it too."""
        if self.listed:
            return self.location in self.listed
        if not self.archive and Path(self.source).is_file():
            return self.location == self.source
        return not self.name.startswith(("../", "/"))


@dataclass(frozen=True, eq=False)
class Listing:
    """Files or arrays that the user gave one by one. All of them are read, in their order."""

    title: str
    files: tuple[File, ...]

    def __str__(self) -> str:
        return self.title


Source: TypeAlias = str | os.PathLike[str] | Listing


def fold(name: str) -> str:
    """A name without the differences that keyboards and operating systems bring."""
    return unicodedata.normalize("NFC", name).casefold().replace("\\", "/").strip().removeprefix("./")


def without_suffix(name: str) -> str:
    return _SUFFIX.sub("", name)


def list_files(source: Source) -> list[File]:
    """Every file of a folder or a zip archive that is not hidden, sorted by name, or else the one file."""
    if isinstance(source, Listing):
        return list(source.files)
    path = Path(source).expanduser()
    if not os.fspath(source) or not path.exists():
        raise InputError(f"{source} does not exist; give a folder, a zip archive, an image or a stack file.")
    whole = str(path.resolve())
    if path.is_dir() and not any((path / name).exists() for name in _ZARR_METADATA):
        links: list[str] = []
        found = list(_walk(whole, "", whole, frozenset(), links))
        warn_of_leaving(source, links)
    elif path.suffix.lower() == ".zip":
        found = _members(path)
    else:
        return [File(printable(path.name or Path(whole).name), whole, None, whole)]
    return sorted(found, key=lambda file: file.name)


def find_files(source: Source, left_out: list[Skipped] | None = None) -> list[File]:
    """The image files of ``source``, sorted by name; at least one. The others are added to ``left_out``."""
    found = list_files(source)
    # A file that the user named is always read.
    if isinstance(source, Listing) or (len(found) == 1 and found[0].location == found[0].source):
        return found
    reasons = _reasons_to_leave_out([file.name for file in found])
    files = [file for file in found if file.name not in reasons]
    if not files:
        only = f", only {some([file.name for file in found])}" if found else ""
        raise InputError(
            f"{source} holds no images{only}; rotrbm reads PNG, JPEG, GIF, BMP, WebP, PGM, TIFF, SVS, "
            "CZI, ND2, LIF, OME-Zarr, .npy, .npz, IDX, MRC, FITS and HDF5 files."
        )
    if left_out is not None:
        left_out += [Skipped(name, reasons[name]) for name in sorted(reasons)]
    return files


def _reasons_to_leave_out(names: list[str]) -> dict[str, str]:
    suffixes = {name: _SUFFIX.search(name) for name in names}
    stems = {name: name[: suffix.start()] for name, suffix in suffixes.items() if suffix}
    reasons = {name: "its name is not that of an image" for name in names if name not in stems}
    # A feature table that was written among the images is a matrix, but no image.
    tables = {name.removesuffix("ids.csv") + "npy" for name in reasons if name.endswith(".ids.csv")}
    reasons |= dict.fromkeys(tables & stems.keys(), "it is a table of features")
    unreadable = {name for name, suffix in suffixes.items() if suffix and suffix.lastgroup == "unsupported"}
    twice = exported(stems, unreadable)
    if twice:
        warn(f"Left out, as their exports lie beside them and are read instead: {some(sorted(twice))}.")
    return reasons | byproducts(stems) | twice


def paths_of(files: Iterable[File]) -> list[str]:
    """The files on disk that hold these."""
    members = (member for file in files for member in file.members if member.pixels is None)
    return list(dict.fromkeys(file.archive.path if file.archive else file.location for file in members))


def neighbours(file: File) -> list[File]:
    """The images in a file's own folder."""
    folder = Path(file.location).parent
    paths = {printable(path.name): str(path) for path in folder.iterdir() if not _hidden(path.name)}
    stems = {name: without_suffix(name) for name in paths if _SUFFIX.search(name)}
    return [File(name, paths[name], None, paths[name]) for name in sorted(stems.keys() - byproducts(stems))]


def warn_of_leaving(source: Source, linked: Iterable[str]) -> None:
    """Say which of the files that links lead to lie outside the user's folder."""
    if isinstance(source, Listing):
        return
    path = Path(source).expanduser().resolve()
    folder = path if path.is_dir() else path.parent
    outside = sorted({p for p in map(os.path.realpath, linked) if not Path(p).is_relative_to(folder)})
    if outside:
        warn(f"Links in {source} lead out of its folder, and were followed to {some(outside)}.")


def _hidden(part: str) -> bool:
    return (part.startswith(".") and part != "..") or part in _SYSTEM_FOLDERS


def printable(name: str) -> str:
    """Bytes of a file name that are not UTF-8 become ``\\xe9``, so that ids can be written anywhere."""
    return name.encode("utf-8", "surrogateescape").decode("utf-8", "backslashreplace")


def _walk(
    folder: str, prefix: str, source: str, ancestors: frozenset[str], links: list[str]
) -> Iterator[File]:
    if folder in ancestors:  # a link back up the tree
        return
    try:
        entries = list(os.scandir(folder))
    except OSError as error:
        raise InputError(f"{folder} cannot be listed ({error.strerror}); check its permissions.") from error
    for entry in entries:
        if _hidden(entry.name):
            continue
        name = prefix + printable(entry.name)
        if entry.is_symlink() and (entry.is_dir() or (entry.is_file() and _SUFFIX.search(name))):
            links.append(entry.path)
        if entry.is_dir() and not name.lower().endswith(".zarr"):
            yield from _walk(os.path.realpath(entry.path), name + "/", source, ancestors | {folder}, links)
        elif entry.is_file() or entry.is_dir() or entry.is_symlink():  # a dead link is named as a broken file
            yield File(name, entry.path, None, source)


def _members(path: Path) -> list[File]:
    archive = Archive(str(path.resolve()))
    try:
        members = archive.zip.infolist()
    except (zipfile.BadZipFile, OSError) as error:
        raise InputError(
            f"{path} is not a whole zip archive ({error}); copy or download it again."
        ) from error
    check_archive(str(path), sum(member.file_size for member in members))
    if any(name in archive.zip.NameToInfo for name in _ZARR_METADATA):
        return [File(path.stem.removesuffix(".zarr") + ".zarr", "", archive, archive.path)]
    files = {}
    for member in members:
        name = member.filename
        if not member.flag_bits & 0x800:  # macOS writes UTF-8 without setting the flag that says so
            with suppress(UnicodeError):
                name = name.encode("cp437").decode("utf-8")
        parts = [part for part in name.replace("\\", "/").split("/") if part not in ("", ".")]
        if not parts or member.is_dir() or any(map(_hidden, parts)):
            continue
        # All that lies in a .zarr folder is one file.
        name, inside, _ = "/".join(parts).partition(".zarr/")
        if inside:
            files[name + ".zarr"] = member.filename.partition(".zarr")[0] + ".zarr"
        else:
            files[name] = member.filename
    return [File(name, location, archive, archive.path) for name, location in files.items()]
