"""Decide the settings from a bounded, repeatable sample, or check a sample against given settings."""

import math
from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._border import border
from .._errors import InputError
from .._messages import counted, option, warn
from ..formats import Batch, shared_names
from ..objects.cutouts import colours
from .blank import warn_if_blank
from .catalog import Catalog
from .intensity import choose_range, measured_ranges, range_for, to_unit
from .prepare import (
    NEAR,
    WIDE,
    ChannelError,
    backgrounds,
    flatten,
    is_coloured,
    object_box,
    opacity_of,
    square_for,
)
from .settings import Options, Settings

_MOST_IMAGES = 2048
_MOST_FILES = 256
_LEAST = 8
_DECODED_PIXELS = 200e6
_KEPT_PIXELS = 8e6
_THIN_SIDE = 128


class Thinned(NamedTuple):
    """A few images, thinned, with each one's extremes from before the thinning."""

    row: int  # of the first image, in the catalog
    batch: Batch
    lowest: np.ndarray
    highest: np.ndarray

    @property
    def colours(self) -> np.ndarray:
        return colours(self.batch)


def decide_settings(catalog: Catalog, settings: Settings, options: Options) -> Settings:
    """Complete what the user asked for with the size, range, channels, background and trimming."""
    sample = _take_sample(catalog, settings)
    if not any(np.isfinite(part.highest).any() for part in sample):
        raise InputError(
            f"{catalog.id(sample[0].row)} holds only NaN or infinite values; check how it was written."
        )
    if options.size is None:
        sides = np.minimum(catalog.sides, settings.window or np.inf)
        settings = replace(settings, size=_choose_size(sides, settings.span))
    if not settings.intensity:
        settings = replace(settings, intensity=_ranges(sample))
    if not options.grey:
        # Three channels that were asked for stay three, though they look equal.
        asked = settings.chosen or catalog.entries[0].file.channels or len(settings.channel_names or ()) > 1
        keep_equal = options.grey is False or bool(asked)
        settings = replace(settings, channels=_channels(sample, catalog, settings, keep_equal))
    settings = replace(settings, background=_background(sample, settings))
    settings = replace(settings, trim=_choose_trim(sample, settings, catalog.sides))
    return _with_names(settings, catalog, None)


def check_settings(catalog: Catalog, settings: Settings, options: Options) -> Settings:
    """Refuse, or warn of, images that are unlike those that the settings were decided on."""
    sample = _take_sample(catalog, settings)
    for part in sample:
        try:
            flatten(part.batch._replace(pixels=part.batch.pixels[:1, :1, :1]), settings)
        except ChannelError as error:
            raise InputError(f"{catalog.id(part.row)} {error}") from None
    if settings.channels == 3 and not any(_is_coloured(part, settings) for part in sample):
        name = catalog.id(sample[0].row)
        warn(f"{name} is grey, and the settings are for colour; it is read as three equal channels.")
    for dtype, group in _by_dtype(sample).items():
        _check_range(catalog.id(group[0].row), dtype, group, settings)
    return _with_names(settings, catalog, settings.channel_names if options.channels is None else None)


def _take_sample(catalog: Catalog, settings: Settings) -> list[Thinned]:
    rows = _sample_rows(catalog)

    def thin(positions: np.ndarray, batch: Batch) -> Thinned:
        values = colours(batch)
        if values.dtype.kind == "f":
            values = np.where(np.isfinite(values), values, np.nan)
        lowest = np.fmin.reduce(values, axis=(1, 2, 3)).astype(float)
        highest = np.fmax.reduce(values, axis=(1, 2, 3)).astype(float)
        _, height, width, _ = values.shape
        pixels = batch.pixels[:, _thinned(height)][:, :, _thinned(width)]
        return Thinned(int(rows[positions[0]]), Batch(pixels, batch.alpha), lowest, highest)

    if settings.cutouts:
        warn_if_blank(catalog, settings.cutouts)
    return catalog.visit(rows, settings.window, thin)


