"""Which stored values are black and white."""

from collections.abc import Mapping
from typing import NamedTuple, NoReturn

import numpy as np

from .._errors import InputError
from .._messages import option

Range = tuple[float, float]

_CAMERA_BITS = (2, 4, 5, 6, 8, 10, 12, 14, 16)  # the small ones are for class codes and photon counts
_OUTLIER_SPANS = 20
#: What 255 becomes when programs widen an 8-bit picture, by a shift of bits or by stretching.
_WIDENED = (2**32 - 1, 65535, 65280, 16320, 16383, 4080, 4095, 1020, 1023, 255, 1)
_SHIFTS = (4, 16, 64, 256, 257)  # and the step that this leaves between its values


class Sample(NamedTuple):
    """Some images of one dtype."""

    name: str  # the id of the first
    values: np.ndarray  # their finite values, thinned, in that dtype
    lowest: np.ndarray  # of each image, from before the thinning
    highest: np.ndarray
    steps: np.ndarray  # the greatest common divisor of each image's values, or 1

    def describe(self) -> str:
        span = f"{self.lowest.min():.6g} to {self.highest.max():.6g}"
        return f"{self.name} and the images like it hold {self.values.dtype.name} values from {span}"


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


def choose_ranges(samples: list[Sample]) -> dict[str, Range]:
    """A range for each dtype of a set, such that equal light comes out equal. Otherwise it is refused."""
    for sample in samples:
        _check_one_depth(sample)
    ranges = {s.values.dtype.name: _choose_range(s.values, s.lowest.min(), s.highest.max()) for s in samples}
    if len(samples) < 2:
        return ranges
    if "uint8" in ranges:
        (narrow,) = (sample for sample in samples if sample.values.dtype == np.uint8)
        for sample in samples:
            if sample is not narrow:
                ranges[sample.values.dtype.name] = _like_8_bits(sample) or _refuse_mixed(sample, narrow)
        return ranges
    if not measured_ranges(ranges):  # each fills the range that its dtype has by custom
        return ranges
    # Counts keep their meaning in another container, and then lie at about one level.
    samples = sorted(samples, key=lambda sample: np.median(sample.highest))
    if not 0 < np.median(samples[-1].highest) <= 3 * np.median(samples[0].highest):
        _refuse_mixed(samples[0], samples[-1])
    lows, highs = zip(*ranges.values(), strict=True)
    return dict.fromkeys(ranges, (min(lows), max(highs)))


def match_ranges(
    samples: list[Sample], known: Mapping[str, Range], dimmest: float | None
) -> dict[str, Range]:
    """The ranges of the training images, and those of any new dtypes whose conversion is known.

    ``dimmest`` is what `dimmest_peak` gave for the training images.
    """
    ranges = dict(known)
    for sample in samples:
        _check_one_depth(sample)
        dtype = sample.values.dtype
        cure = f"say which values are black and white with {option('intensity')}."
        if not {"all", dtype.name} & known.keys():
            measured = measured_ranges(known)
            if dtype == np.uint8 and measured:
                raise InputError(
                    f"{sample.describe()}, and the training images were deeper, with values from "
                    f"{measured[0][0]:.6g} to {measured[0][1]:.6g}; give the original files, or {cure}"
                )
            if dtype != np.uint8 and not measured and known and (ends := _like_8_bits(sample)):
                ranges[dtype.name] = ends
            elif dtype.kind != "f" and "uint8" in known and not measured:
                raise InputError(f"{sample.describe()}, and the training images had 8 bits; {cure}")
        low, high = range_for(dtype, ranges)
        span = high - low
        too_wide = np.median(sample.highest) > high + 2 * span or np.median(sample.lowest) < low - 2 * span
        # Dim 8-bit images are just dim, but dim deeper ones may be from a camera with fewer bits.
        if dtype == np.uint8:
            darkest = 1.0 if high == 255 else 0.0
        elif dimmest is not None:
            darkest = low + span * dimmest / 8
        else:
            darkest = low if dtype.name in known else low + span / 15
        too_dark = sample.lowest.min() < sample.highest.max() <= darkest
        if too_wide or too_dark:
            raise InputError(f"{sample.describe()}, and the settings expect {low:.6g} to {high:.6g}; {cure}")
    return ranges


def dimmest_peak(samples: list[Sample], ranges: Mapping[str, Range]) -> float | None:
    """How far up their range the brightest pixels of the dimmest images reach, blank ones aside."""
    peaks = [to_unit(s.highest[s.highest > s.lowest], range_for(s.values.dtype, ranges)) for s in samples]
    return float(min(np.concatenate([[1.0], *peaks]))) if samples else None


def _like_8_bits(sample: Sample) -> Range | None:
    """The range at which deeper images equal 8-bit ones, if that is known."""
    dtype = sample.values.dtype
    highest = sample.highest.max()
    if sample.lowest.min() < 0:
        return None
    levels = np.unique(sample.values).astype(float)
    for white in _WIDENED:
        if highest > white or (white == 1 and dtype.kind != "f"):
            continue
        step = white / 255
        rounding = 1 if white % 255 and white > 1 else 1e-3 * min(step, 1)
        if np.all(np.abs(levels - step * np.rint(levels / step)) < rounding) and (white == 1 or highest > 1):
            return 0.0, float(white)
    # Pictures that fill their dtype's range are converted by it, as every viewer does.
    _, full = nominal(dtype)
    least = full / 16 if dtype.kind == "f" else full / 2
    return nominal(dtype) if least < highest <= full * 1.001 else None


def _check_one_depth(sample: Sample) -> None:
    """One dtype can hold several depths: 12-bit counts beside the same shifted up to fill 16 bits."""
    is_shifted = np.isin(sample.steps, _SHIFTS) & (sample.highest - sample.lowest >= 8 * sample.steps)
    kinds = np.where(is_shifted, sample.steps, 1)
    varied = is_shifted | (sample.steps == 1)
    levels = [np.median(sample.highest[varied & (kinds == kind)]) for kind in np.unique(kinds[varied])]
    if levels and max(levels) > 3 * min(levels) > 0:
        raise InputError(
            f"{sample.name} and the other {sample.values.dtype.name} images mix bit depths: some reach about "
            f"{min(levels):.6g}, and others, whose bits were shifted, about {max(levels):.6g}; "
            "save them all in one way."
        )


def _refuse_mixed(one: Sample, other: Sample) -> NoReturn:
    raise InputError(
        f"The images mix bit depths, and nothing says how they compare: {one.describe()}, and "
        f"{other.describe()}. Save them all in one way, or if their values mean the same, "
        f"give one range with {option('intensity')}."
    )


def _choose_range(values: np.ndarray, lowest: float, highest: float) -> Range:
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
