"""Feature tables, written a chunk at a time and put in place only when whole."""

import contextvars
import os
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from types import TracebackType
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from .._atomic import together
from .._errors import InputError, require
from .writers import Csv, Format, H5ad, Npy, Parquet, feature_names

_FORMATS: dict[str, type[Format]] = {".csv": Csv, ".parquet": Parquet, ".npy": Npy, ".h5ad": H5ad}
_EXTRAS: dict[type[Format], tuple[str, str]] = {
    Parquet: ("pyarrow.parquet", "formats"),
    H5ad: ("anndata", "anndata"),
}


class TableWriter:
    """Write a table in chunks. The file appears when the ``with`` block ends well, and not otherwise.

    Parameters
    ----------
    path : path
        A ``.csv``, ``.parquet``, ``.npy`` or ``.h5ad`` file. A ``.npy`` file holds the features alone, and
        the other columns go to ``NAME.ids.csv`` beside it. In AnnData's ``.h5ad``, the features are ``X``,
        ``id`` is ``obs_names``, and the other columns are ``obs``.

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
        if (kind := _FORMATS.get(self.path.suffix.lower())) is None:
            raise InputError(
                f"{path} has no suffix of a table; end the name in .h5ad, .csv, .parquet or .npy."
            )
        if kind in _EXTRAS:
            require(*_EXTRAS[kind], f"Writing {path}")
        self._format, self.paths, self.rows = kind, [self.path], 0
        self._resources: ExitStack | None = None

    def __enter__(self) -> Self:
        self.paths, self.rows = [self.path], 0
        self._layout: tuple[list[str], int | None] | None = None
        self._ids: Format | None = None
        # The table's files appear together. In a context of its own, that holds back no file of the caller's.
        self._context = contextvars.copy_context()
        self._resources = self._context.run(self._open)
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        resources, self._resources = self._resources, None
        if resources is None:
            return
        if error is None:
            self._context.run(self._finish, resources)
        else:
            self._context.run(resources.__exit__, kind, error, trace)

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
            self._begin(*layout, self._resources)
            self._layout = layout
        elif layout != self._layout:
            raise InputError(
                f"{self.path} began with columns and features {self._layout}, and now gets {layout}."
            )
        self._table.write(arrays, matrix, shape[0])
        if self._ids is not None:
            self._ids.write(arrays, None, shape[0])
        self.rows += shape[0]

    def _open(self) -> ExitStack:
        with ExitStack() as on_failure:
            resources = on_failure.enter_context(ExitStack())
            resources.enter_context(together())
            self._table = self._format(self.path, resources)
            on_failure.pop_all()
        return resources

    def _finish(self, resources: ExitStack) -> None:
        with resources:
            self._table.finish()

    def _begin(self, names: list[str], width: int | None, resources: ExitStack) -> None:
        if clash := set(names) & set(feature_names(width or 0)):
            raise InputError(f"{self.path} would have two columns named {min(clash)}; rename the first.")
        if width is None and self._format in (Npy, H5ad):
            raise InputError(f"{self.path} is for features, and this table has none; use .csv.")
        self._table.begin(names, width or 0)
        if self._format is Npy and names:
            self.paths.append(self.path.with_suffix(".ids.csv"))
            self._ids = self._context.run(Csv, self.paths[1], resources)
            self._ids.begin(names, 0)
