"""Leave out the objects of a mask that are too small, too large or cut by the field's edge."""

import math
import numbers
from collections import Counter

import numpy as np

from .._errors import InputError
from .._messages import option
from ..formats import PixelSize


class ObjectFilter:
    """The user's limits, and a tally of what they left out. Several threads may use it."""

    def __init__(self, min_area: float | None, max_area: float | None, exclude_edge: bool) -> None:
        given = {"min_area": min_area, "max_area": max_area, "exclude_edge": exclude_edge or None}
        self.options = {name: value for name, value in given.items() if value is not None}
        for name, area in (("min_area", min_area), ("max_area", max_area)):
            if area is not None and not (isinstance(area, numbers.Real) and float(area) >= 0):
                raise InputError(f"{option(name, area)} must be a number, at least 0.")
        self._least, self._most = min_area or 0, math.inf if max_area is None else max_area
        if self._least > self._most:
            raise InputError(f"{option('min_area', min_area)} is above {option('max_area', max_area)}.")
        self._by_area, self._exclude_edge = (min_area, max_area) != (None, None), exclude_edge
        self._tallies: list[Counter[str]] = []
        self._units: dict[str, str] = {}

    def keeps(self, name: str, counts: np.ndarray, at_edge: np.ndarray, size: PixelSize | None) -> np.ndarray:
        """Which objects stay, given their numbers of pixels."""
        areas, unit = (counts, "px") if size is None else (counts * (size.x * size.y), f"{size.unit}²")
        self._units.setdefault(unit, name)
        reasons = {
            "at the edge": at_edge & self._exclude_edge,
            # A limit that was copied from a table keeps its object, however the product rounds.
            f"under {self._least:g} {unit}": areas * (1 + 1e-9) < self._least,
            f"over {self._most:g} {unit}": areas * (1 - 1e-9) > self._most,
        }
        kept, tally = np.ones(len(counts), bool), Counter[str]()
        for reason, applies in reasons.items():
            tally[reason] = int(np.sum(kept & applies))
            kept &= ~applies
        self._tallies.append(tally)
        return kept

    def left_out(self) -> dict[str, int]:
        """How many objects went for each reason, once all fields have been seen."""
        if self._by_area and len(self._units) > 1:
            (one, first), (other, second), *_ = sorted(self._units.items())
            raise InputError(
                f"Areas are in {one} in {first} and in {other} in {second}, so no limit fits both; "
                "give the images one unit, or read them apart."
            )
        return dict(sorted(sum(self._tallies, Counter[str]()).items()))


def describe_left_out(left_out: dict[str, int], kept: int) -> str:
    total = sum(left_out.values())
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in left_out.items())
    return f"Left out {total:,} of {total + kept:,} objects{': ' if reasons else ''}{reasons}."
