"""Feature tables, written a chunk at a time and put in place only when whole."""

import os
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from types import TracebackType
from typing import IO, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._atomic import atomic_path
from .._errors import InputError, require
from .csv_text import csv_rows, text_cell

_CSV_BLOCK_VALUES = 1 << 15  # small enough to stay in the processor's cache
_ROW_GROUP_BYTES = 32 << 20

Columns = dict[str, np.ndarray]


class TableWriter:
    """Write a table in chunks. The file appears when the ``with`` block ends well, and not otherwise.

    Parameters
    ----------
    path : path
        A ``.csv``, ``.parquet`` or ``.npy`` file. A ``.npy`` file holds the features alone, and the
        other columns go to ``NAME.ids.csv`` beside it.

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

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self._format = self.path.suffix.lower()
        if self._format not in (".csv", ".parquet", ".npy"):
            raise InputError(f"{path} has no suffix of a table; end the name in .csv, .parquet or .npy.")
        if self._format == ".parquet":
            require("pyarrow.parquet", "formats", f"Writing {path}")
        self.paths, self.rows = [self.path], 0
        self._resources: ExitStack | None = None

    def __enter__(self) -> Self:
        self.paths, self.rows = [self.path], 0
        self._layout: tuple[list[str], int | None] | None = None
        self._waiting: list[Any] = []
        self._parquet: Any = None
        self._csv: IO[bytes] | None = None
        # Every file is closed, and so known to be whole, before the first is put in place.
        self._renames, self._files = ExitStack(), ExitStack()
        with ExitStack() as resources:
            resources.push(self._renames)
            resources.push(self._files)
            self._file = self._create(self.path)
            self._resources = resources.pop_all()
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        resources, self._resources = self._resources, None
        if resources is None:
            return
        if error is not None:
            resources.__exit__(kind, error, trace)
            return
        with resources:
            if self._format == ".parquet":
                self._flush_parquet()
            elif self._format == ".npy":
                _write_npy_header(self._file, self.rows, (self._layout and self._layout[1]) or 0)

    def write(self, columns: Mapping[str, ArrayLike], features: ArrayLike | None = None) -> None:
        """Add rows.

        Parameters
        ----------
        columns : dict of str to array of shape (n,)
            Written in this order. Every chunk has the same names.
        features : array of shape (n, k), optional
            Written as float32, in columns ``f0``, ``f1``... after the others.
        """
        if self._resources is None:
            raise RuntimeError("Use a TableWriter in a with statement.")
        arrays = {name: np.asarray(values) for name, values in columns.items()}
        matrix = None if features is None else np.asarray(features, np.float32)
        shapes = {array.shape for array in arrays.values()} | (
            set() if matrix is None else {matrix.shape[:-1]}
        )
        if len(shapes) != 1 or len(shape := shapes.pop()) != 1:
            raise InputError(f"{self.path} needs columns of one length n, and features of shape (n, k).")
        layout = list(arrays), None if matrix is None else matrix.shape[1]
        if self._layout is None:
            self._begin(*layout)
            self._layout = layout
        elif layout != self._layout:
            raise InputError(
                f"{self.path} began with columns and features {self._layout}, and now gets {layout}."
            )
        if self._format == ".parquet":
            self._write_parquet(arrays, matrix)
        elif self._format == ".npy" and matrix is not None:
            self._file.write(matrix.astype("<f4", copy=False).tobytes())
            self._write_csv(arrays, None, shape[0])
        else:
            self._write_csv(arrays, matrix, shape[0])
        self.rows += shape[0]

    def _create(self, path: Path) -> IO[bytes]:
        return self._files.enter_context(self._renames.enter_context(atomic_path(path)).open("wb"))

    def _begin(self, names: list[str], width: int | None) -> None:
        feature_names = [f"f{i}" for i in range(width or 0)]
        if clash := set(names) & set(feature_names):
            raise InputError(f"{self.path} would have two columns named {min(clash)}; rename the first.")
        if self._format == ".csv":
            self._csv, names = self._file, names + feature_names
        elif self._format == ".npy":
            if width is None:
                raise InputError(f"{self.path} can hold only features, and this table has none; use .csv.")
            _write_npy_header(self._file, 0, width)
            if names:
                self.paths.append(self.path.with_suffix(".ids.csv"))
                self._csv = self._create(self.paths[1])
        if self._csv is not None:
            self._csv.write(",".join(map(text_cell, names)).encode() + b"\n")

    def _write_csv(self, columns: Columns, features: np.ndarray | None, count: int) -> None:
        if self._csv is None:
            return
        step = max(1, _CSV_BLOCK_VALUES // (1 + (0 if features is None else features.shape[1])))
        for start in range(0, count, step):
            block = slice(start, start + step)
            numbers = None if features is None else features[block]
            self._csv.write(csv_rows([column[block] for column in columns.values()], numbers))

    def _write_parquet(self, columns: Columns, features: np.ndarray | None) -> None:
        import pyarrow as pa

        # Copies, since the rows wait for a full group and the caller may reuse its arrays.
        table = {
            name: pa.array(values.copy())
            if values.dtype.kind in "biuf"
            else pa.array(values.tolist(), pa.string())
            for name, values in columns.items()
        }
        if features is not None:
            table |= {f"f{i}": pa.array(values) for i, values in enumerate(features.T.copy())}
        self._waiting.append(pa.table(table))
        if len(self._waiting) * self._waiting[0].nbytes >= _ROW_GROUP_BYTES or len(self._waiting) >= 256:
            self._flush_parquet()

    def _flush_parquet(self) -> None:
        import pyarrow as pa
        import pyarrow.parquet as pq

        if self._parquet is not None and not self._waiting:
            return
        table = (
            pa.concat_tables(self._waiting, promote_options="permissive") if self._waiting else pa.table({})
        )
        if self._parquet is None:
            text = [column.name for column in table.schema if column.type == pa.string()]
            self._parquet = self._files.enter_context(
                pq.ParquetWriter(self._file, table.schema, use_dictionary=text)
            )
        self._parquet.write_table(table.cast(self._parquet.schema))
        self._waiting = []


def _write_npy_header(file: IO[bytes], rows: int, width: int) -> None:
    """NumPy pads it, so that it can be written again once the rows are counted."""
    file.seek(0)
    np.lib.format.write_array_header_1_0(
        file, {"descr": "<f4", "fortran_order": False, "shape": (rows, width)}
    )
