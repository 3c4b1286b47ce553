"""Plain measurements of each object, at the resolution and in the units of its file."""

from collections.abc import Iterable, Iterator
from functools import cached_property

import numpy as np
import pandas as pd

from ..._checks import check_choice
from ..._errors import InputError
from ..._messages import option
from ..._parallel import ordered_map
from ..._spreading import spread_rows
from ...estimators import ImagesLike
from ...images import ImageSet, Rows, as_image_set
from ...images.catalog import runs
from ...images.fields import FieldObjects, calibration_of, channel_values, read_fields
from ...images.imageset import row_numbers
from ...objects.cutouts import colours
from ...objects.lighting import Lighting
from ...objects.outlining import outline
from .compartments import Part, compartments
from .masked import are_nuclei, lighting_of_fields, regions_of, windows_of
from .regions import Regions, axes_of, concatenated, labelled_regions, moments, stacked_regions
from .segmentation import Block, blocks, blocks_of, framing_of, stored_blocks

_PIXELS_AT_ONCE = 2**24
_MOST_PIXELS = 64_000_000  # of an image that is measured whole, which takes tens of bytes a pixel
_SHAPE = ("area", "major_axis", "minor_axis", "eccentricity", "solidity", "cell_area")
#: The kinds of column that describe a channel, in words. The rest of a compartment's say nearly the same.
_OF_CHANNELS = {
    "total": "total of channel {}",
    "mean": "mean of channel {}",
    "nucleus_mean": "mean of channel {} in the nucleus",
    "nucleus_std": "spread of channel {} in the nucleus",
    "cytoplasm_mean": "mean of channel {} in the cytoplasm",
    "ratio": "nucleus-to-cytoplasm ratio of channel {}",
}


def measure(
    images: ImagesLike, rows: Rows = slice(None), *, framing: str = "auto", verbose: bool = False
) -> pd.DataFrame:
    """The size, shape and intensities of the objects at ``rows``. No model is needed.

    An object is its mask's, if it was cut out by one. Otherwise it is found as the one thing that stands out
    near the middle of its image. Files are read a field at a time, at their own resolution and depth.

    Parameters
    ----------
    images : images
    rows : slice or array of int, default=all
    framing : {"auto", "object", "frame"}, default="auto"
        Whether each image shows an object on a background, or is a full frame, as tissue is. A full frame has
        an area and intensities, and no shape. Cut-outs by a mask are always objects. With "auto", objects
        that do not stand clear of their surround get NaN for their area and shape, and the intensities of
        their whole images.
    verbose : bool, default=False

    Returns
    -------
    DataFrame
        ``id``; ``label`` if there are labels; ``area``, ``major_axis``, ``minor_axis``, ``eccentricity`` and
        ``solidity``; ``total_CHANNEL`` and ``mean_CHANNEL``; ``unit``, that of the axes and, squared, of the
        area; and for cut-outs ``field``, ``object``, ``x`` and ``y`` in pixels, and ``touches_edge``.
        For nuclei there follow, against the background, ``nucleus_mean_CHANNEL`` and the same for ``median``,
        ``std`` and ``total`` and for the ``cytoplasm``, and ``ratio_CHANNEL``. Then come
        ``background_CHANNEL`` with any mask, and ``cell_area`` with cell masks.

    Examples
    --------
    >>> nuclei = open_images("fields/", masks="masks/")  # doctest: +SKIP
    >>> measure(nuclei)["area"].mean()  # doctest: +SKIP
    """
    return Measurer(images, framing).table(rows, verbose)


def measured_names(columns: Iterable[str]) -> list[str]:
    """The columns of `measure` that describe an object, as against naming or placing it."""
    return [name for name in columns if name in _SHAPE or kind_and_channel(name)[0] in _OF_CHANNELS]


def kind_and_channel(name: str) -> tuple[str, str]:
    """``total_DNA`` is a "total" of "DNA". The channel of any other column is ""."""
    for kind in _OF_CHANNELS:
        if name.startswith(f"{kind}_"):
            return kind, name.removeprefix(f"{kind}_")
    return name, ""


def in_words(name: str) -> str:
    """``total_DNA`` is the "total of channel DNA"."""
    kind, channel = kind_and_channel(name)
    return _OF_CHANNELS[kind].format(channel) if channel else name.replace("_", " ")


def unit_of(name: str, columns: pd.DataFrame) -> str:
    """The unit of the column ``name``, or "" for a ratio or an intensity."""
    unit = str(np.asarray(columns["unit"])[0])
    return {"area": f"{unit}²", "cell_area": f"{unit}²", "major_axis": unit, "minor_axis": unit}.get(name, "")


