"""One writer for each format of table. Each takes chunks, and is whole once `finish` has returned."""

import io
import os
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from .._atomic import atomic_path
from .csv_text import csv_rows, text_cell

_CSV_BLOCK_VALUES = 1 << 15  # small enough to stay in the processor's cache
_ROW_GROUP_BYTES, _BLOCK_BYTES = 32 << 20, 1 << 18

Columns = dict[str, np.ndarray]


def feature_names(width: int) -> list[str]:
    return [f"f{i}" for i in range(width)]


class _NamedFile(io.FileIO):
    """A failed write names no file, and with two open the wrong one would get the blame."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            error.filename = self.name
            raise


class Format:
    """``resources`` close the file, and then put it in place."""

    def __init__(self, path: Path, resources: ExitStack) -> None:
        self._resources, self._temporary = resources, resources.enter_context(atomic_path(path))
        self._file = resources.enter_context(io.BufferedWriter(_NamedFile(self._temporary, "w")))
        self._file.raw.name = os.fspath(path)
        self._rows, self._width = 0, 0

    def begin(self, names: list[str], width: int) -> None:
        self._width = width

    def write(self, columns: Columns, features: np.ndarray | None, count: int) -> None:
        raise NotImplementedError

    def finish(self) -> None:
        pass


class Csv(Format):
    def begin(self, names: list[str], width: int) -> None:
        self._width = width
        self._file.write(",".join(map(text_cell, names + feature_names(width))).encode() + b"\n")

    def write(self, columns: Columns, features: np.ndarray | None, count: int) -> None:
        step = max(1, _CSV_BLOCK_VALUES // (1 + self._width))
        for start in range(0, count, step):
            block = slice(start, start + step)
            numbers = None if features is None else features[block]
            self._file.write(csv_rows([column[block] for column in columns.values()], numbers))


class Npy(Format):
    """The features alone."""

    def begin(self, names: list[str], width: int) -> None:
        self._width = width
        self.finish()

    def write(self, columns: Columns, features: np.ndarray | None, count: int) -> None:
        self._file.write(np.asarray(features, "<f4").tobytes())
        self._rows += count

    def finish(self) -> None:
        """NumPy pads the header, so that it can be written again once the rows are counted."""
        self._file.seek(0)
        header = {"descr": "<f4", "fortran_order": False, "shape": (self._rows, self._width)}
        np.lib.format.write_array_header_1_0(self._file, header)


class Parquet(Format):
    def __init__(self, path: Path, resources: ExitStack) -> None:
        super().__init__(path, resources)
        self._waiting: list[Any] = []
        self._writer: Any = None

    def write(self, columns: Columns, features: np.ndarray | None, count: int) -> None:
        import pyarrow as pa

        # Copies, since the rows wait for a full group and the caller may reuse its arrays.
        table = {
            name: pa.array(values.copy())
            if values.dtype.kind in "biuf"
            else pa.array(values.tolist(), pa.string())
            for name, values in columns.items()
        }
        if features is not None:
            table |= dict(zip(feature_names(self._width), map(pa.array, features.T.copy()), strict=True))
        self._waiting.append(pa.table(table))
        if len(self._waiting) * self._waiting[0].nbytes >= _ROW_GROUP_BYTES or len(self._waiting) >= 256:
            self.finish()

    def finish(self) -> None:
        """Write the rows that wait as one group."""
        import pyarrow as pa
        import pyarrow.parquet as pq

        if self._writer is not None and not self._waiting:
            return
        table = (
            pa.concat_tables(self._waiting, promote_options="permissive") if self._waiting else pa.table({})
        )
        if self._writer is None:
            text = [column.name for column in table.schema if column.type == pa.string()]
            self._writer = self._resources.enter_context(
                pq.ParquetWriter(self._file, table.schema, use_dictionary=text)
            )
        self._writer.write_table(table.cast(self._writer.schema))
        self._waiting = []


class H5ad(Format):
    """AnnData writes a whole matrix at once, so the features wait on disk."""

    def __init__(self, path: Path, resources: ExitStack) -> None:
        super().__init__(path, resources)
        self._spool = resources.enter_context(tempfile.TemporaryFile(dir=self._temporary.parent))  # noqa: SIM115
        self._parts: dict[str, list[np.ndarray]] = {}

    def write(self, columns: Columns, features: np.ndarray | None, count: int) -> None:
        self._spool.write(np.asarray(features, np.float32).tobytes())
        self._rows += count
        for name, values in columns.items():
            if count or name not in self._parts:
                self._parts.setdefault(name, []).append(_storable(values))

    def finish(self) -> None:
        import anndata

        self._spool.flush()
        shape = self._rows, self._width
        matrix = np.memmap(self._spool, np.float32, "r", shape=shape) if all(shape) else np.empty(shape, "f4")
        obs = {name: np.concatenate(parts) for name, parts in self._parts.items()}
        ids = obs.pop("id", np.arange(self._rows)).astype(str)
        self._prove_room(matrix.nbytes + sum(map(_stored_bytes, (ids, *obs.values()))) + 64 * self._width)
        data = anndata.AnnData(
            np.asarray(matrix), {"obs_names": ids} | obs, {"var_names": feature_names(self._width)}
        )
        data.obs_names.name = "id"
        data.write_h5ad(self._temporary)

    def _prove_room(self, size: int) -> None:
        """After a failed write HDF5 crashes the process as it exits, so a full disk must show before that."""
        for _ in range(size // _BLOCK_BYTES + 2):
            self._file.write(bytes(_BLOCK_BYTES))
        self._file.close()


def _stored_bytes(values: np.ndarray) -> int:
    """About what HDF5 takes for a column, and rather more."""
    if values.dtype.kind in "biuf":
        return values.nbytes
    return sum(64 + len(text.encode()) for text in values.tolist())


def _storable(values: np.ndarray) -> np.ndarray:
    """A copy. HDF5 holds only UTF-8, which a file's name need not be."""
    if values.dtype.kind in "biuf":
        return values.copy()
    texts = ("" if value is None else str(value) for value in values.tolist())
    return np.array([text.encode("utf-8", "backslashreplace").decode() for text in texts], object)
