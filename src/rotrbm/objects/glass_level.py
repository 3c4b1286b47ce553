"""Find the glass of a slide, or the background of fluorescence, from a few statistics of each tile.

Glass is the smooth part of an image that lies at one end of its levels. Every level here is a quantile of
many tiles, so that no speck or fill can set it. Tiles come as (n, channels, side, side) samples.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy import ndimage

_SMOOTH = 0.01  # the share of its level by which glass may vary within a tile, beyond its noise
_FAINT = 0.015  # a sample that differs from the glass around it by less than this share shows nothing
_UNEVEN = 0.12  # the share by which glass may differ from its trend across the slide, as under stripes
_PLENTY = 0.25  # where this share of the tiles is smooth and alike, it is glass however it was exposed
_FITTED = 4000  # tiles that the trend is fitted to
_ROUNDS = 8


class Survey(NamedTuple):
    """What each tile is like. The arrays are (n, channels), except ``scanned``."""

    least: np.ndarray
    low: np.ndarray  # the 5th percentile
    level: np.ndarray  # the median
    high: np.ndarray  # the 95th percentile
    most: np.ndarray
    grain: np.ndarray  # the deviation between neighbouring samples, which on glass is the noise
    texture: np.ndarray  # the deviation between samples a quarter of the tile apart
    peak: np.ndarray  # the most that one sample stands out
    scanned: np.ndarray  # the share of the samples that hold data


class Glass(NamedTuple):
    """The glass of one image. Tolerances and levels are in the image's own units, for each channel."""

    tiles: np.ndarray  # which tiles are certain to show nothing else
    level: np.ndarray  # (n, channels), under the tissue too
    is_light: bool
    sign: np.ndarray  # 1 where tissue is brighter than glass, and -1 where it is darker
    noise: np.ndarray
    faint: np.ndarray  # how far a sample of glass may be from those around it
    uneven: np.ndarray  # and from ``level``
    low: np.ndarray  # the darkest that is usual in the tissue
    too_bright: float  # from this value up, a sample on a dark background is fill or a speck


