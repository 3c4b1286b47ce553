"""How much of each tile is tissue, and neither glass, fill, dirt nor ink.

Most tiles are settled by their statistics. The rest are read once more, and judged sample by sample.
"""

from collections.abc import Callable, Iterator

import numpy as np
from scipy import ndimage

from . import ink
from .glass_level import Glass, find_glass, survey

#: Gives the tiles at some rows of the grid in batches, as (n, channels, side, side) samples with NaN for no
#: data. If its second argument is set, lone bright pixels are taken out first.
Reader = Callable[[np.ndarray, bool], Iterator[np.ndarray]]

# What a sample shows. A mark is fill, dirt or a speck.
_CLEAR, _STAIN, _INK, _MARK = range(4)
# A tile's neighbour that has no samples of its own is bare glass or plain tissue.
_BARE, _PLAIN = -2, -1
_DUST = 0.015  # less stain than this share of a tile of glass is dust
_DUST_ABSORBS = 0.002  # and so is stain that takes less than this share of the tile's light
_FRINGE = 0.3  # the most of a tile that the soft edges of a stroke cover
_LIKELY = 0.5  # of the contrast that makes a sample stain for sure
_FAT_CELL = 16  # the most tiles that lie wholly inside one
_FATTY = 0.7  # and the least share of the tiles around them that are mostly as clear as glass
_AT_ONCE = 512
_NEIGHBOURS = np.array([[[1, 1, 1], [1, 0, 1], [1, 1, 1]]], bool)


def tissue_cover(read: Reader, shape: tuple[int, int], dtype: np.dtype, binned: float) -> np.ndarray:
    """For each tile of a grid, 0 if it shows no tissue, and otherwise the share of it that counts as area.

    That is the whole tile, unless most of it lies outside the tissue's rim. A sliver of any tissue on glass
    looks like fat, and whole tiles of it would add up.
    """
    tiles = survey(read(np.arange(shape[0] * shape[1]), False))
    glass = find_glass(tiles, shape, dtype, binned)
    if glass is None:
        return np.where(tiles.scanned > 0.5, 1.0, tiles.scanned)
    bare = glass.tiles | (tiles.scanned == 0)
    cover = np.where(bare, 0.0, 1.0)
    # In a tile of ink, of fill or of glass with a speck, most neighbouring samples are alike.
    calm = np.all(tiles.grain <= 2 * glass.noise + glass.faint, axis=1)
    rows = np.flatnonzero(~bare & (calm | _beside(bare, shape)))
    if not len(rows):
        return cover

    slots = np.where(bare, _BARE, _PLAIN)
    slots[rows] = np.arange(len(rows))
    around = _neighbours(slots, shape, rows, _BARE)
    kinds, even = _kinds_of_samples(read, rows, glass)
    is_stroke = np.zeros(len(rows), bool)
    # Without colour or any other tissue, a smooth dark shape may well be the specimen.
    if even.any() and (_is_stained(glass) or not (calm | bare).all()):
        places = np.stack(np.unravel_index(rows, shape), axis=1)
        is_stroke = ink.strokes(kinds == _INK, even, around, places)
    stain = _without_marks(kinds, is_stroke, around)

    side = stain.shape[1]
    cover[rows] = stain.sum(axis=(1, 2)) > (_DUST * side**2 if glass.is_light else 0)
    stain[cover[rows] == 0] = False

    # What blur or compression spills over the edge of solid tissue is not another tile of it.
    solid = slots == _PLAIN
    solid[rows] = stain.mean(axis=(1, 2)) > 0.5
    edge = max(1, round(side / 8))
    only_at_edge = ~stain[:, edge:-edge, edge:-edge].any(axis=(1, 2))
    spills = np.flatnonzero((cover[rows] > 0) & only_at_edge & _beside(solid, shape)[rows])
    cover[rows[spills]] = _share_within_rim(stain, around[spills]) >= 0.5

    if glass.is_light:
        pale = (tiles.scanned == 1) & np.all(np.abs(tiles.level - glass.level) <= glass.uneven, axis=1)
        cover[_within_fat(cover == 0, pale, shape)] = 1
    at_rim = np.flatnonzero((cover[rows] > 0) & _beside(cover == 0, shape)[rows])
    shares = _share_within_rim(stain, around[at_rim])
    cover[rows[at_rim]] = np.where(shares >= 0.5, 1, np.maximum(shares, 1 / side**2))
    return cover


