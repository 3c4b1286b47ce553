"""Plain measurements of each object, at the resolution and in the units of its file."""

import warnings
from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from ..._checks import check_choice
from ..._parallel import ordered_map
from ...encoder.prepare.survey import Survey
from ...encoder.recipe import PatchRecipe
from ...estimators import ImagesLike
from ...images import ImageSet, Rows, as_image_set
from ...images.fields import Batch, FieldObjects, calibration_of, channel_values, read_fields
from ...images.prepare import backgrounds, flatten
from .regions import Regions, axes_of, labelled_regions, stacked_regions
from .segmentation import blocks, segment

Columns = dict[str, np.ndarray]

_SHAPE = ("area", "major_axis", "minor_axis", "eccentricity", "solidity")
_SURVEYED, _SMALLEST_WITH_SURROUND = 64, 6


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


def unit_of(name: str, columns: Mapping[str, np.ndarray]) -> str:
    """The unit of the column ``name``, or "" for a ratio or an intensity."""
    unit = str(np.asarray(columns["unit"])[0])
    return {"area": unit if unit == "px" else f"{unit}²", "major_axis": unit, "minor_axis": unit}.get(
        name, ""
    )


def joined(parts: Iterable[Columns]) -> Columns:
    tables = list(parts)
    return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}