def major_axes(images: ImageSet) -> np.ndarray:
    """The ``major_axis`` of a chunk of ``images``, in the file's pixels.

    Without a mask it is found in the images as a model gets them, so that no file is read again.
    """
    if images.cutouts == "masks":
        axes = np.empty(len(images))
        for field in read_fields(images, np.arange(len(images))):
            axes[field.rows] = axes_of(regions_of(field).covariance)[:, 1]
        return axes
    squares = images.images
    levels = images.backgrounds(squares)[:, 0, 0]
    masks = (outline(squares[part], levels[part])[0] for part in blocks(squares))
    covariance = np.concatenate([moments(part)[2] for part in masks])
    return axes_of(covariance)[:, 1] * images.scales


def _check_size(images: ImageSet) -> None:
    """Refuse an image that is too large to be measured as one object."""
    if images.cutouts or images.reader.settings.crop:
        return
    catalog = images.reader.catalog
    for entry in catalog.entries:
        if int(entry.page_sides.max()) ** 2 <= _MOST_PIXELS:
            continue
        for series in catalog.open(entry.file, entry.hints).fields:
            if series.height * series.width > _MOST_PIXELS:
                raise InputError(
                    f"{entry.file.name} is {series.width:,} × {series.height:,} px, too large to measure as "
                    f"one object; cut it up with {option('tiles')}, {option('find')} or {option('masks')}."
                )


