"""Decide the settings from a bounded, repeatable sample, or check a sample against given settings."""

import math
from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._border import border
from .._errors import InputError
from .._messages import counted, option
from ..formats import Batch
from ..objects.cutouts import colours
from ..objects.lighting import Lighting
from .blank import warn_if_blank
from .catalog import Catalog
from .intensity import Sample, choose_ranges, dimmest_peak, match_ranges, range_for, to_unit
from .matching import model_sides
from .prepare import (
    NEAR,
    WIDE,
    MismatchError,
    backgrounds,
    check_channels,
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
_VOTERS = 24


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
    sides = model_sides(catalog, settings)
    settings = replace(settings, sides=(sides.min(), sides.max()))
    if options.size is None:
        settings = replace(settings, size=_choose_size(sides, settings.span))
    by_dtype = _by_dtype(sample, catalog)
    ranges = settings.intensity or choose_ranges(by_dtype)
    settings = replace(settings, intensity=ranges, dimmest=dimmest_peak(by_dtype, ranges))
    if not options.grey:
        # Three channels that were asked for stay three, though they look equal.
        asked = settings.chosen or catalog.entries[0].file.channels or len(settings.channel_names or ()) > 1
        keep_equal = options.grey is False or bool(asked)
        settings = replace(settings, channels=_channels(sample, catalog, settings, keep_equal))
    settings = replace(settings, background=_background(sample, settings))
    settings = replace(settings, trim=_choose_trim(sample, settings, sides))
    settings = _with_names(settings, catalog)
    return replace(settings, stained=_is_stained(sample, settings))


def check_settings(catalog: Catalog, settings: Settings, options: Options) -> Settings:
    """Refuse images that are unlike those that the settings were decided on, unless they can be converted."""
    sample = _take_sample(catalog, settings)
    if not options.has("intensity"):
        ranges = match_ranges(_by_dtype(sample, catalog), settings.intensity, settings.dimmest)
        settings = replace(settings, intensity=ranges)
    for part in sample:
        try:
            check_channels(part.colours.shape[3], settings)
        except MismatchError as error:
            raise InputError(f"{catalog.id(part.row)} {error}") from None
    is_grey = all(part.colours.shape[3] == 1 for part in sample)
    if settings.channels == 3 and is_grey and options.grey is not False:
        raise InputError(
            f"{catalog.id(sample[0].row)} is grey, and the training images had 3 channels; give images in "
            f"colour, or pass {option('grey', False)} to read it as three equal channels."
        )
    return _with_names(settings, catalog)


def _take_sample(catalog: Catalog, settings: Settings) -> list[Thinned]:
    rows = _sample_rows(catalog, settings)

    def thin(positions: np.ndarray, batch: Batch) -> Thinned:
        values = colours(batch)
        if values.dtype.kind == "f":
            values = np.where(np.isfinite(values), values, np.nan)
        lowest = np.fmin.reduce(values, axis=(1, 2, 3)).astype(float)
        highest = np.fmax.reduce(values, axis=(1, 2, 3)).astype(float)
        _, height, width, _ = values.shape
        pixels = batch.pixels
        if max(height, width) > _THIN_SIDE:
            pixels = pixels[:, _thinned(height)][:, :, _thinned(width)]
        pixels = np.array(pixels, order="C")  # a view would hold on to its field
        return Thinned(int(rows[positions[0]]), Batch(pixels, batch.alpha), lowest, highest)

    if settings.has_objects and settings.find is None:
        warn_if_blank(catalog, str(settings.cutouts))
    return catalog.visit(rows, settings, thin)


def _thinned(length: int) -> np.ndarray:
    """Positions that include both ends and read the same backwards."""
    if length <= _THIN_SIDE:
        return np.arange(length)
    half = np.linspace(0, length // 2 - 1, _THIN_SIDE // 2).astype(int)
    return np.concatenate([half, length - 1 - half[::-1]])


def _sample_rows(catalog: Catalog, settings: Settings) -> np.ndarray:
    total = len(catalog)
    rows = np.random.default_rng(0).choice(total, min(total, _MOST_IMAGES), replace=False)
    files = catalog.file_numbers(rows)
    fresh = np.zeros(len(rows), bool)
    fresh[np.unique(files, return_index=True)[1]] = True
    sides = catalog.sides[rows].astype(float)
    # A whole field has to be decoded before any object can be cut out of it.
    entries = [catalog.entries[number] for number in files]
    fields = np.array([int(e.page_sides[0]) ** 2 if settings.has_objects else 0 for e in entries])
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


def _by_dtype(sample: list[Thinned], catalog: Catalog) -> list[Sample]:
    groups = defaultdict(list)
    for part in sample:
        if part.colours.dtype != bool and np.isfinite(part.highest).any():
            groups[part.colours.dtype].append(part)
    samples = []
    for dtype, parts in groups.items():
        values = np.concatenate([part.colours.ravel() for part in parts])
        lowest = np.concatenate([part.lowest for part in parts])
        highest = np.concatenate([part.highest for part in parts])
        steps = np.ones(len(highest))
        if dtype == np.uint16:  # a few hundred values of an image settle its divisor
            rows = [part.colours.reshape(len(part.colours), -1) for part in parts]
            steps = np.concatenate(
                [np.gcd.reduce(row[:, :: 1 + row.shape[1] // 500], axis=1) for row in rows]
            )
        known = np.isfinite(highest)
        name = catalog.id(parts[0].row)
        if dtype.kind == "f":
            values = values[np.isfinite(values)]
        samples.append(Sample(name, values, lowest[known], highest[known], steps[known]))
    return samples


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


def _is_stained(sample: list[Thinned], settings: Settings) -> bool:
    if settings.channels != 3 or settings.chosen or settings.channel_names:
        return False
    pictures = [picture for part in sample if part.colours.shape[3] == 3 for picture in part.colours]
    return Lighting(pictures[:: 1 + len(pictures) // _VOTERS]).is_stained


def _with_names(settings: Settings, catalog: Catalog) -> Settings:
    """The settings with the files' names for the channels, if all agree and the user gave none."""
    namings = {entry.channel_names for entry in catalog.entries}
    own = namings.pop() if len(namings) == 1 else None
    if settings.channel_names is None:
        return replace(settings, channel_names=own if len(own or ()) == settings.channels else None)
    if len(settings.channel_names) != settings.channels:
        raise InputError(
            f"{option('channel_names')} gives {len(settings.channel_names)} names, and the images have "
            f"{counted(settings.channels, 'channel')}; give one name a channel."
        )
    return settings
