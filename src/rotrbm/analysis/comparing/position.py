"""Edge effects and gradients: which of them the controls show, and what is left without them.

Only wells that were treated alike can show an effect of position. A fit to all wells, such as a median
polish, would take a dose series along a row for one.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import fdtrc, stdtr

from ... import tables
from ...tables.wells import well_position
from .replicates import Profiles, Replicates
from .statistics.regression import basis_of, centred

#: The rows and columns of plates of 24, 96, 384 and 1,536 wells.
_PLATES = ((4, 6), (8, 12), (16, 24), (32, 48))
#: The chance that a flat plate is corrected as a whole.
_LEVEL = 0.01
#: The one-sided p under which the controls are taken to echo a finding. It is lenient, since an effect that
#: is too weak to be certain can still tip a test.
_ECHO_LEVEL = 0.02
#: How closely a term must go with the groups to be suspected, as a correlation.
_LEAST_CONFOUNDING = 0.25
#: The controls cover a term if they span this share of its range, and none alone gives this share of its fit.
_LEAST_SPAN = 1 / 3
_MOST_LEVERAGE = 0.7
#: Wells share a finding if they show this much of it.
_SHARED = 0.5
_LEAST_DOF = 4
_COMPONENTS = 5
_EDGE = "an edge effect"
_GRADIENT = "a gradient"


class Term(NamedTuple):
    """One shape of an effect, with a row for each well. It has a column for each plate, or one for all."""

    kind: str
    values: np.ndarray


class Position:
    """The ``terms`` that the negative controls show, or without those, the replicates of all groups."""

    def __init__(self, replicates: Replicates, profiles: Profiles) -> None:
        self.replicates = replicates
        self.terms: list[Term] = []
        self._candidates: list[Term] = []
        self._places = _places(replicates)
        is_witness = replicates.is_negative | (replicates.control is None)
        self._known = np.flatnonzero(is_witness & replicates.is_used & (replicates.counts > 0))
        alike = replicates.table.assign(block=replicates.blocks).groupby(
            ["block", "group", "dose"], dropna=False
        )
        self._alike = alike.ngroup().to_numpy()[self._known]
        if self._places is not None and len(self._known):
            self._candidates = [term for term in _shapes(*self._places) if self._is_covered(term)]
            self._select(profiles)

    @property
    def kinds(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(term.kind for term in self.terms))

    def covariates(self, more: list[Term]) -> np.ndarray:
        return np.hstack(
            [np.empty((len(self.replicates.table), 0)), *(one.values for one in self.terms + more)]
        )

    @cached_property
    def _weights(self) -> np.ndarray:
        """Each well's correction, as a weighted sum of the witnesses' deviations."""
        blocks = self.replicates.blocks
        covariates = pd.DataFrame(self.covariates([]))
        usual = covariates.iloc[self._known].groupby(blocks[self._known]).mean().reindex(blocks)
        offsets = np.nan_to_num(covariates.to_numpy(float) - usual.to_numpy(float))
        return offsets @ np.linalg.pinv(self._within(covariates.to_numpy(float)), 1e-8)

    @property
    def leverage(self) -> np.ndarray | float:
        """The variance of each well's correction, over that of a well."""
        return np.square(self._weights).sum(axis=1) if self.terms else 0.0

    def flattened(self, values: np.ndarray) -> np.ndarray:
        """Each well's ``values``, as they would be at the mean position of its controls."""
        return values - self._weights @ self._within(values) if self.terms else values

    def corrected(self, profiles: Profiles) -> Profiles:
        if not self.terms:
            return profiles
        measures, features = profiles.like(self.flattened(profiles.matrix()))
        # No size, count or share falls below nothing.
        least = np.where((profiles.measures.min() >= 0) & (measures.columns != "score"), 0, -np.inf)
        return Profiles(measures.clip(least, axis=1), features)

    def echo(self, rows: np.ndarray, x: np.ndarray, finding: np.ndarray, more: list[Term]) -> Term | None:
        """The term by which controls that lie as a group does also lean as it does, if there is one.

        ``finding`` has a value for each well that rises with ``x`` among the ``rows``. Asking in this one
        direction reveals far weaker effects than a search of all measures can.
        """
        if self._places is None:
            return None
        own = [Term(_GRADIENT, _by_line(line, rows, x)) for line in self._places]
        blocks = self.replicates.blocks[rows]
        taken = basis_of(self.covariates(more)[rows], blocks)
        x = _unit(_without(centred(x, blocks), taken))
        basis, dof = self._basis(more)
        if dof < 2:
            return None
        values = _unit(_without(self._within(finding), basis))
        best = None
        strongest = 0.0
        for term in self._candidates + [term for term in own if self._is_covered(term)]:
            confounding = x @ _unit(_without(centred(term.values[rows, 0], blocks), taken))
            correlation = (
                np.sign(confounding) * values @ _unit(_without(self._within(term.values[:, 0]), basis))
            )
            p = stdtr(dof - 1, -correlation * np.sqrt((dof - 1) / max(1 - correlation**2, 1e-12)))
            strength = correlation * abs(confounding)
            if abs(confounding) > _LEAST_CONFOUNDING and p < _ECHO_LEVEL and strength > strongest:
                best, strongest = term, strength
        return best

    def is_confounded(self, own: np.ndarray, reference: np.ndarray, finding: np.ndarray) -> bool:
        """Whether position alone could part the ``own`` wells from the ``reference``.

        For that, most must lie beyond all of the reference: to one side, inside or outside. And the other
        wells that lie as far out must share the ``finding``, which is 0 in the reference and 1 in ``own``.
        """
        if self._places is None or not len(own) or not len(reference):
            return False
        rows, columns = self._places
        depth = np.minimum(
            _depth(rows, rows.min(), rows.max()), _depth(columns, columns.min(), columns.max())
        )
        plates = self.replicates.plates
        is_other = np.isin(plates, plates[own]) & np.isfinite(finding)
        is_other[own] = False
        for line in (rows, -rows, columns, -columns, np.sign(depth), -np.sign(depth)):
            if np.mean(line[own] > line[reference].max()) > 0.5:
                others = finding[is_other & (line >= np.median(line[own]))]
                if len(others) < 2 or np.median(others) > _SHARED:
                    return True
        return False

    def _select(self, profiles: Profiles) -> None:
        """Add the term that explains most of any measure or main component, for as long as one is clear."""
        plates = np.eye(self.replicates.plates.max() + 1)[self.replicates.plates]
        candidates = list(self._candidates)
        if plates.shape[1] > 1:
            candidates += [Term(term.kind, term.values * plates) for term in self._candidates]
        measures = profiles.measures.iloc[self._known]
        # The share of a rare cluster is 0 in most wells, and the one other well would decide.
        varied = profiles.measures.loc[:, 2 * measures.nunique() > len(measures)]
        values = self._within(varied.to_numpy(float))
        features = self._within(profiles.features)
        while candidates:
            basis, dof = self._basis([])
            components = _main_components(_without(features, basis), min(_COMPONENTS, dof // 3))
            left = _unit(np.hstack([_without(values, basis), components]))
            evidence = [self._evidence(term, left, basis, dof) for term in candidates]
            best = min(range(len(candidates)), key=evidence.__getitem__)
            # Once the plate is known not to be flat, what matters is to miss no part of the effect.
            if evidence[best][0] * left.shape[1] * (1 if self.terms else len(candidates)) >= _LEVEL:
                return
            self.terms.append(candidates.pop(best))

    def _evidence(self, term: Term, left: np.ndarray, basis: np.ndarray, dof: int) -> tuple[float, float]:
        """The smallest p of the term's F among the columns of ``left``, and then what it leaves of that."""
        added = basis_of(_without(self._within(term.values), basis), self._alike)
        dof -= added.shape[1]
        if dof < _LEAST_DOF or not added.size or not left.size:
            return np.inf, 1.0
        unexplained = max(1 - np.square(added.T @ left).sum(axis=0).max(), 1e-12)
        return fdtrc(added.shape[1], dof, (1 / unexplained - 1) * dof / added.shape[1]), unexplained

    def _is_covered(self, term: Term) -> bool:
        within = self._within(term.values[:, 0])
        is_spanned = np.ptp(within) > max(_LEAST_SPAN * np.ptp(term.values), 1e-8)
        return bool(is_spanned and np.square(_unit(within)).max() < _MOST_LEVERAGE)

    def _within(self, values: np.ndarray) -> np.ndarray:
        """The witnesses' ``values``, each less the mean of those that were treated as it was."""
        return np.nan_to_num(centred(values[self._known], self._alike))

    def _basis(self, more: list[Term]) -> tuple[np.ndarray, int]:
        """What the terms span among the witnesses, and the degrees of freedom that they leave."""
        basis = basis_of(self.covariates(more)[self._known], self._alike)
        return basis, len(basis) - len(set(self._alike)) - basis.shape[1]


def _places(replicates: Replicates) -> tuple[np.ndarray, np.ndarray] | None:
    """Each replicate's row and column, or None unless all are wells."""
    wells = replicates.table["well"]
    if replicates.noun != "well" or not all(well and tables.well_name(well) == well for well in wells):
        return None
    rows, columns = np.array([well_position(well) for well in wells], float).T
    return rows, columns


def _shapes(rows: np.ndarray, columns: np.ndarray) -> list[Term]:
    """The usual effects. The edge is that of the plate, or that of the wells that were filled."""
    height, width = next(size for size in _PLATES if rows.max() <= size[0] and columns.max() <= size[1])
    down = (rows - (height + 1) / 2) / height
    across = (columns - (width + 1) / 2) / width
    shapes = [(_GRADIENT, values) for values in (down, across, down * across)]
    shapes += [(_EDGE, values) for values in (down**2, across**2, down**2 + across**2)]
    frames = [(1, height, 1, width), (rows.min(), rows.max(), columns.min(), columns.max())]
    for top, bottom, left, right in dict.fromkeys(frames):
        of_rows = _depth(rows, top, bottom)
        of_columns = _depth(columns, left, right)
        depth = np.minimum(of_rows, of_columns)
        shapes += [(_EDGE, values) for values in (depth == 0, of_rows == 0, of_columns == 0, 0.5**depth)]
    distinct = {values.astype(float).tobytes(): (kind, values) for kind, values in shapes}
    return [Term(kind, values.astype(float)[:, None]) for kind, values in distinct.values()]


def _depth(line: np.ndarray, first: float, last: float) -> np.ndarray:
    return np.minimum(line - first, last - line)


def _by_line(line: np.ndarray, rows: np.ndarray, x: np.ndarray) -> np.ndarray:
    """For each well, the mean ``x`` of the treated wells in its row or column, as a blocked tip would act."""
    is_treated = x > x.min()
    means = pd.Series(x[is_treated] - x.min()).groupby(line[rows][is_treated]).mean()
    return means.reindex(line, fill_value=0).to_numpy()[:, None]


def _main_components(values: np.ndarray, count: int) -> np.ndarray:
    left, sizes, _ = np.linalg.svd(values, full_matrices=False)
    return left[:, sizes > 1e-6 * sizes.max()][:, :count]


def _without(values: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """What is left of each column, or 0 if that is only rounding."""
    left = values - basis @ (basis.T @ values)
    return left * (np.linalg.norm(left, axis=0) > 1e-8 * np.linalg.norm(values, axis=0))


def _unit(values: np.ndarray) -> np.ndarray:
    return values / np.linalg.norm(values, axis=0).clip(1e-300)
