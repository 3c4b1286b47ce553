"""Tables that are written a chunk at a time, and put in place only when they are whole."""

import contextvars
import io
import os
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import TracebackType
from typing import Any, BinaryIO, Self

import numpy as np
import orjson
import pandas as pd
from numpy.typing import ArrayLike

from .._atomic import atomic_path, together
from .._errors import InputError, require
from .text import text_cell

_CSV_BLOCK_VALUES = 1 << 15  # small enough to stay in the processor's cache
_ROW_GROUP_BYTES = 32 << 20
_ROW_GROUP_CHUNKS = 256
_BLOCK_BYTES = 1 << 18

# Each format is a context manager that takes a path, the columns' names and the number of features.
# It yields a function that writes a chunk, and completes the file if the block ends well.
_Columns = dict[str, Any]
_Write = Callable[[_Columns, np.ndarray], None]


class FeatureColumns(pd.DataFrame):
    """The columns of a feature table, with the whole ``obs`` that they are a part of, which AnnData keeps."""

    _metadata = ["obs"]  # noqa: RUF012 (pandas' way to declare an attribute)


class TableWriter:
    """Write a table in chunks. The file appears when the ``with`` block ends well, and not otherwise.

    Parameters
    ----------
    path : path or None
        A ``.csv``, ``.parquet``, ``.npy`` or ``.h5ad`` file. A ``.npy`` file holds the features alone, and
        the other columns go to ``NAME.ids.csv`` beside it. In AnnData's ``.h5ad``, the features are ``X``,
        ``id`` is ``obs_names``, and ``obs`` has the other columns, and all of the ``obs`` of `Features`.
        None writes CSV to standard output.

    Attributes
    ----------
    paths : list of Path
        The files that are written.
    rows : int
        How many rows so far.

    Examples
    --------
    >>> with TableWriter("features.csv") as table:  # doctest: +SKIP
    ...     table.write({"id": ["a.png", "b.png"], "angle": [0.0, 90.0]}, np.eye(2))
    """

    def __init__(self, path: str | os.PathLike[str] | None) -> None:
        self.path = None if path is None else Path(path)
        self.paths = [self.path] if self.path else []
        self.rows = 0
        self._suffix = self.path.suffix.lower() if self.path else ".csv"
        self._resources: ExitStack | None = None
        if self._suffix not in _FORMATS:
            raise InputError(
                f"{path} has no suffix of a table; end the name in .h5ad, .csv, .parquet or .npy."
            )
        if self._suffix == ".parquet":
            require("pyarrow.parquet", "formats", f"Writing {path}")
        if self._suffix == ".h5ad":
            require("anndata", "anndata", f"Writing {path}")

    def __enter__(self) -> Self:
        self.paths = self.paths[:1]
        self.rows = 0
        self._layout: tuple[list[str], int | None] | None = None
        self._resources = ExitStack()
        # The table's files appear together. In a context of its own, that holds back no file of the caller's.
        self._context = contextvars.copy_context()
        self._context.run(self._resources.enter_context, together())
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        assert self._resources is not None
        if error is None and self._layout is None:
            self.write({}, np.empty((0, 0)))
        self._context.run(self._resources.__exit__, kind, error, trace)
        self._resources = None

    def write(
        self, columns: Mapping[str, ArrayLike] | pd.DataFrame, features: ArrayLike | None = None
    ) -> None:
        """Add rows.

        Parameters
        ----------
        columns : dict of str to array of shape (n,), or DataFrame
            Written in this order, after a DataFrame's index if that has a name.
            Every chunk has the same names.
        features : array of shape (n, k), optional
            Written as float32, in columns ``f0``, ``f1``... after the others.
        """
        if self._resources is None:
            raise RuntimeError("Use a TableWriter in a with statement.")
        if isinstance(columns, FeatureColumns) and self._suffix == ".h5ad":
            others = columns.obs.drop(columns=list(columns), errors="ignore")
            columns = columns.join(others.reset_index(drop=True))
        if isinstance(columns, pd.DataFrame) and columns.index.name not in (None, *columns):
            columns = columns.reset_index()
        matrix = None if features is None else np.asarray(features, np.float32)
        shapes = {np.shape(values) for _, values in columns.items()}
        if matrix is not None:
            shapes.add(matrix.shape[:-1])
        if len(shapes) != 1 or len(shape := shapes.pop()) != 1:
            raise InputError(f"{self.path} needs columns of one length n, and features of shape (n, k).")

        layout = list(columns), None if matrix is None else matrix.shape[1]
        if self._layout is None:
            self._writers = self._context.run(self._open, *layout, self._resources)
            self._layout = layout
        elif layout != self._layout:
            raise InputError(f"{self.path} began with columns and features {self._layout}, not {layout}.")
        arrays = {name: _storable(values) for name, values in columns.items()}
        for write in self._writers:
            write(arrays, np.empty((*shape, 0), np.float32) if matrix is None else matrix)
        self.rows += shape[0]

    def _open(self, names: list[str], width: int | None, resources: ExitStack) -> list[_Write]:
        if clash := set(names) & set(_feature_names(width or 0)):
            raise InputError(f"{self.path} would have two columns named {min(clash)}; rename the first.")
        if width is None and self._suffix in (".npy", ".h5ad"):
            raise InputError(f"{self.path} is for features, and this table has none; use .csv.")
        writers = [resources.enter_context(_FORMATS[self._suffix](self.path, names, width or 0))]
        if self._suffix == ".npy" and names:
            self.paths.append(self.paths[0].with_suffix(".ids.csv"))
            writers.append(resources.enter_context(_csv(self.paths[1], names, 0)))
        return writers


