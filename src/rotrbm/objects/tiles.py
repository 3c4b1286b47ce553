"""Cut a large image into tiles, reading only the regions and the level of its pyramid that they need."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from .._errors import InputError
from .._messages import option
from ..formats import Annotation, Batch, File, Pages, label_image
from .cutouts import Objects, Opener, colours
from .masks import Annotations

_READ_PIXELS = 2**21  # neighbouring tiles are read as one region of at most this size
_PROBE_SIDE = 16  # a tile is judged empty or not from this many samples a side
_NEAR_GLASS = 0.02  # a sample is glass within this share of the glass's level
# An empty tile is flat, and is as light as glass or as dark as the background of fluorescence. All three are
# shares of the page's brightest tile. Fat, the palest tissue, varies by more than this, unless a tile lies
# wholly inside one of its cells.
_FLAT = 0.006
_GLASS = 0.85
_DARK = 0.05
_NOISE = 1.4  # a dark tile may vary by this many times what its camera's noise explains


@dataclass(frozen=True, eq=False)
class Tiles(Objects):
    """Tiles are numbered from 1, row by row through the grid. Their windows are in full-size pixels."""

    #: For each page, the level of its pyramid to read, and that level's pixel in full-size pixels.
    levels: dict[int, tuple[int, float]] = field(default_factory=dict)
    #: The share of each tile that counts as area. It is under 1 only for mostly glass, at the tissue's rim.
    cover: np.ndarray | float = 1.0

    def downsample(self, page: int) -> float:
        return self.levels[page][1]

    def cut(self, pages: Pages, rows: np.ndarray, opener: Opener | None = None) -> Iterator[Batch]:
        """The tiles at ``rows``, in the pixels of their level. Neighbours come as one batch."""
        tops, lefts, sides, _ = self.windows[rows].T
        apart = (np.diff(self.pages[rows]) != 0) | (np.diff(tops) != 0) | (np.diff(lefts) != sides[1:])
        for run in np.split(rows, np.flatnonzero(apart) + 1):
            page = int(self.pages[run[0]])
            level, downsample = self.levels[page]
            height, width = pages.levels(page)[level]
            side = round(self.windows[run[0], 2] / downsample)
            # Rounding to a level's pixels must not push the last tile past the edge.
            corners = np.minimum(np.rint(self.windows[run, :2] / downsample), (height - side, width - side))
            for part in np.array_split(
                corners.astype(int), min(len(run), math.ceil(len(run) * side**2 / _READ_PIXELS))
            ):
                top, left = part[0].tolist()
                region = pages.region(page, top, left, side, int(part[-1, 1]) - left + side, level)
                tiles = [region.pixels[0, :, start : start + side] for start in part[:, 1] - left]
                yield region._replace(pixels=np.stack(tiles))


class Tiler:
    """Called on an open image, it gives the tiles that show something, or those inside its annotations.

    A tile has ``side`` pixels of ``pixel_size`` µm, or of the file's own if either size is unknown.
    """

    def __init__(self, side: int, pixel_size: float | None, annotations: Annotations | None) -> None:
        self._side = side
        self._pixel_size = pixel_size
        self._annotations = annotations

    def __call__(self, image: File, pages: Pages) -> Tiles:
        sizes = np.broadcast_to(pages.pixel_sizes(), pages.count)
        drawn = None if self._annotations is None else self._annotations.regions(image, pages, self._side)
        parts = []
        names = []
        levels = {}
        for page in range(pages.count):
            side = self._side
            if self._pixel_size is not None and not math.isnan(sizes[page]):
                side = max(1, round(self._side * self._pixel_size / sizes[page]))
            levels[page] = _coarsest_level(pages, page, side / self._side)
            grid = _grid(image, pages, page, side)
            cover = np.ones(len(grid))
            if drawn is None:
                cover = _cover(grid, pages, page)
                kept = cover > 0
            else:
                inside = _annotation_of(grid, drawn[page], pages.levels(page)[0], side)
                kept = inside > 0
                labels = {annotation.number: annotation.label for annotation in drawn[page]}
                names += [labels[number] for number in inside[kept].tolist()]
            parts.append(
                [column[kept] for column in (grid.pages, grid.numbers, grid.centres, grid.windows, cover)]
            )
        in_page, numbers, centres, windows, cover = map(np.concatenate, zip(*parts, strict=True))
        labelled = None if drawn is None else np.array(names, str)
        return Tiles("tile", in_page, numbers, centres, windows, names=labelled, levels=levels, cover=cover)


def _grid(image: File, pages: Pages, page: int, side: int) -> Tiles:
    """All whole tiles of a page. What is left at its right and bottom edges is in none."""
    height, width = pages.levels(page)[0]
    if min(height, width) < side:
        raise InputError(
            f"{image.name} is {width:,} × {height:,} px, and a tile needs {side:,} px of it a side; "
            f"leave it out, or give a smaller {option('tiles')}."
        )
    corners = side * np.indices((height // side, width // side)).reshape(2, -1).T
    windows = np.hstack([corners, np.full_like(corners, side)])
    centres = corners[:, ::-1] + (side - 1) / 2
    return Tiles("tile", np.full(len(corners), page), np.arange(1, len(corners) + 1), centres, windows)


def _coarsest_level(pages: Pages, page: int, downsample: float) -> tuple[int, float]:
    """The smallest level whose pixel is at most ``downsample`` full-size pixels, and that pixel's size."""
    widths = np.array([width for _, width in pages.levels(page)])
    factors = widths[0] / widths
    # A level's width is rounded, which leaves a factor such as 4.0003.
    factors = np.where(np.abs(factors - np.rint(factors)) * widths < factors, np.rint(factors), factors)
    level = max(np.flatnonzero(factors <= 1.02 * downsample), default=0)
    return int(level), float(factors[level])


