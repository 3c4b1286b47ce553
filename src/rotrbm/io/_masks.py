"""Pair images with their label masks, and cut out each object."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from .._errors import InputError
from ._catalog import Opener, Part
from ._cutout import excerpt, field_of, typical
from ._decode import open_file
from ._messages import blame, option, some, warn
from ._names import fold
from ._pages import Batch, Hints, Pages
from .files import File, find_files, without_suffix

_MASK = re.compile(r"[-_. ](cp_masks?|masks?|seg|segmentation|labels?|lbl|objects|stardist|nuclei|cells)$")
_SURELY_MASK = re.compile(r"[-_. ](cp_masks?|masks?|seg|segmentation|labels?|lbl|stardist)$")
_BY_PRODUCT = re.compile(r"_(cp_outlines|cp_output|outlines|(cp_)?flows|dp|cellprob)$")
_MARGIN = 0.1


def _stem(file: File) -> str:
    return fold(without_suffix(file.name)).removesuffix(".ome")


def _beside(files: list[File], ending: re.Pattern[str]) -> list[File]:
    """The files that are named as another one is, plus the ending."""
    stems = [_stem(file) for file in files]
    known = set(stems)
    return [
        f
        for f, stem in zip(files, stems, strict=True)
        if ending.search(stem) and ending.sub("", stem) in known
    ]


def _owners(name: str, loosely: bool) -> list[str]:
    """What the image of a mask may be called. CellProfiler appends any word, with or without a separator."""
    if not loosely:
        return [name, _MASK.sub("", name)]
    if _BY_PRODUCT.search(name):
        return []
    return [name[:end] for end in range(len(name) - 1, 0, -1) if re.fullmatch(r"[-_. a-z]+", name[end:])]


def without_masks(files: list[File], quietly: bool) -> list[File]:
    """Leave out what a segmentation program wrote beside the images."""
    masks = _beside(files, _SURELY_MASK)
    if not masks:
        return files
    if not quietly:
        warn(
            f"Left out, as masks of the images beside them: {some([file.name for file in masks])}. "
            f"To cut out their objects, give the same folder as {option('masks')}."
        )
    dropped = {*masks, *_beside(files, _BY_PRODUCT)}
    return [file for file in files if file not in dropped]


class Masks:
    """The masks of a set of images. Called on an open image, it finds the objects."""

    def __init__(self, source: str | os.PathLike[str], files: list[File], box: int | None) -> None:
        self._source, self._box = source, box
        masks = find_files(source)
        if {mask.identity for mask in masks} >= {file.identity for file in files}:  # they share a folder
            own = {file.identity for file in files}
            masks = _beside(masks, _MASK) or [mask for mask in masks if mask.identity not in own]
            if not masks:
                raise InputError(
                    f"{source} holds no masks; beside an image a.tif, its mask is named a_masks.png, "
                    "a_cp_masks.png or a_labels.tif."
                )
        taken = {mask.identity for mask in masks}
        self.images = [file for file in without_masks(files, quietly=True) if file.identity not in taken]
        if not self.images:
            raise InputError(f"Every file of the source is also in {source}; give the images as the source.")
        self._by_image: dict[File, list[File]] = defaultdict(list)
        if len(self.images) == len(masks) == 1 and Path(source).is_file():
            self._by_image[self.images[0]] = masks
        else:
            self._pair(masks)

    def _pair(self, masks: list[File]) -> None:
        by_name = defaultdict(list)
        for image in self.images:
            by_name[_stem(image).rpartition("/")[2]].append(image)
        for loosely in (False, True):
            for mask in masks:
                folder, _, name = _stem(mask).rpartition("/")
                images = next((by_name[owner] for owner in _owners(name, loosely) if owner in by_name), [])
                if len(images) > 1:
                    images = [image for image in images if _stem(image).rpartition("/")[0] == folder]
                for image in images:
                    self._by_image[image].append(mask)
            if self._by_image:
                return

    def _mask_of(self, image: File) -> File:
        masks = self._by_image.get(image, [])
        # Cellpose writes a pickle beside the mask that it exports.
        masks = [mask for mask in masks if not mask.name.endswith("_seg.npy")] or masks
        if not masks:
            raise InputError(
                f"{image.name} has no mask in {self._source}; name the mask after the image, "
                f"or leave the image out with {option('skip_bad', True)}."
            )
        if len(masks) > 1:
            raise InputError(
                f"{image.name} has several masks ({some([mask.name for mask in masks])}); "
                f"put one kind in a folder of its own, and give that as {option('masks')}."
            )
        return masks[0]

    def __call__(self, image: File, pages: Pages) -> "MaskCutter":
        from scipy.ndimage import find_objects

        mask = self._mask_of(image)
        hints = Hints(axes="NYX" if pages.count > 1 else None, indices=True)
        windows = []
        with blame(mask.name):
            planes = open_file(mask, hints)
        if planes.count != pages.count:
            raise InputError(
                f"{mask.name} has {planes.count} pages and {image.name} has {pages.count}; "
                f"if the image's pages are channels, pass {option('axes', 'CYX')}."
            )
        for page in range(pages.count):
            labels = _labels(mask, planes, page, pages.bottom_up)
            shape = pages.page(page).pixels.shape[1:3]
            if labels.shape != shape:
                raise InputError(
                    f"{mask.name} is {labels.shape[1]} × {labels.shape[0]} and {image.name} is "
                    f"{shape[1]} × {shape[0]}; save the mask at the size of its image."
                )
            numbers = np.union1d(labels[labels > 0], [0])  # they can run to billions, with gaps
            for number, (rows, columns) in zip(
                numbers[1:], find_objects(np.searchsorted(numbers, labels)), strict=True
            ):
                windows.append((page, number, *self._window(rows, columns)))
        return MaskCutter(mask, hints, pages.stacked, np.array(windows, np.int64).reshape(-1, 6))

    def _window(self, rows: slice, columns: slice) -> tuple[int, int, int, int]:
        """Top, left, height and width. Opposite margins are equal, so one side may be a pixel longer."""
        height, width = rows.stop - rows.start, columns.stop - columns.start
        side = self._box or max(height, width) + 2 * max(2, round(_MARGIN * max(height, width)))
        above, before = -((height - side) // 2), -((width - side) // 2)
        return rows.start - above, columns.start - before, height + 2 * above, width + 2 * before


def widened(part: Part, least: int) -> Part:
    """The same objects, in windows of at least ``least`` pixels about the same centres."""
    if not isinstance(cutter := part.cutter, MaskCutter):
        return part
    margins = np.maximum(0, (least - cutter.windows[:, 4:] + 1) // 2)
    wider = cutter.windows + np.hstack([np.zeros_like(margins), -margins, 2 * margins])
    cutter = replace(cutter, windows=wider)
    return replace(part, cutter=cutter, sides=cutter.sides)


def _labels(mask: File, planes: Pages, page: int, bottom_up: bool) -> np.ndarray:
    """One page of a mask as whole numbers, the same way up as its image."""
    from scipy.ndimage import label

    last = planes.last_field  # a mask is kept decoded as its labels
    if last is not None and last[0] == page:
        return last[1].pixels
    with blame(mask.name):
        batch = planes.page(page)
    pixels = batch.pixels[0, :, :, :-1] if batch.alpha else batch.pixels[0]
    labels = pixels[..., 0]
    if (pixels != pixels[..., :1]).any():
        raise InputError(
            f"{mask.name} is a colour picture; save the mask as a 16-bit grey image of object numbers."
        )
    if labels.dtype.kind == "f" and not np.all(np.isfinite(labels) & (labels == np.rint(labels))):
        raise InputError(
            f"{mask.name} holds fractions or NaN; save the mask with a whole number for each object."
        )
    labels = np.maximum(labels.astype(np.int64), 0) if labels.dtype.kind != "u" else labels
    if labels.max() in (1, 255, 65535) and np.all((labels == 0) | (labels == labels.max())):
        labels = label(labels, np.ones((3, 3)))[0]  # black and white: each connected patch is an object
    if bottom_up != planes.bottom_up:
        labels = labels[::-1]
    planes.last_field = page, Batch(labels)
    return labels


@dataclass(frozen=True, eq=False)
class MaskCutter:
    mask: File
    hints: Hints
    stacked: bool
    windows: np.ndarray  # a row an object: page, number, top, left, height, width

    @property
    def sides(self) -> np.ndarray:
        return self.windows[:, 4:].max(axis=1)

    def suffix(self, row: int) -> str:
        page, number = self.windows[row, :2]
        return f"#{page}#obj{number}" if self.stacked else f"#obj{number}"

    def cut(self, pages: Pages, rows: np.ndarray, opener: Opener) -> Iterator[Batch]:
        planes = opener(self.mask, self.hints)
        for page, number, *window in self.windows[rows].tolist():
            field, labels = field_of(pages, page), _labels(self.mask, planes, page, pages.bottom_up)
            pixels, inside = excerpt(field.pixels[0], *window)
            owners, _ = excerpt(labels, *window)
            blank = ~inside | ((owners != 0) & (owners != number))
            if blank.any():
                free = pixels[inside & (owners == 0)]
                if not len(free):  # packed tissue: look further afield
                    free = field.pixels[0][labels == 0]
                pixels[blank] = typical(free) if len(free) else np.fmin.reduce(pixels[inside], axis=0)
            yield Batch(pixels[None], field.alpha)
