"""Decide the settings from a bounded, repeatable sample, or check a sample against given settings."""

import math
from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._border import border
from .._errors import InputError
from .._messages import option, warn
from ..formats import Batch
from .catalog import Catalog
from .intensity import choose_range, measured_ranges, range_for, to_unit
from .margins import WIDE, object_box, square_for
from .prepare import NEAR, ChannelError, backgrounds, flatten, is_coloured, opacity_of
from .settings import Settings

_MOST_IMAGES, _MOST_FILES, _LEAST = 2048, 256, 8
_DECODED_PIXELS, _KEPT_PIXELS = 200e6, 8e6
_THIN_SIDE = 128


class Glimpse(NamedTuple):
    """A few images, thinned, with each one's extremes from before the thinning."""

    id: str
    batch: Batch
    lowest: np.ndarray
    highest: np.ndarray

    @property
    def colours(self) -> np.ndarray:
        return self.batch.pixels[..., :-1] if self.batch.alpha else self.batch.pixels


def take_sample(catalog: Catalog, crop: int | None) -> list[Glimpse]:
    def glimpse(rows: np.ndarray, batch: Batch) -> Glimpse:
        colours = batch.pixels[..., :-1] if batch.alpha else batch.pixels
        if colours.dtype.kind == "f":
            colours = np.where(np.isfinite(colours), colours, np.nan)
        lowest, highest = (extreme.reduce(colours, axis=(1, 2, 3)) for extreme in (np.fmin, np.fmax))
        thin = batch.pixels[:, _thinned(batch.pixels.shape[1])][:, :, _thinned(batch.pixels.shape[2])]
        return Glimpse(
            catalog.id(rows[0]), Batch(thin, batch.alpha), lowest.astype(float), highest.astype(float)
        )

    rows = _sample_rows(catalog)
    return catalog.visit(rows, crop, lambda at, batch: glimpse(rows[at], batch))