class Measurer:
    """Decides once what holds for a whole set, so that its rows can be measured a part at a time."""

    def __init__(self, images: ImagesLike, framing: str = "auto") -> None:
        check_choice("framing", framing, ("auto", "object", "frame"))
        self._images = collection = as_image_set(images)
        self._stack, settings = collection if collection.has_files else None, collection.settings
        self.masked = self._stack is not None and self._stack.reader.settings.cutouts == "masks"
        self.full_frame = not self.masked and (
            fills_frames(collection) if framing == "auto" else framing == "frame"
        )
        self._calibration = None if self._stack is None else calibration_of(self._stack)
        self.unit = "px" if self._calibration is None else self._calibration.unit
        unnamed = map(str, range((*collection.shape, 1)[3]))
        self._channels = tuple(unnamed) if settings is None else settings.channel_labels
        if settings is not None and len(set(settings.intensity.values())) > 1:
            warnings.warn(
                f"The files mix {' and '.join(settings.intensity)}. Intensities are as each file stores "
                "them, so compare them only among files of one depth.",
                stacklevel=3,
            )

    def parts(self, rows: Rows = slice(None), verbose: bool = False) -> Iterator[Columns]:
        """The columns of `measure`, a chunk of ``rows`` at a time."""
        for part in self._images.walk(rows, "Measuring", verbose):
            distinct, places = np.unique(part % len(self._images), return_inverse=True)
            found = joined(self._measured(distinct))
            order = np.argsort(found.pop("row"))[places]
            yield self._images.names(part) | {name: values[order] for name, values in found.items()}

    def _measured(self, rows: np.ndarray) -> Iterator[Columns]:
        """The distinct ``rows`` in any order, with a column ``row``."""
        if (stack := self._stack) is None:
            yield from self._of_arrays(rows)
        elif stack.reader.settings.cutouts:
            yield from (self._of_field(field, stack) for field in read_fields(stack, rows))
        else:
            for at, batch in stack.originals(rows):
                yield self._columns(at, self._found(batch, stack)[0])

    def _of_arrays(self, rows: np.ndarray) -> Iterator[Columns]:
        for part in blocks(rows, self._images.side**2):
            values = np.asarray(self._images[part])
            values = values.reshape(*values.shape[:3], -1)
            unit = np.nan_to_num(values.astype(np.float32), posinf=0, neginf=0)
            masks = self._masks(unit, self._images.backgrounds(unit)[:, 0, 0])
            yield self._columns(part, stacked_regions(masks, values))

    def _masks(self, unit: np.ndarray, levels: np.ndarray) -> np.ndarray:
        return np.ones(unit.shape[:3], bool) if self.full_frame else segment(unit, levels)[0]

    def _found(self, batch: Batch, stack: ImageSet) -> tuple[Regions, np.ndarray]:
        """The region of each image of ``batch``, and its mask."""

        def find(part: np.ndarray) -> tuple[np.ndarray, ...]:
            block = batch._replace(pixels=batch.pixels[part[0] : part[-1] + 1])
            unit = flatten(block, stack.reader.settings)
            masks = self._masks(unit, backgrounds(unit, stack.reader.settings.background))
            return *stacked_regions(masks, channel_values(block, len(self._channels))), masks

        count, height, width, _ = batch.pixels.shape
        *found, masks = zip(*ordered_map(find, blocks(np.arange(count), height * width)), strict=True)
        return Regions(*map(np.concatenate, found)), np.concatenate(masks)

    def _of_field(self, field: FieldObjects, stack: ImageSet) -> Columns:
        if field.cutouts is None:
            assert field.labels is not None
            regions = labelled_regions(field.labels, channel_values(field.image, len(self._channels))[0])
            starts, ends = field.boxes[:, :2], field.boxes[:, :2] + field.boxes[:, 2:]
            (y, x), at_edge = regions.centroid.T, np.any((starts == 0) | (ends == field.shape), axis=1)
        else:
            regions, masks = self._found(field.cutouts, stack)
            places = field.boxes[:, :2, None] + np.arange(masks.shape[1])  # of each box's rows and columns
            outermost = (places <= 0) | (places >= np.array(field.shape)[:, None] - 1)
            reached = np.stack([masks.any(axis=2), masks.any(axis=1)], axis=1)
            (y, x), at_edge = (regions.centroid + field.boxes[:, :2]).T, np.any(outermost & reached, (1, 2))
        return self._columns(field.rows, regions) | {
            "field": np.full(len(field.rows), field.name),
            "object": field.numbers,
            "x": x.round(2),
            "y": y.round(2),
            "touches_edge": at_edge,
        }

    def _columns(self, rows: np.ndarray, regions: Regions) -> Columns:
        if self._calibration is None:
            spacing = np.repeat(self._images.scales_at(rows)[:, None], 2, axis=1)
        else:
            spacing = self._calibration.spacing[rows]
        counted = self._stack is not None and self.unit == "px"
        columns = {"area": regions.area if counted else _rounded(regions.area * spacing.prod(axis=1), 12)}
        if not self.full_frame:
            minor, major = axes_of(regions.covariance * spacing[:, :, None] * spacing[:, None]).T
            flattening = np.divide(minor, major, out=np.ones_like(major), where=major > 0)
            columns |= {
                "major_axis": _rounded(major),
                "minor_axis": _rounded(minor),
                "eccentricity": np.where(regions.area > 0, np.sqrt(1 - flattening**2), np.nan).round(6),
                "solidity": regions.solidity.round(6),
            }
        for kind, values, digits in (("total", regions.total, 12), ("mean", regions.mean, 7)):
            columns |= {
                f"{kind}_{c}": _rounded(v, digits) for c, v in zip(self._channels, values.T, strict=True)
            }
        return {"row": rows} | columns | {"unit": np.full(len(rows), self.unit)}


def _rounded(values: np.ndarray, digits: int = 7) -> np.ndarray:
    return np.array([float(f"{value:.{digits}g}") for value in values.tolist()])


def fills_frames(images: ImageSet) -> bool:
    """As the encoder would decide it."""
    if images.settings is not None and images.settings.cutouts == "masks":
        return False
    if images.side < _SMALLEST_WITH_SURROUND:
        return True
    rows = images.sample(min(_SURVEYED, images.chunk_size))
    sample = np.nan_to_num(images.squares(rows), posinf=0, neginf=0)
    if sample.min() == sample.max():
        return False
    survey = Survey(sample, images.scales_at(rows), PatchRecipe())
    scene, _ = survey.decide(framing="auto", polarity="auto", centre="auto", rescale="auto", cut_out=False)
    for doubt in survey.doubts:
        if "--masks" in doubt or "--framing" in doubt:  # the rest are about options that only a model has
            warnings.warn(doubt, stacklevel=4)
    return scene.full_frame