class Measurer:
    """Decides once what holds for a whole set, so that its rows can be measured a part at a time."""

    def __init__(self, images: ImagesLike, framing: str = "auto") -> None:
        check_choice("framing", framing, ("auto", "object", "frame"))
        self._images = images = as_image_set(images)
        self.masked = images.cutouts == "masks"
        if images.has_files:
            _check_size(images)
            self.unit, self._spacing = calibration_of(images)
            areas = self._spacing.prod(axis=1)
            # A total is a sum over pixels, so those of another size than most count by their area.
            self._weights = areas / pd.Series(areas).mode()[0]
        else:
            self.unit = "px"
            self._spacing = np.repeat(images.scales[:, None], 2, axis=1)
            self._weights = np.ones(len(images))
        #: "object", "frame", or "crowded" for objects that cannot be outlined.
        self.framing = framing_of(images) if framing == "auto" or self.masked else framing
        unnamed = tuple(map(str, range((*images.shape, 1)[3])))
        self._channels = unnamed if images.settings is None else images.settings.channel_labels

    def parts(self, rows: Rows = slice(None), verbose: bool = False) -> Iterator[pd.DataFrame]:
        """The columns of `measure`, a chunk of ``rows`` at a time."""
        return spread_rows("Measuring", self.part, self.chunks(rows), verbose, overlap=self.masked)

    def table(self, rows: Rows = slice(None), verbose: bool = False) -> pd.DataFrame:
        return pd.concat(self.parts(rows, verbose), ignore_index=True)

    @cached_property
    def of_nuclei(self) -> bool:
        return self.masked and are_nuclei(self._images)

    @cached_property
    def _lighting(self) -> Lighting:
        return lighting_of_fields(self._images)

    def chunks(self, rows: Rows = slice(None)) -> Iterable[np.ndarray]:
        """Chunks of ``rows`` that end where a masked field does, so that its background is found once."""
        images = self._images
        numbers = row_numbers(rows, images)
        if not (self.masked and len(numbers)):
            return images.walk(rows)
        fields = images.reader.catalog.obs(images.catalog_rows(numbers))["field"].factorize()[0]
        firsts = np.flatnonzero(np.diff(fields, prepend=-1))
        return runs(numbers, np.repeat(firsts // images.chunk_size, np.diff(firsts, append=len(numbers))))

    def part(self, rows: np.ndarray) -> pd.DataFrame:
        """The table of one of the `chunks`."""
        if self._images.cutouts:
            return self.joined(rows, map(self.of_field, read_fields(self._images, rows)))
        return self.joined(rows, map(self._of_whole_images, self._affordable(np.unique(rows))))

    def joined(self, rows: np.ndarray, tables: Iterable[pd.DataFrame]) -> pd.DataFrame:
        """The same from the tables of its fields."""
        measured = pd.concat(tables).loc[rows].reset_index(drop=True)
        return pd.DataFrame(self._images.names(rows)).filter(["id", "label"]).join(measured)

    def _affordable(self, rows: np.ndarray) -> list[np.ndarray]:
        """``rows``, in parts whose pixels fit in memory at their own resolution."""
        pixels = np.cumsum((self._images.side * self._images.scales_at(rows)) ** 2)
        return runs(rows, pixels // _PIXELS_AT_ONCE)

    def _of_whole_images(self, rows: np.ndarray) -> pd.DataFrame:
        parts = list(blocks_of(self._images, rows))
        regions = concatenated(regions for regions, _ in ordered_map(self._outline, parts))
        return self._table(np.concatenate([block.rows for block in parts]), regions)

    def _outline(self, block: Block) -> tuple[Regions, np.ndarray]:
        """The region of each image, and its mask."""
        masks = (
            outline(*block.prepared())[0]
            if self.framing == "object"
            else np.ones(block.values.shape[:3], bool)
        )
        return stacked_regions(masks, block.values), masks

    def of_field(self, field: FieldObjects) -> pd.DataFrame:
        return self._of_boxes(field) if field.mask is None else pd.concat(self._of_mask(field))

    def _of_mask(self, field: FieldObjects) -> Iterator[pd.DataFrame]:
        """A table for each window of the field."""
        assert field.mask is not None
        transmitted = field.transmitted
        if transmitted is None:
            transmitted = self._lighting.is_transmitted(colours(field.image)[0], field.mask)
        for own, window, core in windows_of(field):
            rows = field.rows[own]
            numbers = field.numbers[own]
            boxes = field.boxes[own]
            origin = np.array([axis.start for axis in window])
            image = field.image._replace(pixels=field.image.pixels[:, *window])
            values = channel_values(image, len(self._channels), self._images.reader.settings)[0]
            regions = labelled_regions(field.mask[window], values, numbers, boxes - [*origin, 0, 0])
            at_edge = np.any((boxes[:, :2] == 0) | (boxes[:, :2] + boxes[:, 2:] == field.shape), axis=1)
            table = _placed(
                self._table(rows, regions), field.name, numbers, regions.centroid + origin, at_edge
            )

            cells = None if field.cells is None else field.cells[window]
            part = Part(values, field.mask[window], cells, field.scanned(*window), core, transmitted)
            more = compartments(part, numbers, regions.centroid, self._channels)
            totals = more.columns.str.startswith(("nucleus_total_", "cytoplasm_total_"))
            more.loc[:, totals] *= self._weights[rows[0]]
            if "cell_area" in more:
                more["cell_area"] *= self._spacing[rows].prod(axis=1)
            if not self.of_nuclei:
                more = more.filter(regex="^background_")
            rounded = _rounded(more.to_numpy().ravel()).reshape(more.shape)
            yield table.join(pd.DataFrame(rounded, table.index, more.columns))

    def _of_boxes(self, field: FieldObjects) -> pd.DataFrame:
        assert field.cutouts is not None
        found = [self._outline(block) for block in stored_blocks(self._images, field.rows, field.cutouts)]
        regions = concatenated(regions for regions, _ in found)
        masks = np.concatenate([masks for _, masks in found])
        step = field.downsample
        corners = field.boxes[:, :2]
        starts = corners[:, :, None] + step * np.arange(masks.shape[1])  # of each box's rows and columns
        outermost = (starts <= 0) | (starts + step >= np.array(field.shape)[:, None])
        reached = np.stack([masks.any(axis=2), masks.any(axis=1)], axis=1)
        centres = corners + step * (regions.centroid + 0.5) - 0.5
        at_edge = np.any(outermost & reached, axis=(1, 2))
        return _placed(self._table(field.rows, regions, step), field.name, field.numbers, centres, at_edge)

    def _table(self, rows: np.ndarray, regions: Regions, downsample: float = 1) -> pd.DataFrame:
        spacing = downsample * self._spacing[rows]
        columns = {"area": regions.area}
        if self.unit != "px" or not self._images.has_files or self._images.cutouts == "tiles":
            columns["area"] = _rounded(regions.area * spacing.prod(axis=1), 12)
        if self.framing != "frame":
            minor, major = axes_of(regions.covariance * spacing[:, :, None] * spacing[:, None]).T
            flattening = np.divide(minor, major, out=np.ones_like(major), where=major > 0)
            columns["major_axis"] = _rounded(major)
            columns["minor_axis"] = _rounded(minor)
            columns["eccentricity"] = np.where(regions.area > 0, np.sqrt(1 - flattening**2), np.nan).round(6)
            columns["solidity"] = regions.solidity.round(6)
        if self.framing == "crowded":
            columns = dict.fromkeys(columns, np.full(len(rows), np.nan))
        totals = regions.total * downsample**2 * self._weights[rows, None]
        for kind, values, digits in (("total", totals, 12), ("mean", regions.mean, 7)):
            for channel, column in zip(self._channels, values.T, strict=True):
                columns[f"{kind}_{channel}"] = _rounded(column, digits)
        return pd.DataFrame({**columns, "unit": self.unit}, rows)


def _placed(
    table: pd.DataFrame, field: str, numbers: np.ndarray, centres: np.ndarray, at_edge: np.ndarray
) -> pd.DataFrame:
    y, x = centres.round(2).T
    return table.assign(field=field, object=numbers, x=x, y=y, touches_edge=at_edge)


def _rounded(values: np.ndarray, digits: int = 7) -> np.ndarray:
    return np.array([float(f"{value:.{digits}g}") for value in values.tolist()])
