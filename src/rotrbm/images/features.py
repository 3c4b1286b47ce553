"""A matrix of features, with the table of their images."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..tables import FeatureColumns, as_anndata
from .imageset import row_numbers


class Features:
    """A matrix of features, with the table of the images that they are of.

    Its length is the number of images. A slice, integers or a boolean mask give the ``Features`` of those
    rows. It unpacks into ``columns`` and ``features``, as ``TableWriter.write(*table)`` takes them.

    Parameters
    ----------
    columns : DataFrame or dict of columns
        ``id``, and what was found of each image.
    features : ndarray of shape (n, n_features)
    obs : DataFrame, optional
        The images' own table.

    Attributes
    ----------
    features : ndarray of shape (n, n_features)
    obs : DataFrame
        The images' table, with what was found added to it.
    columns : DataFrame
        The part of ``obs`` that a feature table is written with. An ``.h5ad`` file gets the rest too.
    """

    def __init__(
        self,
        columns: pd.DataFrame | Mapping[str, ArrayLike],
        features: np.ndarray,
        obs: pd.DataFrame | None = None,
    ) -> None:
        if obs is None:
            obs = pd.DataFrame(index=pd.Index(columns["id"], name="id"))
        found = {name: np.asarray(values) for name, values in columns.items() if name != "id"}
        self.obs = obs.assign(**found)
        self.features = features
        self._written = list(found)

    def __repr__(self) -> str:
        return f"Features(shape={self.features.shape}, obs={list(self.obs)})"

    def __len__(self) -> int:
        return len(self.features)

    def __getitem__(self, rows: Any) -> "Features":
        numbers = np.atleast_1d(row_numbers(rows, self))
        obs = self.obs.take(numbers)
        return Features(obs[self._written], self.features[numbers], obs)

    def __iter__(self) -> Iterator[Any]:
        columns = FeatureColumns(self.columns)
        columns.obs = self.obs
        return iter((columns, self.features))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.features, dtype, copy=copy)

    @property
    def columns(self) -> pd.DataFrame:
        return self.obs[self._written].reset_index()

    def assign(self, **columns: ArrayLike) -> "Features":
        """The same features with more columns."""
        return Features(dict(self.columns.items()) | columns, self.features, self.obs)

    def to_anndata(self) -> Any:
        """An AnnData with the features as ``X``, and all of ``obs``. It needs the ``anndata`` extra."""
        return as_anndata(self.obs, self.features)
