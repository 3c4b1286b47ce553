"""What joining a table needs of an ImageSet, whose module imports those that do it."""

from collections.abc import Iterator
from typing import Any, Protocol, Self

import numpy as np
import pandas as pd

from ..formats import Batch
from .reader import Reader


class Images(Protocol):
    left_out: dict[str, int]

    @property
    def obs(self) -> pd.DataFrame: ...
    @property
    def images(self) -> np.ndarray: ...
    @property
    def has_files(self) -> bool: ...
    @property
    def reader(self) -> Reader: ...
    def __len__(self) -> int: ...
    def take(self, rows: Any) -> Self: ...
    def catalog_rows(self, rows: slice) -> np.ndarray: ...
    def originals(self, rows: np.ndarray) -> Iterator[tuple[np.ndarray, Batch]]: ...