def survey(batches: Iterable[np.ndarray]) -> Survey:
    """The statistics of all tiles, in which NaN stands for no data."""
    parts = []
    for samples in batches:
        count, channels, side, _ = samples.shape
        missing = np.isnan(samples[:, 0])
        ordered = np.sort(samples.reshape(count, channels, -1))
        last = np.maximum(side**2 - 1 - missing.sum(axis=(1, 2)), 0)
        ranks = np.rint(last[:, None, None] * np.array([0, 0.05, 0.5, 0.95, 1])).astype(int)
        levels = np.nan_to_num(np.take_along_axis(ordered, ranks, axis=2))
        if missing.any():
            samples = np.where(missing[:, None], levels[..., 2, None, None], samples)
        near = _twists(samples, 1)
        far = _twists(samples, side // 4)
        # A twist of normal noise has twice its deviation. These quantiles are 0.67 and 1.44 of that.
        grain = near[..., near.shape[2] // 2] / 1.35
        texture = far[..., int(0.85 * far.shape[2])] / 2.88
        parts.append(
            [*np.moveaxis(levels, 2, 0), grain, texture, far[..., -1].copy(), 1 - missing.mean((1, 2))]
        )
    return Survey(*map(np.concatenate, zip(*parts, strict=True)))


def _twists(samples: np.ndarray, lag: int) -> np.ndarray:
    """The sizes of the mixed second differences, in order.

    They are blind to all that depends on the row or the column alone: stripes, seams, slopes and vignetting.
    """
    down = samples[:, :, lag:] - samples[:, :, :-lag]
    twists = np.abs(down[..., lag:] - down[..., :-lag])
    return np.sort(twists.reshape(*samples.shape[:2], -1))


def find_glass(tiles: Survey, shape: tuple[int, int], dtype: np.dtype, binned: float) -> Glass | None:
    """The glass among a grid of tiles, if it has any. A sample is the mean of ``binned`` pixels a side."""
    seen = tiles.scanned > 0.5
    if not seen.any():
        return None
    white = _white(dtype, float(tiles.most.max()))
    has_white = np.all(tiles.high >= 0.995 * white, axis=1)
    # A tile with fill in it says nothing of the tissue's levels.
    unfilled = seen & ~has_white & ~np.all(tiles.low == 0, axis=1)
    smooth = seen & _is_smooth(tiles, unfilled if unfilled.any() else seen, dtype, binned)
    if not smooth.any():
        return None
    low, high = _range_of_tissue(tiles, seen, unfilled, smooth)
    # The channel that shows the tissue most clearly decides.
    usual = np.median(tiles.grain[smooth] + _SMOOTH * np.abs(tiles.level[smooth]), axis=0)
    channel = int(np.argmax((high - low) / np.maximum(usual + _SMOOTH * np.abs(high), 1e-30)))
    outermost = unfilled & ~ndimage.binary_erosion(unfilled.reshape(shape)).ravel()
    found = _surest_glass(tiles, smooth, seen, outermost, channel, (low[channel], high[channel]), white)
    if found is None:
        return None
    seeds, candidates, is_light = found

    noise = np.median(tiles.texture[seeds], axis=0)
    middle = np.median(tiles.level[seeds], axis=0)
    # A channel of transmitted light may lie among those of fluorescence.
    sign = np.full(len(middle), -1 if is_light else 1)
    sign[high - middle > 4 * (middle - low) + 8 * noise + _UNEVEN * np.abs(middle)] = 1
    sign[middle - low > 4 * (high - middle) + 8 * noise + _UNEVEN * np.abs(middle)] = -1
    sign[channel] = -1 if is_light else 1
    # Where the background is 0 and has no noise, only the tissue gives a scale.
    sigmas = 3.5 if is_light else 5  # on a dark background, a single sample may be a cell
    floor = np.where(noise > 0, sigmas * noise, _SMOOTH * (high - low))
    floor = np.maximum(floor, _step(dtype))
    faint = np.maximum(_FAINT * np.abs(middle), floor)
    level, uneven, seeds = _trend(tiles.level, shape, seeds, candidates, _UNEVEN * np.abs(middle) + floor)
    farthest = np.where(sign > 0, tiles.most - level, level - tiles.least)
    tail = np.where(sign > 0, tiles.most - tiles.level, tiles.level - tiles.least)
    only_noise = (tiles.peak <= 7 * noise) & (tail <= floor)
    bare = np.all(((tiles.peak <= faint) | only_noise) & (farthest <= uneven), axis=1)
    # Cells may saturate too, but not far above the rest of the tissue, and not with fill's straight edges.
    too_bright = np.inf
    if np.all(high < 0.1 * white):
        too_bright = 0.5 * white
    elif np.sum(has_white & smooth) > 1 and np.any(high < 0.9 * white):
        too_bright = 0.995 * white
    return Glass(bare & smooth, level, is_light, sign, noise, faint, uneven, low, too_bright)


def _step(dtype: np.dtype) -> float:
    """What rounding alone may put between two values."""
    return float(dtype.kind in "iu")


def _white(dtype: np.dtype, brightest: float) -> float:
    """The value of saturation: that of 8, 10, 12, 14 or 16 bits if the image reaches it."""
    if dtype.kind not in "iu":
        return brightest
    return brightest if brightest in (1023, 4095, 16383, 65535) else float(np.iinfo(dtype).max)


def _is_smooth(tiles: Survey, usable: np.ndarray, dtype: np.dtype, binned: float) -> np.ndarray:
    """Which tiles vary no more than their noise. Tissue can be as grainy, so noise has its bounds."""
    level = np.abs(tiles.level)
    contrast = np.quantile(tiles.high[usable], 0.95, axis=0) - np.quantile(tiles.low[usable], 0.05, axis=0)
    quietest = np.quantile(tiles.grain[usable], 0.1, axis=0)
    bound = 0.1 * level
    if dtype.kind in "iu":
        bound = np.maximum(bound, 1.5 * np.sqrt(level + 1))  # shot noise
    # Interpolation and compression make neighbouring pixels alike, so averaging does not take all it could.
    bound = np.maximum(bound / np.sqrt(binned), np.minimum(2 * quietest, 0.05 * contrast / np.sqrt(binned)))
    noise = np.minimum(tiles.grain, bound)
    return np.all(tiles.texture <= 1.5 * noise + np.maximum(_SMOOTH * level, _step(dtype) / 2), axis=1)


def _range_of_tissue(
    tiles: Survey, seen: np.ndarray, unfilled: np.ndarray, smooth: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The usual darkest and brightest of the textured tiles, or else of those with a few small objects."""
    spotted = np.any(tiles.peak > 8 * tiles.grain + 4 * _SMOOTH * np.abs(tiles.level), axis=1)
    for among in (unfilled, seen):
        for chosen, low, high in ((~smooth, tiles.low, tiles.high), (spotted, tiles.least, tiles.most)):
            rows = among & chosen
            if rows.any():
                return np.median(low[rows], axis=0), np.median(high[rows], axis=0)
    return tiles.level[seen].min(axis=0), tiles.level[seen].max(axis=0)


def _surest_glass(
    tiles: Survey,
    smooth: np.ndarray,
    seen: np.ndarray,
    outermost: np.ndarray,
    channel: int,
    tissue: tuple[float, float],
    white: float,
) -> tuple[np.ndarray, np.ndarray, bool] | None:
    """The tiles at the level of the glass, those that may be glass under other light, and if it is light.

    Smooth tiles are glass only if the tissue lies all to one side of them. Of a light and a dark level that
    both qualify, the commoner wins. Pure white and black are fill, unless there is no other glass.
    """
    low, high = tissue
    level = tiles.level[:, channel]
    is_white = smooth & np.all(tiles.level >= 0.995 * white, axis=1)
    is_black = smooth & np.all(tiles.level == 0, axis=1)
    ordinary = smooth & ~is_white & ~is_black
    textured = seen & ~smooth
    texture = tiles.texture[:, channel]
    # Where there is little glass, the smoothest of the tissue must not pass for it.
    is_clean = texture <= (0.25 * np.median(texture[textured]) if textured.any() else np.inf)
    noise = 3 * np.median(tiles.grain[smooth, channel])
    contrast = high - low
    is_byte = white == 255

    def is_plentiful(chosen: np.ndarray) -> bool:
        """There is so much of it, or it so surrounds the rest, that its exposure does not matter."""
        surrounds = 2 * (chosen & outermost).sum() > outermost.sum()
        return bool(surrounds or chosen.sum() >= _PLENTY * (seen & ~is_white & ~is_black).sum())

    choices = []
    pale = ordinary & (level >= (low + high) / 2) & _is_untinted(tiles.level)
    least = high - 0.25 * contrast - noise
    if not is_plentiful(pale):
        pale &= is_clean
        least = max(high - 0.1 * contrast - noise, 0.65 * white if is_byte else -np.inf)
    if pale.any() and (top := np.quantile(level[pale], 0.75)) >= least:
        choices.append((pale.sum(), pale & (level >= top - _UNEVEN * abs(top)), pale, True))
    elif is_white.any() and high >= 0.4 * white:
        choices.append((is_white.sum(), is_white, is_white, True))

    dark = ordinary & (level <= (low + high) / 2)
    most = min(low + 0.25 * contrast + noise, 0.4 * white if is_byte else np.inf)
    if not is_plentiful(dark):
        dark &= is_clean & (tiles.level.max(axis=1) <= 0.1 * white if is_byte else level <= 0.5 * high)
    if dark.any() and (bottom := np.quantile(level[dark], 0.25)) <= most:
        choices.append((dark.sum(), dark & (level <= bottom + _UNEVEN * abs(bottom)), dark, False))

    if is_black.any():
        # However much fill there is, it yields to a little real glass.
        choices.append((min(is_black.sum(), 0.05 * textured.sum()), is_black, is_black, False))
    if is_white.any():
        choices.append((0, is_white, is_white, True))
    return max(choices, key=lambda choice: choice[0])[1:] if choices else None


def _is_untinted(levels: np.ndarray) -> np.ndarray:
    """A wrong white balance tints glass yellow or blue, whereas the usual stains take out green."""
    if levels.shape[1] != 3:
        return np.ones(len(levels), bool)
    red, green, blue = levels.T
    return (green >= 0.94 * (red + blue) / 2) & (levels.min(axis=1) >= 0.7 * levels.max(axis=1))


def _trend(
    levels: np.ndarray, shape: tuple[int, int], seeds: np.ndarray, candidates: np.ndarray, least: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A quadratic surface through the glass, how far glass may be from it, and the tiles that are so near.

    It is fitted to the ``seeds``, and then again to the ``candidates`` near it, so it follows a slope down.
    """
    y, x = (np.indices(shape, np.float32).reshape(2, -1) + 0.5) * 2 / np.array(shape, np.float32)[:, None] - 1
    terms = np.stack([np.ones_like(x), x, y, x * x, x * y, y * y], axis=1)
    # A little shrinkage keeps the surface flat where the glass lies in one corner.
    penalty = np.diag([0, 1, 1, 1, 1, 1]) * 1e-3
    for _ in range(_ROUNDS):
        rows = np.flatnonzero(seeds)
        rows = rows[:: 1 + len(rows) // _FITTED]
        known = terms[rows].astype(float)
        weights = np.linalg.solve(known.T @ known + len(rows) * penalty, known.T @ levels[rows])
        surface = terms @ weights.astype(np.float32)
        # Vignetting within each of a camera's frames scatters the glass about its trend.
        tolerance = np.maximum(least, 6 * np.median(np.abs(levels[rows] - surface[rows]), axis=0))
        near = candidates & np.all(np.abs(levels - surface) <= tolerance, axis=1)
        if not near.any() or np.array_equal(near, seeds):
            break
        seeds = near
    return surface, tolerance, seeds