def as_anndata(obs: pd.DataFrame, features: np.ndarray) -> Any:
    anndata = require("anndata", "anndata", "AnnData")
    # AnnData refuses to write pandas' own dtype of strings, and HDF5 takes a slash for a path.
    with pd.option_context("future.infer_string", False):
        index = pd.Index(_storable(obs.index.astype(str)), name="id")
        columns = {name.replace("/", "_"): _storable(values) for name, values in obs.items()}
        names = {"var_names": _feature_names(features.shape[1])}
        return anndata.AnnData(features, pd.DataFrame(columns, index), names)


def _feature_names(width: int) -> list[str]:
    return [f"f{i}" for i in range(width)]


def _storable(values: Any) -> Any:
    """A copy of a column, as numbers or as text in valid Unicode, which a file's name need not be."""
    if isinstance(getattr(values, "dtype", None), pd.Int64Dtype):  # whole numbers with gaps
        return pd.array(values, copy=True)
    array = np.array(values)
    if array.dtype.kind in "biuf":
        return array
    texts = np.where(pd.isna(array), "", array.astype(object))
    return np.array([str(text).encode("utf-8", "backslashreplace").decode() for text in texts], object)


class _NamedFile(io.FileIO):
    """A failed write names no file, and with two open the wrong one would get the blame."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            error.filename = self.name
            raise


@contextmanager
def _new_file(path: Path) -> Iterator[tuple[BinaryIO, Path]]:
    """An open temporary file that will replace ``path``, and where it is."""
    with atomic_path(path) as temporary, io.BufferedWriter(_NamedFile(temporary, "w")) as file:
        file.raw.name = os.fspath(path)
        yield file, temporary


@contextmanager
def _csv(path: Path | None, names: list[str], width: int) -> Iterator[_Write]:
    """pandas would leave semicolons unquoted, and it takes twenty times as long as orjson for features."""

    def write(columns: _Columns, features: np.ndarray) -> None:
        step = max(1, _CSV_BLOCK_VALUES // (1 + width))
        for start in range(0, len(features), step):
            cells = [_cells(column[start : start + step]) for column in columns.values()]
            if width:
                cells.append(_feature_cells(features[start : start + step]))
            emit(_lines(cells))

    def emit(content: bytes) -> None:
        if path is None:
            sys.stdout.write(content.decode())
        else:
            file.write(content)

    with ExitStack() as resources:
        if path is not None:
            file, _ = resources.enter_context(_new_file(path))
        emit(",".join(map(text_cell, names + _feature_names(width))).encode() + b"\n")
        yield write


def csv_bytes(table: pd.DataFrame) -> bytes:
    """What `TableWriter` would write of a small table, without its index."""
    return _lines([[text_cell(name).encode(), *_cells(_storable(table[name]))] for name in table])


def _lines(columns: list[list[bytes]]) -> bytes:
    return b"".join((b",".join(row) or b'""') + b"\n" for row in zip(*columns, strict=True))


def _cells(column: Any) -> list[bytes]:
    if column.dtype == object:
        return [text_cell(text).encode() for text in column]
    if isinstance(column.dtype, pd.Int64Dtype):
        return [b"" if number is pd.NA else b"%d" % number for number in column]
    return [text.encode() for text in column.astype(str).tolist()]


def _feature_cells(features: np.ndarray) -> list[bytes]:
    """Each row as ``0.125,...``, in the fewest digits that restore each float32."""
    if not np.isfinite(features).all():  # JSON has no NaN
        return [",".join(row).encode() for row in features.astype(str)]
    rows = orjson.dumps(np.ascontiguousarray(features), option=orjson.OPT_SERIALIZE_NUMPY)
    return rows[2:-2].split(b"],[")


@contextmanager
def _npy(path: Path, names: list[str], width: int) -> Iterator[_Write]:
    """The features alone."""
    rows = 0

    def write(columns: _Columns, features: np.ndarray) -> None:
        nonlocal rows
        file.write(features.astype("<f4", copy=False).tobytes())
        rows += len(features)

    # NumPy pads the header, so that it can be written again once the rows are counted.
    header = {"descr": "<f4", "fortran_order": False}
    with _new_file(path) as (file, _):
        np.lib.format.write_array_header_1_0(file, header | {"shape": (0, width)})
        yield write
        file.seek(0)
        np.lib.format.write_array_header_1_0(file, header | {"shape": (rows, width)})


@contextmanager
def _parquet(path: Path, names: list[str], width: int) -> Iterator[_Write]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    waiting: list[Any] = []
    writer = None

    def write(columns: _Columns, features: np.ndarray) -> None:
        # A copy, since the rows wait for a full group and the caller may reuse its array.
        arrays = [
            pa.array(values, "string" if values.dtype == object else None) for values in columns.values()
        ]
        waiting.append(pa.table([*arrays, *features.T.copy()], names + _feature_names(width)))
        if len(waiting) * waiting[0].nbytes >= _ROW_GROUP_BYTES or len(waiting) >= _ROW_GROUP_CHUNKS:
            write_group()

    def write_group() -> None:
        nonlocal writer
        table = pa.concat_tables(waiting, promote_options="permissive")
        if writer is None:
            text = [column.name for column in table.schema if column.type == pa.string()]
            writer = resources.enter_context(pq.ParquetWriter(file, table.schema, use_dictionary=text))
        writer.write_table(table.cast(writer.schema))
        waiting.clear()

    with _new_file(path) as (file, _), ExitStack() as resources:
        yield write
        if waiting:
            write_group()


@contextmanager
def _h5ad(path: Path, names: list[str], width: int) -> Iterator[_Write]:
    """AnnData writes a whole matrix at once, so the features wait on disk."""
    chunks: list[_Columns] = []
    lengths: list[int] = []

    def write(columns: _Columns, features: np.ndarray) -> None:
        spool.write(features.tobytes())
        chunks.append(columns)
        lengths.append(len(features))

    def save() -> None:
        spool.flush()
        parts = [pd.DataFrame(chunk, range(length)) for chunk, length in zip(chunks, lengths, strict=True)]
        obs = pd.concat([part for part in parts if len(part)] or parts, ignore_index=True)
        obs.index = pd.Index(obs.pop("id") if "id" in obs else obs.index, name="id")
        shape = len(obs), width
        matrix = np.memmap(spool, np.float32, "r", shape=shape) if all(shape) else np.empty(shape, "f4")

        # After a failed write HDF5 crashes the process as it exits, so a full disk must show before that.
        size = matrix.nbytes + 2 * int(obs.memory_usage(deep=True).sum()) + 64 * width
        for _ in range(size // _BLOCK_BYTES + 2):
            file.write(bytes(_BLOCK_BYTES))
        file.close()
        as_anndata(obs, np.asarray(matrix)).write_h5ad(temporary)

    with _new_file(path) as (file, temporary), tempfile.TemporaryFile(dir=temporary.parent) as spool:
        yield write
        # AnnData refuses to write pandas' own dtype of strings, which its older releases cannot read.
        with pd.option_context("future.infer_string", False):
            save()


_FORMATS: dict[str, Any] = {".csv": _csv, ".parquet": _parquet, ".npy": _npy, ".h5ad": _h5ad}