def _thinned(length: int) -> np.ndarray:
    """Positions that include both ends and read the same backwards."""
    if length <= _THIN_SIDE:
        return np.arange(length)
    half = np.linspace(0, length // 2 - 1, _THIN_SIDE // 2).astype(int)
    return np.concatenate([half, length - 1 - half[::-1]])


def _sample_rows(catalog: Catalog) -> np.ndarray:
    total = len(catalog)
    rows = np.random.default_rng(0).choice(total, min(total, _MOST_IMAGES), replace=False)
    parts = catalog.part_numbers(rows)
    fresh = np.zeros(len(rows), bool)
    fresh[np.unique(parts, return_index=True)[1]] = True
    sides = catalog.sides[rows].astype(float)
    fields = np.array([catalog.parts[number].field_pixels for number in parts])
    affordable = (
        (np.cumsum(sides**2 + fresh * fields) <= _DECODED_PIXELS)
        & (np.cumsum(np.minimum(sides, _THIN_SIDE) ** 2) <= _KEPT_PIXELS)
        & (np.cumsum(fresh) <= _MOST_FILES)
    )
    affordable[:_LEAST] = True
    # One file of each kind is always seen, however rare the kind.
    kinds = {part.signature: start for part, start in zip(catalog.parts, catalog.starts, strict=False)}
    return np.union1d(rows[affordable], list(kinds.values()))


def choose_size(sides: np.ndarray, span: int | None) -> int:
    if span is not None:
        return int(np.clip(span, 32, 128))
    if sides.min() == sides.max():
        return int(min(sides[0], 256))
    return int(np.clip(4 * round(np.percentile(sides, 75) / 4), 32, 128))


def choose_span(sides: np.ndarray) -> int:
    """One side for all cut-outs. A few giants, such as clumps, must not leave the rest tiny."""
    return int(sides[sides <= 1.25 * np.percentile(sides, 98)].max())


def choose_trim(sample: list[Glimpse], settings: Settings, sides: np.ndarray) -> int | None:
    """Images of one size stay on one scale, so they lose only a margin that all of the sample can spare."""
    if settings.background is None or settings.cutouts or settings.crop:
        return None
    if sides.min() < sides.max():
        return max(1, settings.size // 4)
    side, needed = int(sides[0]), settings.size
    for glimpse in sample if WIDE * side >= needed else ():
        pixels = flatten(glimpse.batch, settings)
        for box in filter(None, map(object_box, pixels, backgrounds(pixels, settings.background))):
            needed = max(needed, math.ceil(square_for(box) * side / max(pixels.shape[1:3])))
        if needed > WIDE * side:
            break
    return needed if needed <= WIDE * side else side


def decide(sample: list[Glimpse], asked: Settings, grey: bool | None) -> Settings:
    """Complete what the user asked for with the intensity range, the channels and the background."""
    if not any(np.isfinite(glimpse.highest).any() for glimpse in sample):
        raise InputError(f"{sample[0].id} holds only NaN or infinite values; check how it was written.")
    settings = asked if asked.intensity else replace(asked, intensity=_ranges(sample))
    settings = replace(settings, channels=1 if grey else _channels(sample, settings, grey))
    return replace(settings, background=_background(sample, settings))


def _by_dtype(sample: list[Glimpse]) -> dict[np.dtype, list[Glimpse]]:
    groups = defaultdict(list)
    for glimpse in sample:
        if glimpse.colours.dtype != bool and np.isfinite(glimpse.highest).any():
            groups[glimpse.colours.dtype].append(glimpse)
    return groups


def _extremes(group: list[Glimpse]) -> tuple[np.ndarray, np.ndarray]:
    lowest, highest = np.concatenate([g.lowest for g in group]), np.concatenate([g.highest for g in group])
    return lowest[np.isfinite(lowest)], highest[np.isfinite(highest)]


def _ranges(sample: list[Glimpse]) -> dict[str, tuple[float, float]]:
    ranges = {}
    for dtype, group in _by_dtype(sample).items():
        values = np.concatenate([glimpse.colours.ravel() for glimpse in group])
        lowest, highest = _extremes(group)
        ranges[dtype.name] = choose_range(values[np.isfinite(values)], lowest.min(), highest.max())
    return ranges


def _is_coloured(glimpse: Glimpse, settings: Settings) -> bool:
    colours = glimpse.colours
    if colours.shape[3] != 3:
        return False
    unit = np.clip(np.nan_to_num(to_unit(colours, range_for(colours.dtype, settings.intensity))), 0, 1)
    return bool(is_coloured(unit, opacity_of(glimpse.batch)).any())


def _channels(sample: list[Glimpse], settings: Settings, grey: bool | None) -> int:
    examples = {glimpse.colours.shape[3]: glimpse.id for glimpse in reversed(sample)}
    if set(examples) <= {1, 3}:
        keep = 3 in examples if grey is False else any(_is_coloured(g, settings) for g in sample)
        return 3 if keep else 1
    if len(examples) > 1:
        most, fewest = max(examples), min(examples)
        raise InputError(
            f"{examples[most]} has {most} channels and {examples[fewest]} has {fewest}; "
            f"read them apart, or merge the channels with {option('grey', True)}."
        )
    return next(iter(examples))


def _background(sample: list[Glimpse], settings: Settings) -> tuple[float, ...] | None:
    """The border level that most images agree on. A see-through border votes for black, or white if dark."""
    votes = []
    for glimpse in sample:
        pixels = flatten(Batch(glimpse.colours), settings)
        vote = np.median(border(pixels), axis=1)
        if (opacity := opacity_of(glimpse.batch)) is not None:
            clear = np.median(border(opacity), axis=1) < 0.5
            dark = ((pixels.max(axis=3, keepdims=True) - 0.25) * opacity).sum(axis=(1, 2)) < 0
            vote = np.where(clear, dark, vote)
        votes.append(vote)
    levels = np.concatenate(votes)
    level = np.median(levels, axis=0)
    agreed = np.mean(np.abs(levels - level).max(axis=1) <= NEAR) > 0.6
    return tuple(level.tolist()) if agreed else None


def check(sample: list[Glimpse], settings: Settings) -> None:
    """Refuse, or warn of, images that are unlike those that the settings were decided on."""
    for glimpse in sample:
        try:
            flatten(glimpse.batch._replace(pixels=glimpse.batch.pixels[:1, :1, :1]), settings)
        except ChannelError as error:
            raise InputError(f"{glimpse.id} {error}") from None
    if settings.channels == 3 and not any(_is_coloured(glimpse, settings) for glimpse in sample):
        warn(f"{sample[0].id} is grey, and the settings are for colour; it is read as three equal channels.")
    for dtype, group in _by_dtype(sample).items():
        low, high = range_for(dtype, settings.intensity)
        lowest, highest = _extremes(group)
        span = high - low
        found = (
            f"{group[0].id} and the images like it hold {dtype.name} values from {lowest.min():.6g} to "
            f"{highest.max():.6g}, and the settings expect {low:.6g} to {high:.6g}"
        )
        cure = f"if their scale differs, give it with {option('intensity')}."
        if np.median(highest) > high + 2 * span or np.median(lowest) < low - 2 * span:
            raise InputError(f"{found}; {cure}")
        if 0 < highest.max() - lowest.min() < span / 15 and highest.max() < low + span / 15:
            warn(f"{found}, so they come out nearly black; {cure}")
        elif dtype == np.uint8 and "uint8" not in settings.intensity and measured_ranges(settings.intensity):
            warn(f"{found}, though they were decided on deeper images; {cure}")
