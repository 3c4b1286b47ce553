"""Cut out a box around each row of a coordinate table."""

import math
import os
import re
from collections import defaultdict

import numpy as np

from .._errors import InputError
from .._messages import option, some, warn
from ..formats import METRES, File, Pages, without_suffix
from ..tables.coordinates import CoordinateTable
from ..tables.names import Names
from ..tables.reading import IMAGE_HEADINGS, Row, columns_named
from .cutouts import Objects, field_of

_IMAGE_COUNTERS = ("imagenumber", "frame", "slice")  # of CellProfiler, TrackMate and Fiji


def _image_in(row: Row, column: int) -> str:
    """Fiji follows the image's name with a colon and the region's."""
    return re.sub(r"(\.[A-Za-z]\w{1,3}):.*", r"\1", row.cell(column))


class Points(CoordinateTable):
    """A coordinate table. Called on an open image, it gives that image's boxes."""

    def __init__(self, path: str | os.PathLike[str], unit: str | None, files: list[File], box: int) -> None:
        super().__init__(path, unit)
        self._box, self._pages = box, np.full(len(self.rows), -1)
        if paged := columns_named(self.header, ["page"]):
            self._pages = self.numbers(paged[:1])[:, 0].astype(int)
        self._by_file = self._assign(files)
        self.images = [file for file in files if file in self._by_file]

    def _assign(self, files: list[File]) -> dict[File, list[int]]:
        """The rows of each image."""
        names = Names.of(files)
        titled = columns_named(self.header, set(IMAGE_HEADINGS) - {"id", "name"})

        def merit(column: int) -> int:
            found = (names.find(cell) for cell in {_image_in(row, column) for row in self.rows})
            return sum(match.quality for match in found if match and (match.quality > 1 or column in titled))

        columns = [column for column in range(len(self.header.cells)) if column not in self.columns]
        column = max(columns, key=merit, default=None)
        if column is None or not merit(column):
            if titled:
                raise InputError(
                    f"{self.path} names none of the images: it has {self.rows[0].cell(titled[0])!r}, "
                    f"and they are named like {files[0].name!r}; correct the names."
                )
            if len(files) > 1:
                raise InputError(
                    f"{self.path} does not say which image each point is in; add a column named image."
                )
            named = [c for c in columns if (cell := _image_in(self.rows[0], c)) != without_suffix(cell)]
            self._check_one_image(files[0], self.rows, named)
            return {files[0]: list(range(len(self.rows)))}
        by_file, strangers = defaultdict(list), []
        for index, row in enumerate(self.rows):
            match = names.find(_image_in(row, column))
            if not row.cell(column):
                raise InputError(f"{self.path}, line {row.line} names no image; fill in every row.")
            if match is None:
                strangers.append(row.cell(column))
                continue
            if len(match.files) > 1:
                meant = some([files[number].name for number in match.files])
                raise InputError(f"{self.path}, line {row.line} could mean {meant}; write the whole path.")
            if page := re.match(r"#(\d{1,15})", match.suffix):
                self._pages[index] = int(page[1])
            by_file[files[match.files[0]]].append(index)
        if strangers:
            examples = some(list(dict.fromkeys(strangers)))
            warn(f"{len(strangers):,} of the rows of {self.path} match no image: {examples}.")
        return by_file

    def _check_one_image(self, image: File, rows: list[Row], columns: list[int]) -> None:
        for column in columns:
            if len(found := list(dict.fromkeys(_image_in(row, column) for row in rows))) > 1:
                raise InputError(
                    f"{self.path} is of {len(found):,} images ({self.header.cell(column)} is {some(found)}), "
                    f"not just of {image.name}; name each row's file in a column named image, "
                    "or remove that column if they are one."
                )

    def _in_pixels(self, image: File, pages: Pages, centres: np.ndarray) -> np.ndarray:
        size = pages.pixel_size
        doubtful = self.unit is None and self.may_be_calibrated
        if size and doubtful and (centres / size[:2]).max() <= pages.sides.max():
            raise InputError(
                f"{image.name} has pixels of {size.x:g} {size.unit}, so {self.path} may be in {size.unit}; "
                f"pass {option('points_unit', size.unit)}, or {option('points_unit', 'px')}."
            )
        if self.unit is None or self.unit == "px":
            return centres
        if size is None:
            raise InputError(
                f"{self.path} is in a unit of length, {self.unit}, and {image.name} states no pixel size; "
                "convert the coordinates to pixels."
            )
        # Lengths start at the first pixel's corner, and pixels are counted from its centre.
        return np.asarray(centres * (METRES[self.unit] / METRES[size.unit]) / size[:2] - 0.5)

    def __call__(self, image: File, pages: Pages) -> Objects:
        boxes, indices = [], sorted(self._by_file[image], key=lambda index: self._pages[index])
        centres = []
        if pages.count == 1:
            rows = [self.rows[index] for index in indices]
            self._check_one_image(image, rows, columns_named(self.header, _IMAGE_COUNTERS))
        for index, (x, y) in zip(indices, self._in_pixels(image, pages, self.centres[indices]), strict=True):
            where = f"{self.path}, line {self.rows[index].line}"
            page = 0 if pages.count == 1 and self._pages[index] < 0 else int(self._pages[index])
            if not 0 <= page < pages.count:
                raise InputError(
                    f"{where}: {image.name} has {pages.count} pages; "
                    f"give one from 0 to {pages.count - 1} in a column named page."
                )
            height, width = field_of(pages, page).pixels.shape[1:3]
            if not (-0.5 <= x <= width and -0.5 <= y <= height):
                raise InputError(
                    f"{where}: x = {x:g}, y = {y:g} is outside {image.name} ({width} × {height}); "
                    "x counts pixels across, and y counts rows."
                )
            top, left = (
                math.ceil(min(y, height - 1) - self._box / 2),
                math.ceil(min(x, width - 1) - self._box / 2),
            )
            top, left = max(top, 1 - self._box), max(left, 1 - self._box)
            boxes.append((page, index + 1, top, left, self._box, self._box))
            centres.append((x, y))
        table = np.array(boxes)
        return Objects("pt", table[:, 0], table[:, 1], np.array(centres), table[:, 2:])
