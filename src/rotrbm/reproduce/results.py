"""Reading cells for a table, while noting which ones it wants."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .study import Cell, Study

MISSING = "not run"


@dataclass(frozen=True)
class Table:
    header: list[str]
    rows: list[list[str]]


@dataclass
class Results:
    """A study's finished cells. An experiment is planned by tabulating it and reading ``wanted``."""

    study: Study
    wanted: dict[Cell, None] = field(default_factory=dict)

    def cell(self, cell: Cell) -> dict[str, Any]:
        # The original mnist-rot comes without angles.
        if self.study.original and cell.dataset == "mnist-rot" and cell.method in ("iri-svm", "iri-true"):
            return {}
        self.wanted[cell] = None
        return self.study[cell] if self.study.has(cell) else {}

    def value(self, cell: Cell, key: str = "validated") -> float:
        return float(self.cell(cell).get(key, math.nan))

    def text(self, cell: Cell, key: str = "validated", digits: int = 2) -> str:
        value = self.value(cell, key)
        return MISSING if math.isnan(value) else f"{value:.{digits}f}"

    def over_seeds(self, dataset: str, method: str, key: str = "validated") -> np.ndarray:
        seeds = range(1) if method == "pixels" else self.study.seeds
        values = np.array([self.value(Cell(dataset, method, seed), key) for seed in seeds])
        return values[~np.isnan(values)]

    def mean(self, dataset: str, method: str, key: str = "validated") -> float:
        values = self.over_seeds(dataset, method, key)
        return float(values.mean()) if len(values) else math.nan

    def summary(self, dataset: str, method: str, key: str = "validated") -> str:
        """Best (mean ± deviation), saying so if seeds are missing."""
        values = self.over_seeds(dataset, method, key)
        if not len(values):
            return MISSING
        text = f"{values.max():.2f}" + (
            f" ({values.mean():.2f} ± {values.std(ddof=1):.2f})" if len(values) > 1 else ""
        )
        complete = method == "pixels" or len(values) == len(self.study.seeds)
        return text if complete else f"{text} [{len(values)} of {len(self.study.seeds)} seeds]"
