"""Checks of settings, with errors that name the setting."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np

from ._errors import InputError

Seed: TypeAlias = int | np.random.RandomState | np.random.Generator | None


def check_count(name: str, value: Any, least: int = 1, *, auto: bool = False) -> None:
    if auto and isinstance(value, str) and value == "auto":
        return
    if isinstance(value, bool) or not isinstance(value, Integral) or value < least:
        also = ' or "auto"' if auto else ""
        raise InputError(f"{name} must be an integer of at least {least}{also}; got {value!r}.")


def check_number(name: str, value: Any, below: float = math.inf, *, auto: bool = False) -> None:
    if auto and isinstance(value, str) and value == "auto":
        return
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) < below:
        also = ' or "auto"' if auto else ""
        raise InputError(f"{name} must be a number in [0, {below:g}){also}; got {value!r}.")


def check_choice(name: str, value: Any, choices: Collection[Any]) -> None:
    if not isinstance(value, str | bool | np.bool_ | None) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}.")


def check_angles(angles: object, n_images: int) -> np.ndarray:
    degrees = np.asarray(angles, float)
    if degrees.shape != (n_images,) or not np.isfinite(degrees).all():
        raise InputError(
            f"angles must be {n_images} finite numbers of degrees, one per image; got shape {degrees.shape}."
        )
    return degrees


def spread_angles(angles: object, n_images: int) -> np.ndarray:
    """One angle per image, from that or from one for all."""
    try:
        degrees = np.asarray(angles, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"angles must be degrees, one number or one per image; got {angles!r}.") from error
    return check_angles(np.full(n_images, degrees) if degrees.ndim == 0 else degrees, n_images)