def _thinned(length: int) -> np.ndarray:
    """Positions that include both ends and read the same backwards."""
    if length <= _THIN_SIDE:
        return np.arange(length)
    half = np.linspace(0, length // 2 - 1, _THIN_SIDE // 2).astype(int)
    return np.concatenate([half, length - 1 - half[::-1]])


def _sample_rows(catalog: Catalog) -> np.ndarray:
    total = len(catalog)
    rows = np.random.default_rng(0).choice(total, min(total, _MOST_IMAGES), replace=False)
    files = catalog.file_numbers(rows)
    fresh = np.zeros(len(rows), bool)
    fresh[np.unique(files, return_index=True)[1]] = True
    sides = catalog.sides[rows].astype(float)
    # A whole field has to be decoded before any object can be cut out of it.
    entries = [catalog.entries[number] for number in files]
    fields = np.array([0 if e.objects is None else int(e.page_sides[0]) ** 2 for e in entries])
    affordable = (
        (np.cumsum(sides**2 + fresh * fields) <= _DECODED_PIXELS)
        & (np.cumsum(np.minimum(sides, _THIN_SIDE) ** 2) <= _KEPT_PIXELS)
        & (np.cumsum(fresh) <= _MOST_FILES)
    )
    affordable[:_LEAST] = True
    # One file of each kind is always seen, however rare the kind.
    kinds = {e.signature: start for e, start in zip(catalog.entries, catalog.starts, strict=False) if e.count}
    return np.union1d(rows[affordable], list(kinds.values()))


def _choose_size(sides: np.ndarray, span: int | None) -> int:
    if span is not None:
        return int(np.clip(span, 32, 128))
    if sides.min() == sides.max():
        return int(min(sides[0], 256))
    return int(np.clip(4 * round(np.percentile(sides, 75) / 4), 32, 128))


def choose_span(sides: np.ndarray) -> int:
    """One side for all cut-outs. A few giants, such as clumps, must not leave the rest tiny."""
    return int(sides[sides <= 1.25 * np.percentile(sides, 98)].max())


def _choose_trim(sample: list[Thinned], settings: Settings, sides: np.ndarray) -> int | None:
    """The fewest pixels that trimming may leave of an image, or None for no trimming."""
    if settings.background is None or settings.cutouts or settings.crop:
        return None
    if sides.min() < sides.max():
        return max(1, settings.size // 4)
    # Images of one size must stay on one scale, so each keeps as much as the largest object needs.
    side = int(sides[0])
    needed = settings.size
    for part in sample:
        if needed > WIDE * side:
            break
        pixels = flatten(part.batch, settings)
        for box in filter(None, map(object_box, pixels, backgrounds(pixels, settings.background))):
            needed = max(needed, math.ceil(square_for(box) * side / max(pixels.shape[1:3])))
    return needed if needed <= WIDE * side else side


def _by_dtype(sample: list[Thinned]) -> dict[np.dtype, list[Thinned]]:
    groups = defaultdict(list)
    for part in sample:
        if part.colours.dtype != bool and np.isfinite(part.highest).any():
            groups[part.colours.dtype].append(part)
    return groups


def _extremes(group: list[Thinned]) -> tuple[np.ndarray, np.ndarray]:
    lowest = np.concatenate([part.lowest for part in group])
    highest = np.concatenate([part.highest for part in group])
    return lowest[np.isfinite(lowest)], highest[np.isfinite(highest)]


def _ranges(sample: list[Thinned]) -> dict[str, tuple[float, float]]:
    ranges = {}
    for dtype, group in _by_dtype(sample).items():
        values = np.concatenate([part.colours.ravel() for part in group])
        lowest, highest = _extremes(group)
        ranges[dtype.name] = choose_range(values[np.isfinite(values)], lowest.min(), highest.max())
    return ranges


def _is_coloured(part: Thinned, settings: Settings) -> bool:
    if part.colours.shape[3] != 3:
        return False
    unit = to_unit(part.colours, range_for(part.colours.dtype, settings.intensity))
    unit = np.clip(np.nan_to_num(unit), 0, 1)
    return bool(is_coloured(unit, opacity_of(part.batch)).any())


def _channels(sample: list[Thinned], catalog: Catalog, settings: Settings, keep_equal: bool) -> int:
    examples = {part.colours.shape[3]: part.row for part in reversed(sample)}
    if set(examples) <= {1, 3}:
        keep = 3 in examples if keep_equal else any(_is_coloured(g, settings) for g in sample)
        return 3 if keep else 1
    if len(examples) > 1:
        most = max(examples)
        fewest = min(examples)
        raise InputError(
            f"{catalog.id(examples[most])} has {most} channels and "
            f"{catalog.id(examples[fewest])} has {fewest}; "
            f"read them apart, or merge the channels with {option('grey', True)}."
        )
    return next(iter(examples))


def _background(sample: list[Thinned], settings: Settings) -> tuple[float, ...] | None:
    """The border level that most images agree on. A see-through border votes for black, or white if dark."""
    votes = []
    for part in sample:
        pixels = flatten(Batch(part.colours), settings)
        vote = np.median(border(pixels), axis=1)
        if (opacity := opacity_of(part.batch)) is not None:
            clear = np.median(border(opacity), axis=1) < 0.5
            dark = ((pixels.max(axis=3, keepdims=True) - 0.25) * opacity).sum(axis=(1, 2)) < 0
            vote = np.where(clear, dark, vote)
        votes.append(vote)
    levels = np.concatenate(votes)
    level = np.median(levels, axis=0)
    agreed = np.mean(np.abs(levels - level).max(axis=1) <= NEAR) > 0.6
    return tuple(level.tolist()) if agreed else None


def _check_range(name: str, dtype: np.dtype, group: list[Thinned], settings: Settings) -> None:
    low, high = range_for(dtype, settings.intensity)
    lowest, highest = _extremes(group)
    span = high - low
    found = (
        f"{name} and the images like it hold {dtype.name} values from {lowest.min():.6g} to "
        f"{highest.max():.6g}, and the settings expect {low:.6g} to {high:.6g}"
    )
    cure = f"if their scale differs, give it with {option('intensity')}."
    if np.median(highest) > high + 2 * span or np.median(lowest) < low - 2 * span:
        raise InputError(f"{found}; {cure}")
    if 0 < highest.max() - lowest.min() < span / 15 and highest.max() < low + span / 15:
        warn(f"{found}, so they come out nearly black; {cure}")
    elif dtype == np.uint8 and "uint8" not in settings.intensity and measured_ranges(settings.intensity):
        warn(f"{found}, though they were decided on deeper images; {cure}")


def _with_names(settings: Settings, catalog: Catalog, expected: tuple[str, ...] | None) -> Settings:
    """The settings with the files' names for the channels, unless they have names already."""
    own = shared_names({entry.channel_names: entry.file.name for entry in catalog.entries}, expected)
    if settings.channel_names is None:
        return replace(settings, channel_names=own if len(own or ()) == settings.channels else None)
    if len(settings.channel_names) != settings.channels:
        raise InputError(
            f"{option('channel_names')} gives {len(settings.channel_names)} names, and the images have "
            f"{counted(settings.channels, 'channel')}; give one name a channel."
        )
    return settings