def _within_fat(empty: np.ndarray, pale: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """The empty tiles that lie inside a fat cell: a few, with ``pale`` tissue all round them.

    A lumen or a tear is as clear, but it lies in solid tissue.
    """
    holes, count = ndimage.label(empty.reshape(shape), np.ones((3, 3), bool))
    # The nearest tiles are partly hole themselves, so the next are asked too.
    near = ndimage.maximum_filter(holes, 5).ravel()[~empty]
    is_in_fat = np.bincount(near, pale[~empty], count + 1) > _FATTY * np.bincount(near, None, count + 1)
    is_cell = is_in_fat & (np.bincount(holes.ravel()) <= _FAT_CELL)
    is_cell[np.concatenate([[0], holes[0], holes[-1], holes[:, 0], holes[:, -1]])] = False
    return is_cell[holes.ravel()] & pale


def _beside(chosen: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    return ndimage.binary_dilation(chosen.reshape(shape), np.ones((3, 3), bool)).ravel()


def _neighbours(values: np.ndarray, shape: tuple[int, int], rows: np.ndarray, outside: int) -> np.ndarray:
    """The values of the 3 × 3 tiles around each of ``rows``."""
    padded = np.pad(values.reshape(shape), 1, constant_values=outside)
    return np.lib.stride_tricks.sliding_window_view(padded, (3, 3))[np.unravel_index(rows, shape)]


def _is_stained(glass: Glass) -> bool:
    """Whether the image is a colour picture whose tissue has a colour."""
    if len(glass.low) != 3 or not glass.is_light:
        return False
    passed = glass.low / np.maximum(glass.level.mean(axis=0), 1e-30)
    return bool(np.ptp(passed) > 0.04)


def _kinds_of_samples(read: Reader, rows: np.ndarray, glass: Glass) -> tuple[np.ndarray, np.ndarray]:
    """What each sample of some tiles shows, (n, side, side), and whether each tile's ink is even."""
    is_stained = _is_stained(glass)
    brightness = np.maximum(glass.level.mean(axis=0), 1e-30)
    found = []
    evens = []
    for samples in read(rows, not glass.is_light):
        level = glass.level[rows[: len(samples)], :, None, None]
        rows = rows[len(samples) :]
        marks = np.isnan(samples[:, 0])
        samples = np.where(marks[:, None], level, samples)
        kinds = _stands_out(samples - level, glass).astype(np.uint8)
        even = np.zeros(len(samples), bool)
        # Black and white are marks, unless the tissue itself reaches them.
        if glass.is_light:
            passed = samples / np.maximum(level, 1e-30)
            # Blur spreads the membranes of fat, but they absorb as much as before, and far more than dust.
            absorbed = np.mean((1 - passed.min(axis=1)) * kinds, axis=(1, 2))
            kinds[(absorbed < _DUST_ABSORBS) & np.all(glass.sign < 0)] = _CLEAR
            like_ink = ink.like_ink(passed, is_stained) & (kinds == _STAIN)
            even = ink.is_even(passed, like_ink, float(np.max(glass.noise / brightness)))
            kinds[like_ink] = _INK
            # Around ink there is only its own fringe, and around dark nuclei the rest of their tissue.
            even &= np.mean(kinds == _STAIN, axis=(1, 2)) < _FRINGE
            if is_stained:
                marks |= ink.like_dirt(passed)
            if np.any(glass.low > 0.02 * brightness):
                marks |= passed.max(axis=1) <= np.clip(0.4 * np.min(glass.low / brightness), 0.02, 0.2)
        else:
            marks |= np.all(samples >= glass.too_bright, axis=1)
        kinds[marks] = _MARK
        found.append(kinds)
        evens.append(even)
    return np.concatenate(found), np.concatenate(evens)


def _stands_out(differences: np.ndarray, glass: Glass) -> np.ndarray:
    """Which samples lie on the tissue's side of the glass: far from it, or from their row and column."""
    depth = differences * glass.sign.astype(np.float32)[:, None, None]
    uneven = glass.uneven.astype(np.float32)[:, None, None]
    faint = glass.faint.astype(np.float32)[:, None, None]
    weights = (np.abs(depth) <= uneven).astype(np.float32)
    # Stripes and the seams between frames run along rows or columns, so their means hold those.
    rest = depth
    for sums in ("ncyx,ncyx->ncy", "ncyx,ncyx->ncx"):
        means = np.einsum(sums, rest, weights) / np.maximum(np.einsum(sums, weights, weights), 1)
        rest = rest - np.expand_dims(means, 3 if sums.endswith("y") else 2)
    rest = np.minimum(depth, rest)
    sure = np.any((depth > uneven) | (rest > faint), axis=1)
    if glass.is_light:
        return np.asarray(sure)
    # Dim tissue shows in only a few samples for sure, so fainter ones count where they continue those.
    likely = sure | np.any(rest > _LIKELY * faint, axis=1)
    return ndimage.binary_propagation(sure, np.ones((1, 3, 3), bool), likely)


def _patches(masks: np.ndarray, around: np.ndarray, plain: bool, margin: int) -> np.ndarray:
    """Tiles' masks with a ``margin`` of their neighbours'. That of plain tissue is ``plain`` all over."""
    side = masks.shape[1]
    nine = masks[np.maximum(around, 0)]
    nine[around == _BARE] = False
    nine[around == _PLAIN] = plain
    whole = nine.swapaxes(2, 3).reshape(len(around), 3 * side, 3 * side)
    return whole[:, side - margin : 2 * side + margin, side - margin : 2 * side + margin]


def _without_marks(kinds: np.ndarray, is_stroke: np.ndarray, around: np.ndarray) -> np.ndarray:
    """The samples of stain, without marks and strokes, nor the fringe where those blend into the glass."""
    marks = (kinds == _MARK) | ((kinds == _INK) & is_stroke[:, None, None])
    stain = (kinds != _CLEAR) & ~marks
    reach = max(2, kinds.shape[1] // 5)
    has_marks = np.append(marks.any(axis=(1, 2)), [False, False])  # the last two are bare and plain
    near = np.flatnonzero(has_marks[around].any(axis=(1, 2)))
    for start in range(0, len(near), _AT_ONCE):
        rows = near[start : start + _AT_ONCE]
        patches = _patches(marks, around[rows], False, reach)
        fringe = ndimage.maximum_filter(patches, (1, 2 * reach + 1, 2 * reach + 1))
        fringe = fringe[:, reach:-reach, reach:-reach]
        # Where tissue goes on beyond the fringe, the fringe is likely to be tissue too.
        beyond = stain[rows] & ~fringe
        is_tissue = beyond.mean(axis=(1, 2)) > 0.25
        stain[rows[~is_tissue]] = beyond[~is_tissue]
    return stain


def _share_within_rim(stain: np.ndarray, around: np.ndarray) -> np.ndarray:
    """The share of some tiles that no clear square of nearly a tile's size reaches.

    Such a square fits on the glass outside, but not between the membranes of fat.
    """
    side = stain.shape[1]
    reach = (side - 1) // 2
    square = (1, 2 * reach + 1, 2 * reach + 1)
    shares = [np.zeros(0)]
    for start in range(0, len(around), _AT_ONCE):
        patches = _patches(stain, around[start : start + _AT_ONCE], True, side)
        # A lone sample, as of a stuck pixel, is no membrane.
        patches = patches & ndimage.binary_dilation(patches, _NEIGHBOURS)
        closed = ndimage.minimum_filter(ndimage.maximum_filter(patches, square), square)
        shares.append(closed[:, side:-side, side:-side].mean(axis=(1, 2)))
    return np.concatenate(shares)
