"""Plain measurements of each object, at the resolution and in the units of its file."""

import warnings
from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import pandas as pd

from ..._checks import check_choice
from ..._parallel import ordered_map
from ...estimators import ImagesLike
from ...images import ImageSet, Rows, as_columns, as_image_set
from ...images.fields import FieldObjects, calibration_of, channel_values, read_fields
from .regions import Regions, axes_of, concatenated, labelled_regions, moments, stacked_regions
from .segmentation import Block, blocks, blocks_of, fills_frames, segment, stored_blocks

Columns = dict[str, np.ndarray]

_SHAPE = ("area", "major_axis", "minor_axis", "eccentricity", "solidity")


def measure(
    images: ImagesLike, rows: Rows = slice(None), *, framing: str = "auto", verbose: bool = False
) -> dict[str, np.ndarray]:
    """The size, shape and intensities of the objects at ``rows``. No model is needed.

    An object is its mask's, if it was cut out by one. Otherwise it is found as the one thing that stands out
    near the middle of its image. Files are read a field at a time, at their own resolution and depth.

    Parameters
    ----------
    images : images
    rows : slice or array of int, default=all
    framing : {"auto", "object", "frame"}, default="auto"
        Whether each image shows an object on a background, or is a full frame, as tissue is. A full frame has
        an area and intensities, and no shape. Cut-outs by a mask are always objects.
    verbose : bool, default=False

    Returns
    -------
    dict of str to ndarray of shape (n,)
        ``id``; ``label`` if there are labels; ``area``, ``major_axis``, ``minor_axis``, ``eccentricity`` and
        ``solidity``; ``total_CHANNEL`` and ``mean_CHANNEL``; ``unit``, that of the axes and, squared, of the
        area; and for cut-outs ``field``, ``object``, ``x`` and ``y`` in pixels, and ``touches_edge``.

    Examples
    --------
    >>> nuclei = open_images("fields/", masks="masks/")  # doctest: +SKIP
    >>> measure(nuclei)["area"].mean()  # doctest: +SKIP
    """
    return joined(Measurer(images, framing).parts(rows, verbose))


def measured_names(columns: Iterable[str]) -> list[str]:
    """The columns of `measure` that describe an object, as against naming or placing it."""
    return [name for name in columns if name in _SHAPE or name.startswith(("total_", "mean_"))]


def in_words(name: str) -> str:
    """``total_DNA`` is the "total of channel DNA"."""
    kind, _, channel = name.partition("_")
    return f"{kind} of channel {channel}" if kind in ("total", "mean") else name.replace("_", " ")


def unit_of(name: str, columns: Mapping[str, np.ndarray] | pd.DataFrame) -> str:
    """The unit of the column ``name``, or "" for a ratio or an intensity."""
    unit = str(np.asarray(columns["unit"])[0])
    if name == "area" and unit != "px":
        return f"{unit}²"
    return unit if name in ("area", "major_axis", "minor_axis") else ""


def joined(parts: Iterable[Columns]) -> Columns:
    tables = list(parts)
    return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}


def major_axes(images: ImageSet) -> np.ndarray:
    """The ``major_axis`` of a chunk of ``images``, in the file's pixels.

    Without a mask it is found in the images as a model gets them, so that no file is read again.
    """
    if images.cutouts == "masks":
        return Measurer(images, in_pixels=True).table(np.arange(len(images)))["major_axis"].to_numpy()
    squares = images.images
    levels = images.backgrounds(squares)[:, 0, 0]
    masks = (segment(squares[part], levels[part])[0] for part in blocks(squares))
    covariance = np.concatenate([moments(part)[2] for part in masks])
    return axes_of(covariance)[:, 1] * images.scales


