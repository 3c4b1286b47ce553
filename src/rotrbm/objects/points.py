"""Cut out a box around each row of a coordinate table."""

from contextlib import suppress

import numpy as np
import pandas as pd

from .._errors import InputError
from .._messages import option, some
from ..formats import METRES, File, Pages, without_suffix
from ..tables import (
    FILE_HEADINGS,
    Coordinates,
    NoMatchError,
    aliases_in,
    find_column,
    headed,
    join,
    table_name,
    to_numbers,
)
from .cutouts import Objects, field_of

_IMAGE_COUNTERS = ("imagenumber", "frame", "slice")  # of CellProfiler, TrackMate and Fiji


class Points:
    """A coordinate table, matched to files. Called on an open image, it gives that image's boxes."""

    def __init__(self, coordinates: Coordinates, files: list[File], box: int) -> None:
        self._coordinates = coordinates
        self._box = box
        self._name = table_name(coordinates.table)
        # Fiji follows the image's name with a colon and the region's.
        self._table = coordinates.table.replace(r"(\.[A-Za-z]\w{1,3}):.*", r"\1", regex=True)
        self._pages = np.full(len(self._table), -1)
        if paged := headed(self._table, ["page"]):
            self._pages = to_numbers(self._table, paged[:1])[:, 0].astype(int)
        self._rows = self._assign(files)

    def _assign(self, files: list[File]) -> dict[str, np.ndarray]:
        """The rows of each file."""
        table = self._table
        titled = headed(table, FILE_HEADINGS)
        # Most columns hold numbers, which name images only under a fitting heading.
        naming = [name for name in table if name in titled or table[name].str.contains(r"[^\d.,+-]").any()]
        if "key" in table.attrs:
            naming = titled = [find_column(table, table.attrs["key"])]
        obs = pd.DataFrame({"file": [file.name for file in files]}).set_index("file", drop=False)
        joined = None
        with suppress(NoMatchError):
            joined = join(table[naming], obs, aliases=aliases_in(files), whole=True)

        if joined is None or joined.by == "folder" or not joined.members["target"].is_unique:
            if titled:
                raise InputError(
                    f"{self._name} names none of the images: it has {table[titled[0]].iloc[0]!r}, "
                    f"and they are named like {files[0].name!r}; correct the names."
                )
            if len(files) > 1:
                raise InputError(
                    f"{self._name} does not say which image each point is in; add a column image, "
                    f"or name that column with {option('key_column')}."
                )
            named = [name for name, cell in table.iloc[0].items() if without_suffix(cell) != cell]
            self._check_one_image(files[0], table[named])
            return {files[0].name: np.arange(len(table))}

        if (blank := table[joined.key].eq("")).any():
            raise InputError(f"{self._name}, line {blank.idxmax()} names no image; fill in every row.")
        strangers = table.drop(joined.rows.index)
        if len(strangers) and not joined.matched.all():  # a misspelt name would leave its image empty
            raise InputError(
                f"{self._name} has points for {some(list(strangers[joined.key].unique()))}, which is not "
                f"among the images, and none for {some(list(obs.index[~joined.matched]))}; correct the "
                "names, or remove those rows."
            )
        joined.warn_of(strangers)
        pages = table[joined.key].str.extract(r"#(\d{1,15})(?:#\w+)?$")[0].astype(float)
        self._pages = np.where(pages.isna(), self._pages, pages).astype(int)
        pairs = joined.links.merge(joined.members, on="target").sort_values("line")
        rows = pd.Series(table.index.get_indexer(pairs["line"]))
        return {name: own.to_numpy() for name, own in rows.groupby(obs.index[pairs["image"]])}

    def _check_one_image(self, image: File, columns: pd.DataFrame) -> None:
        for name, values in columns.items():
            if len(found := values.unique()) > 1:
                raise InputError(
                    f"{self._name} is of {len(found):,} images ({name} is {some(list(found))}), "
                    f"not just of {image.name}; name each row's file in a column named image, "
                    "or remove that column if they are one."
                )

    def _in_pixels(self, image: File, pages: Pages, centres: np.ndarray) -> np.ndarray:
        size = pages.pixel_size
        unit = self._coordinates.unit
        doubtful = unit is None and self._coordinates.may_be_calibrated
        if size and doubtful and len(centres) and (centres / size[:2]).max() <= pages.sides.max():
            raise InputError(
                f"{image.name} has pixels of {size.x:g} {size.unit}, so {self._name} may be in {size.unit}; "
                f"pass {option('points_unit', size.unit)}, or {option('points_unit', 'px')}."
            )
        if unit is None or unit == "px" or not len(centres):
            return centres
        if size is None:
            raise InputError(
                f"{self._name} is in a unit of length, {unit}, and {image.name} states no pixel size; "
                "convert the coordinates to pixels."
            )
        # Lengths start at the first pixel's corner, and pixels are counted from its centre.
        return np.asarray(centres * (METRES[unit] / METRES[size.unit]) / size[:2] - 0.5)

    def __call__(self, image: File, pages: Pages) -> Objects:
        rows = self._rows.get(image.name, np.empty(0, int))
        rows = rows[np.argsort(self._pages[rows], kind="stable")]
        page_of = self._pages[rows]
        if pages.count == 1:
            self._check_one_image(image, self._table.iloc[rows][headed(self._table, _IMAGE_COUNTERS)])
            page_of = np.maximum(page_of, 0)
        centres = self._in_pixels(image, pages, self._coordinates.centres[rows])

        windows = np.full((len(rows), 4), self._box)
        for window, line, page, (x, y) in zip(
            windows, self._table.index[rows], page_of, centres, strict=True
        ):
            if not 0 <= page < pages.count:
                raise InputError(
                    f"{self._name}, line {line}: {image.name} has {pages.count} pages; "
                    f"give one from 0 to {pages.count - 1} in a column named page."
                )
            height, width = field_of(pages, int(page)).pixels.shape[1:3]
            if not (-0.5 <= x <= width and -0.5 <= y <= height):
                raise InputError(
                    f"{self._name}, line {line}: x = {x:g}, y = {y:g} is outside {image.name} "
                    f"({width} × {height}); x counts pixels across, and y counts rows."
                )
            corner = np.ceil(np.minimum((y, x), (height - 1, width - 1)) - self._box / 2)
            window[:2] = np.maximum(corner, 1 - self._box)
        return Objects("pt", page_of, rows + 1, centres, windows)
