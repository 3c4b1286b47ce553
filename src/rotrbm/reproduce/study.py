"""The unit of work, the folder that keeps finished ones so that a stopped run resumes, and reading them."""

import json
import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from .. import datasets
from .._atomic import write_file
from ..datasets import Dataset

MISSING = "not run"


@dataclass(frozen=True)
class Cell:
    """One method, trained once on one data set.

    ``protocol`` is "journal" or "poster" for that paper's settings, or "tuned" for rotrbm's.
    """

    dataset: str
    method: str
    seed: int = 0
    n_rotations: int = 4
    protocol: str = "journal"

    @property
    def name(self) -> str:
        return f"{self.protocol}_{self.dataset}_{self.method}_S{self.n_rotations}_seed{self.seed}"


@dataclass
class Study:
    """A run's folder, its scale and its data. Runs that differ in either keep their cells apart.

    ``device`` is where missing cells are trained. It changes the random streams, and nothing else.
    """

    folder: Path
    quick: bool = False
    original: bool = False
    device: str | None = None
    _loaded: dict[str, Dataset] = field(default_factory=dict, repr=False)

    @property
    def seeds(self) -> range:
        return range(2 if self.quick else 5)

    def has(self, cell: Cell) -> bool:
        return self._path(cell).exists()

    def __getitem__(self, cell: Cell) -> dict[str, Any]:
        return json.loads(self._path(cell).read_text(encoding="utf-8"))

    def __setitem__(self, cell: Cell, result: dict[str, Any]) -> None:
        write_file(self._path(cell), json.dumps(result).encode())

    def data(self, name: str) -> Dataset:
        if name not in self._loaded:
            full = self._load(name)
            if self.quick and full.validation is not None:
                full = Dataset(full.name, full.train[:1_000], full.validation[:500], full.test[:1_000])
            self._loaded[name] = full
        return self._loaded[name]

    def _load(self, name: str) -> Dataset:
        if name == "fashion-mnist":  # as many training images as the rotated sets have
            upright = datasets.load_fashion_mnist()
            return Dataset(name, upright.train[:10_000], upright.train[10_000:12_000], upright.test)
        if name == "mnist-rot":
            return datasets.load_mnist_rot(original=self.original)
        return datasets.load_mpeg7() if name == "mpeg7" else datasets.load_fashion_rot()

    def _path(self, cell: Cell) -> Path:
        data = "_original" if self.original and cell.dataset == "mnist-rot" else ""
        return self.folder / ("quick-cells" if self.quick else "cells") / f"{cell.name}{data}.json"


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

    def history(self, method: str) -> list[dict[str, Any]]:
        """The training history of a method's first seed on mnist-rot."""
        return self.cell(Cell("mnist-rot", method)).get("history", [])

    def value(self, cell: Cell, key: str = "validated") -> float:
        return float(self.cell(cell).get(key, math.nan))

    def text(self, cell: Cell, key: str = "validated", digits: int = 2) -> str:
        value = self.value(cell, key)
        return MISSING if math.isnan(value) else f"{value:.{digits}f}"

    def over_seeds(self, dataset: str, method: str, key: str = "validated") -> np.ndarray:
        seeds = range(1) if method == "pixels" else self.study.seeds
        values = np.array([self.value(Cell(dataset, method, seed), key) for seed in seeds])
        return values[~np.isnan(values)]

    def mean(self, dataset: str, method: str) -> float:
        values = self.over_seeds(dataset, method, "validated")
        return float(values.mean()) if len(values) else math.nan

    def summary(self, dataset: str, method: str, key: str = "validated") -> str:
        """Best (mean ± deviation), saying so if seeds are missing."""
        values = self.over_seeds(dataset, method, key)
        if not len(values):
            return MISSING
        text = f"{values.max():.2f}"
        if len(values) > 1:
            text += f" ({values.mean():.2f} ± {values.std(ddof=1):.2f})"
        complete = method == "pixels" or len(values) == len(self.study.seeds)
        return text if complete else f"{text} [{len(values)} of {len(self.study.seeds)} seeds]"