class Measurer:
    """Decides once what holds for a whole set, so that its rows can be measured a part at a time."""

    def __init__(self, images: ImagesLike, framing: str = "auto", in_pixels: bool = False) -> None:
        check_choice("framing", framing, ("auto", "object", "frame"))
        self._images = images = as_image_set(images)
        self.masked = images.cutouts == "masks"
        self.full_frame = (
            fills_frames(images) if framing == "auto" else framing == "frame" and not self.masked
        )
        self._calibration = calibration_of(images) if images.has_files and not in_pixels else None
        self.unit = "px" if self._calibration is None else self._calibration.unit
        if images.settings is None:
            self._channels = tuple(map(str, range((*images.shape, 1)[3])))
            return
        self._channels = images.settings.channel_labels
        if len(set(images.settings.intensity.values())) > 1 and not in_pixels:
            warnings.warn(
                f"The files mix {' and '.join(images.settings.intensity)}. Intensities are as each file "
                "stores them, so compare them only among files of one depth.",
                stacklevel=3,
            )

    def parts(self, rows: Rows = slice(None), verbose: bool = False) -> Iterator[Columns]:
        """The columns of `measure`, a chunk of ``rows`` at a time."""
        for part in self._images.walk(rows, "Measuring", verbose):
            yield self._images.names(part) | as_columns(self.table(part))

    def table(self, rows: np.ndarray) -> pd.DataFrame:
        if self._images.cutouts:
            return pd.concat(map(self._of_field, read_fields(self._images, rows))).loc[rows]
        parts = list(blocks_of(self._images, np.unique(rows)))
        regions = concatenated(regions for regions, _ in ordered_map(self._outline, parts))
        return self._table(np.concatenate([block.rows for block in parts]), regions).loc[rows]

    def _outline(self, block: Block) -> tuple[Regions, np.ndarray]:
        """The region of each image, and its mask."""
        masks = np.ones(block.values.shape[:3], bool) if self.full_frame else segment(*block.prepared())[0]
        return stacked_regions(masks, block.values), masks

    def _of_field(self, field: FieldObjects) -> pd.DataFrame:
        corners = field.boxes[:, :2]
        if field.cutouts is None:
            assert field.labels is not None
            regions = labelled_regions(field.labels, channel_values(field.image, len(self._channels))[0])
            y, x = regions.centroid.T
            at_edge = np.any((corners == 0) | (corners + field.boxes[:, 2:] == field.shape), axis=1)
        else:
            found = [self._outline(block) for block in stored_blocks(self._images, field.rows, field.cutouts)]
            regions = concatenated(regions for regions, _ in found)
            y, x = (regions.centroid + corners).T
            masks = np.concatenate([masks for _, masks in found])
            places = corners[:, :, None] + np.arange(masks.shape[1])  # of each box's rows and columns
            outermost = (places <= 0) | (places >= np.array(field.shape)[:, None] - 1)
            reached = np.stack([masks.any(axis=2), masks.any(axis=1)], axis=1)
            at_edge = np.any(outermost & reached, axis=(1, 2))
        table = self._table(field.rows, regions)
        return table.assign(
            field=field.name, object=field.numbers, x=x.round(2), y=y.round(2), touches_edge=at_edge
        )

    def _table(self, rows: np.ndarray, regions: Regions) -> pd.DataFrame:
        spacing = np.ones((len(rows), 2))
        if self._calibration is not None:
            spacing = self._calibration.spacing[rows]
        elif not self._images.has_files:
            spacing *= self._images.scales_at(rows)[:, None]
        columns = {"area": regions.area}
        if self.unit != "px" or not self._images.has_files:
            columns["area"] = _rounded(regions.area * spacing.prod(axis=1), 12)
        if not self.full_frame:
            minor, major = axes_of(regions.covariance * spacing[:, :, None] * spacing[:, None]).T
            flattening = np.divide(minor, major, out=np.ones_like(major), where=major > 0)
            columns["major_axis"] = _rounded(major)
            columns["minor_axis"] = _rounded(minor)
            columns["eccentricity"] = np.where(regions.area > 0, np.sqrt(1 - flattening**2), np.nan).round(6)
            columns["solidity"] = regions.solidity.round(6)
        for kind, values, digits in (("total", regions.total, 12), ("mean", regions.mean, 7)):
            for channel, column in zip(self._channels, values.T, strict=True):
                columns[f"{kind}_{channel}"] = _rounded(column, digits)
        return pd.DataFrame(columns | {"unit": self.unit}, rows)


def _rounded(values: np.ndarray, digits: int = 7) -> np.ndarray:
    return np.array([float(f"{value:.{digits}g}") for value in values.tolist()])