def _cover(grid: Tiles, pages: Pages, page: int) -> np.ndarray:
    """For each tile, 0 if it is empty glass or background, and otherwise the share that counts as area."""
    probe = replace(grid, levels={page: _coarsest_level(pages, page, grid.windows[0, 2] / _PROBE_SIDE)})
    means = []
    deviations = []
    noises = []
    for batch in probe.cut(pages, np.arange(len(grid))):
        samples = _block_means(colours(batch))
        means.append(samples.mean(axis=(1, 2)))
        deviations.append(samples.std(axis=(1, 2)))
        noises.append(_noise_of_samples(colours(batch)))
    mean = np.concatenate(means)
    brightest = np.abs(mean).max(axis=0)
    # Each channel is judged against its own brightest, so that a faint dye counts.
    deviation = np.concatenate(deviations)
    flat = np.all(deviation <= _FLAT * brightest, axis=1)
    # The camera's noise is that of the quietest tile. A tile's own could be the fine grain of dark tissue.
    noise = np.concatenate(noises).min(axis=0)
    only_noise = np.all(deviation <= np.hypot(_FLAT * brightest, _NOISE * noise), axis=1)
    glass = np.all(mean >= _GLASS * brightest, axis=1)
    dark = np.all(mean - mean.min(axis=0) <= _DARK * brightest, axis=1)
    empty = np.where(glass, flat, dark & only_noise)
    cover = np.where(empty, 0.0, 1.0)
    if (flat & glass).any():
        shape = np.array(pages.levels(page)[0]) // grid.windows[0, 2]
        level = np.median(mean[flat & glass], axis=0)
        for rows, shares in _glass_at_rim(probe, pages, (flat & glass).reshape(shape), level):
            # A sliver of any tissue on glass looks like fat, and whole tiles of it would add up.
            cover[rows] *= np.where(shares > 0.5, np.maximum(1 - shares, 1 / _PROBE_SIDE**2), 1)
    return cover


def _glass_at_rim(
    probe: Tiles, pages: Pages, empty: np.ndarray, level: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The rows of the tiles beside ``empty`` ones, and the share of each that the glass reaches into."""
    from scipy.ndimage import binary_propagation, generate_binary_structure

    around = np.lib.stride_tricks.sliding_window_view(np.pad(empty, 1), (3, 3)).reshape(-1, 3, 3)
    rim = np.flatnonzero(around.any(axis=(1, 2)) & ~empty.ravel())
    within_a_tile = generate_binary_structure(2, 1)[None]
    for batch in probe.cut(pages, rim) if len(rim) else ():
        samples = _block_means(colours(batch))
        rows = rim[: len(samples)]
        rim = rim[len(samples) :]
        # Each tile gets a frame of one sample, which is glass where its neighbour is.
        widths = [1, samples.shape[1], 1]
        outside = around[rows].repeat(widths, axis=1).repeat(widths, axis=2)
        like_glass = outside.copy()
        like_glass[:, 1:-1, 1:-1] = np.all(np.abs(samples - level) <= _NEAR_GLASS * level, axis=3)
        reached = binary_propagation(outside, within_a_tile, like_glass)
        yield rows, reached[:, 1:-1, 1:-1].mean(axis=(1, 2))


def _block_means(tiles: np.ndarray) -> np.ndarray:
    """Tiles averaged down to about `_PROBE_SIDE` pixels a side, which takes the camera's noise out."""
    count, side, _, channels = tiles.shape
    step = max(1, side // _PROBE_SIDE)
    blocks = side // step
    whole = tiles[:, : blocks * step, : blocks * step]
    rows = whole.reshape(count, blocks, step, -1).sum(axis=2, dtype=np.float32)
    return np.nan_to_num(rows.reshape(count, blocks, blocks, step, channels).sum(axis=3) / step**2)


def _noise_of_samples(tiles: np.ndarray) -> np.ndarray:
    """The deviation that noise alone gives each tile's `_block_means`, from the steps between pixels."""
    step = max(1, tiles.shape[1] // _PROBE_SIDE)
    if step < 3:  # too few pixels are averaged to tell noise from texture
        return np.zeros((len(tiles), tiles.shape[3]))
    rows = tiles[:, ::step].astype(np.float32)
    jumps = np.nan_to_num(np.abs(np.diff(rows, axis=2))).sum(axis=1).sum(axis=1)
    # Two values of normal noise differ by 2 / √π deviations on average.
    return jumps / max(1, rows[0, :, 1:, 0].size) * (np.sqrt(np.pi) / 2) / step


def _annotation_of(grid: Tiles, drawn: list[Annotation], shape: tuple[int, int], side: int) -> np.ndarray:
    """For each tile, the number of the annotation that its centre lies in, or 0."""
    outlines = {one.number: [[ring / side for ring in part] for part in one.outline] for one in drawn}
    return label_image(outlines, (shape[0] // side, shape[1] // side)).ravel()
