"""Which stored values are black and white."""

from collections.abc import Mapping

import numpy as np

Range = tuple[float, float]

_CAMERA_BITS = (2, 4, 5, 6, 8, 10, 12, 14, 16)  # the small ones are for class codes and photon counts
_OUTLIER_SPANS = 20


def nominal(dtype: np.dtype) -> Range:
    """The range that a dtype has by custom."""
    if dtype.kind in "bf":
        return 0.0, 1.0
    if dtype.itemsize <= 2 or dtype == np.uint32:
        return 0.0, float(np.iinfo(dtype).max)
    return 0.0, 255.0  # what NumPy's default integers hold when they hold an image


def range_for(dtype: np.dtype, known: Mapping[str, Range]) -> Range:
    """The range of a dtype, given those of the training images."""
    if dtype.kind == "b":
        return nominal(dtype)
    if ends := known.get("all") or known.get(dtype.name):
        return ends
    # Measurements keep their meaning in another container: 12-bit counts saved again as floats.
    measured = measured_ranges(known)
    return measured[0] if measured and dtype != np.uint8 else nominal(dtype)


def measured_ranges(known: Mapping[str, Range]) -> list[Range]:
    deep = {name: ends for name, ends in sorted(known.items()) if name not in ("all", "uint8")}
    return [ends for name, ends in deep.items() if ends != nominal(np.dtype(name))]


def choose_range(values: np.ndarray, lowest: float, highest: float) -> Range:
    """A range for data with these extremes, of which ``values`` is a finite sample in the stored dtype."""
    dtype = values.dtype
    if lowest >= 0 and highest in (0, 1):
        return (0.0, 1.0) if highest else nominal(dtype)
    if dtype == np.uint8:
        return nominal(dtype)
    if dtype.kind == "f" and lowest >= -1e-3 and 1 / 16 < highest <= 1 + 1e-3:
        return nominal(dtype)
    if lowest >= 0 and (dtype.kind != "f" or (highest > 1 and np.all(values == np.rint(values)))):
        return 0.0, _white_count(values, highest)
    if lowest >= 0 and 128 < highest <= 255:
        return 0.0, 255.0
    if values.size:
        # A few wild values, such as cosmic rays or a code for "no data", must not flatten the rest.
        low, high = np.percentile(values.astype(np.float64), [0.1, 99.9])
        if span := high - low:
            lowest = low - span if lowest < low - _OUTLIER_SPANS * span else lowest
            highest = high + span if highest > high + _OUTLIER_SPANS * span else highest
    if lowest == highest:
        return min(lowest, 0.0), max(highest, 0.0)
    return float(lowest), float(highest)


def _white_count(values: np.ndarray, highest: float) -> float:
    """The full scale of the camera that these counts came from."""
    for white in (2**32 - 1, 2**16 - 1):
        step = white // 255  # an 8-bit picture, widened
        if step <= highest <= white and highest % step == 0 and not np.any(values.astype(np.int64) % step):
            return float(white)
    ceiling = np.iinfo(values.dtype).max if values.dtype.kind in "iu" else np.inf
    for bits in _CAMERA_BITS:
        if highest < 2**bits:
            return float(min(2**bits - 1, ceiling))
    return float(min(2 ** int(highest).bit_length() - 1, ceiling))


def to_unit(pixels: np.ndarray, ends: Range) -> np.ndarray:
    """A new float32 array, not yet clipped, with NaN wherever a value is not finite."""
    low, high = ends
    exact_in_float32 = pixels.dtype.itemsize <= 2 or (pixels.dtype == np.float32 and high - low < 1e38)
    unit: np.ndarray = pixels.astype(np.float32 if exact_in_float32 else np.float64)
    if pixels.dtype.kind == "f":
        unit[np.isinf(unit)] = np.nan
    with np.errstate(over="ignore"):
        if low:
            unit -= low
        if high - low != 1:
            unit /= high - low
        return unit.astype(np.float32, copy=False)
