"""Cut a large image into tiles, reading only the regions and the level of its pyramid that they need."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from .._errors import InputError
from .._messages import option
from .._planes import block_means, extreme_of_neighbours
from ..formats import Annotation, Batch, File, Pages, label_image
from ..formats.field import Window
from .cutouts import Objects, Opener, colours
from .masks import Annotations

_READ_PIXELS = 2**21  # neighbouring tiles are read as one region of at most this size
_PROBE_SIDE = 16  # a tile is judged empty or not from about this many samples a side
_SAMPLES_AT_ONCE = 2**18


@dataclass(frozen=True, eq=False)
class Tiles(Objects):
    """Tiles are numbered from 1, row by row through the grid. Their windows are in full-size pixels."""

    #: For each page, the level of its pyramid to read, and that level's pixel in full-size pixels.
    levels: dict[int, tuple[int, float]] = field(default_factory=dict)
    #: The share of each tile that counts as area. It is under 1 only for mostly glass, at the tissue's rim.
    cover: np.ndarray | float = 1.0

    def downsample(self, page: int) -> float:
        return self.levels[page][1]

    def corners(self, pages: Pages, rows: np.ndarray) -> tuple[np.ndarray, int]:
        """The top and left of some tiles of one page, and their side, in the pixels of their level."""
        page = int(self.pages[rows[0]])
        level, downsample = self.levels[page]
        height, width = pages.levels(page)[level]
        side = round(self.windows[rows[0], 2] / downsample)
        # Rounding to a level's pixels must not push the last tile past the edge.
        corners = np.minimum(np.rint(self.windows[rows, :2] / downsample), (height - side, width - side))
        return corners.astype(int), side

    def cut(self, pages: Pages, rows: np.ndarray, opener: Opener | None = None) -> Iterator[Batch]:
        """The tiles at ``rows``, in the pixels of their level. Neighbours come as one batch."""
        tops, lefts, sides, _ = self.windows[rows].T
        apart = (np.diff(self.pages[rows]) != 0) | (np.diff(tops) != 0) | (np.diff(lefts) != sides[1:])
        for run in np.split(rows, np.flatnonzero(apart) + 1):
            page = int(self.pages[run[0]])
            level, _ = self.levels[page]
            corners, side = self.corners(pages, run)
            for part in np.array_split(corners, min(len(run), math.ceil(len(run) * side**2 / _READ_PIXELS))):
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
        outlines = []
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
                outlines += inside[kept].tolist()
            parts.append(
                [column[kept] for column in (grid.pages, grid.numbers, grid.centres, grid.windows, cover)]
            )
        in_page, numbers, centres, windows, cover = map(np.concatenate, zip(*parts, strict=True))
        tiles = Tiles("tile", in_page, numbers, centres, windows, levels=levels, cover=cover)
        if drawn is None:
            return tiles
        return replace(tiles, names=np.array(names, str), outlines=np.array(outlines, int))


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
    """For each tile, 0 if it shows no tissue, and otherwise the share that counts as area."""
    from .tissue import tissue_cover

    side = int(grid.windows[0, 2])
    if side < 4:  # too few pixels to have a texture
        return np.ones(len(grid))
    level, downsample = _coarsest_level(pages, page, side / _PROBE_SIDE)
    probe = replace(grid, levels={page: (level, downsample)})
    step = max(1, round(side / downsample / _PROBE_SIDE))
    height, width = pages.levels(page)[0]
    dtype = pages.region(page, 0, 0, 1, 1, level).pixels.dtype
    read = partial(_samples, probe, pages, step)
    return tissue_cover(read, (height // side, width // side), dtype, step * downsample)


def _samples(
    probe: Tiles, pages: Pages, step: int, rows: np.ndarray, despeckle: bool
) -> Iterator[np.ndarray]:
    """The tiles at ``rows`` as the means of squares of ``step`` pixels, (n, channels, side, side)."""
    held: list[np.ndarray] = []
    size = 0
    for batch in probe.cut(pages, rows):
        pixels = colours(batch)
        if despeckle:
            pixels = np.minimum(pixels, extreme_of_neighbours(pixels, np.maximum, axis=1))
        # Averaging takes most of the camera's noise out.
        samples = np.ascontiguousarray(block_means(pixels, step, axis=1).transpose(0, 3, 1, 2))
        missing = ~np.isfinite(samples).all(axis=1) | _unscanned(probe, pages, rows[: len(pixels)], step)
        rows = rows[len(pixels) :]
        if missing.any():
            samples = np.where(missing[:, None], np.float32(np.nan), samples)
        held.append(samples)
        size += samples.size
        if size >= _SAMPLES_AT_ONCE or not len(rows):
            yield np.concatenate(held)
            held = []
            size = 0


def _unscanned(probe: Tiles, pages: Pages, rows: np.ndarray, step: int) -> np.ndarray | bool:
    """Which samples of neighbouring tiles begin in a gap that their file states."""
    page = int(probe.pages[rows[0]])
    level, _ = probe.levels[page]
    corners, side = probe.corners(pages, rows)
    top, left = corners[0].tolist()
    scanned = pages.scanned(page, Window(slice(top, top + side), slice(left, corners[-1, 1] + side), level))
    if scanned is None:
        return False
    starts = step * np.arange(side // step)
    columns = corners[:, 1, None] - left + starts
    return ~scanned[starts][:, columns].swapaxes(0, 1)


def _annotation_of(grid: Tiles, drawn: list[Annotation], shape: tuple[int, int], side: int) -> np.ndarray:
    """For each tile, the number of the annotation that its centre lies in, or 0."""
    outlines = {one.number: [[ring / side for ring in part] for part in one.outline] for one in drawn}
    return label_image(outlines, (shape[0] // side, shape[1] // side)).ravel()
