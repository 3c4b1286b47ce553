"""A column of results painted back onto the fields."""

import os
import warnings
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image, ImageOps
from scipy.ndimage import maximum_filter, minimum_filter

from .._atomic import atomic_path, together
from .._checks import check_choice
from .._errors import InputError
from .._progress import progress
from ..analysis.exploring.pictures import field_picture
from ..images import ImageSet
from ..images.fields import FieldObjects, check_not_read, read_fields
from ..images.joining import TableLike, read_column
from ..io import TableWriter, output_paths
from ._colouring import COLOUR_MAP, Colouring, colouring_of

# In pixels of the picture.
_SMALLEST_SIDE, _LARGEST_SIDE, _OUTLINE = 700, 2400, 2
_OPACITY = 0.45
_LONGEST_LEGEND = 30


def write_overlays(
    folder: str | os.PathLike[str],
    table: TableLike,
    images: ImageSet,
    column: str,
    *,
    kind: str = "auto",
    verbose: bool = False,
) -> list[Path]:
    """Paint a column of a table onto each field, as a picture and as a label image for Fiji or napari.

    Parameters
    ----------
    folder : path-like
        It gets ``FIELD.png`` and ``FIELD_labels.tif`` for each field, and ``key.csv``, which says what value
        each number of the label images stands for. All are replaced together.
    table : path-like, or dict of str to array
        A CSV or Parquet file, or columns, with an ``id`` for each row.
    images : the result of ``open_images`` or ``read_images``
        Cut out by ``masks`` or ``points``. One field is read at a time.
    column : str
    kind : {"auto", "categories", "numbers"}, default="auto"
        By default, text and whole numbers that span less than 50 are categories, and the rest get a scale.
    verbose : bool, default=False

    Returns
    -------
    list of Path
        The pictures.

    Examples
    --------
    >>> nuclei = open_images("fields/", masks="masks/")  # doctest: +SKIP
    >>> write_overlays("overlays", analysis.measure(nuclei), nuclei, "area")  # doctest: +SKIP
    """
    check_choice("kind", kind, ("auto", "categories", "numbers"))
    if not isinstance(images, ImageSet) or not images.cutouts:
        raise InputError(
            "An overlay paints the objects of fields; give masks (--masks) or points (--points)."
        )
    colouring = colouring_of(read_column(table, column, images), column, kind)
    if len(bare := images.ids[colouring.numbers == 0]):
        warnings.warn(
            f"{len(bare):,} of the {len(images):,} objects have no {column} in the table, such as {bare[0]}. "
            "They are outlined in grey, and are 0 in the label images.",
            stacklevel=2,
        )
    names = images.obs["field"].unique().tolist()
    pictures = {name: Path(folder) / path for name, path in zip(names, output_paths(names), strict=True)}
    key = Path(folder) / "key.csv"
    check_not_read([key, *pictures.values(), *map(_labels_path, pictures.values())], images)
    with together(), progress("Painting fields", len(names), verbose) as advance:
        with TableWriter(key) as writer:
            writer.write(colouring.key())
        for field in read_fields(images, np.arange(len(images))):
            objects, numbers = _objects(field), np.append(0, colouring.numbers[field.rows])
            depth = np.uint16 if len(colouring.values) < 2**16 else np.uint32
            with atomic_path(_labels_path(pictures[field.name])) as temporary:
                tifffile.imwrite(temporary, numbers.astype(depth)[objects], compression="zlib", metadata=None)
            painted = _painted(field, images, objects, colouring.colours[numbers], numbers > 0)
            _save(pictures[field.name], painted, field.name, column, colouring)
            advance()
    return list(pictures.values())


def _labels_path(picture: Path) -> Path:
    return picture.with_name(f"{picture.stem}_labels.tif")


def _objects(field: FieldObjects) -> np.ndarray:
    """The field's labels. A point has no outline, and gets a disc half as wide as its box."""
    from skimage.draw import disk

    if field.labels is not None:
        return field.labels
    labels = np.zeros(field.shape, np.int32)
    for number, (top, left, side, _) in enumerate(field.boxes.tolist(), 1):
        centre = top + (side - 1) / 2, left + (side - 1) / 2
        labels[disk(centre, max(side / 4, 1), shape=field.shape)] = number
    return labels


def _painted(
    field: FieldObjects, images: ImageSet, objects: np.ndarray, colours: np.ndarray, filled: np.ndarray
) -> np.ndarray:
    """The field in grey, with each object tinted if it is ``filled``, and outlined."""
    side = int(np.clip(max(field.shape), _SMALLEST_SIDE, _LARGEST_SIDE))
    channels = field_picture(field, images.reader.settings, side)
    grey = ImageOps.autocontrast(Image.fromarray(channels.mean(axis=2).astype(np.uint8)))
    objects = np.asarray(Image.fromarray(field.upright(objects)).resize(grey.size, Image.Resampling.NEAREST))
    reach = 2 * _OUTLINE + 1
    outline = (objects > 0) & (maximum_filter(objects, reach) != minimum_filter(objects, reach))
    opacity = Image.fromarray(
        np.where(outline, 255, (round(255 * _OPACITY) * filled)[objects]).astype(np.uint8)
    )
    return np.asarray(Image.composite(Image.fromarray(colours[objects]), grey.convert("RGB"), opacity))


def _save(path: Path, painted: np.ndarray, title: str, column: str, colouring: Colouring) -> None:
    """The picture, pixel for pixel, with its name above it and the legend at its right."""
    from matplotlib import rc_context
    from matplotlib.cm import ScalarMappable
    from matplotlib.colors import Normalize
    from matplotlib.figure import Figure
    from matplotlib.patches import Patch

    height, width, _ = painted.shape
    dpi = max(height, width) / 7
    with rc_context({"text.parse_math": False}), atomic_path(path) as temporary:
        figure = Figure((width / dpi, height / dpi), dpi=dpi)
        ax = figure.add_axes((0, 0, 1, 1), title=title, xticks=[], yticks=[])
        ax.imshow(painted, interpolation="none")
        if colouring.ends is None:
            names = [*map(str, colouring.values[:_LONGEST_LEGEND].tolist())]
            handles = [Patch(color=tuple(colour / 255)) for colour in colouring.colours[1 : 1 + len(names)]]
            if more := len(colouring.values) - len(names):
                names, handles = [*names, f"and {more:,} more in key.csv"], [*handles, Patch(visible=False)]
            if colouring.counts[0]:
                names, handles = [*names, "no value"], [*handles, Patch(fill=False, edgecolor="grey")]
            # Matplotlib would leave out a name that starts with an underscore.
            names = [f" {name}" for name in names]
            ax.legend(handles, names, title=column, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
        else:
            low, high = colouring.ends
            beyond = int(colouring.values[0] < low) + 2 * int(colouring.values[-1] > high)
            figure.colorbar(
                ScalarMappable(Normalize(low, high), COLOUR_MAP),
                ax.inset_axes((1 + 0.15 * dpi / width, 0.15, 0.2 * dpi / width, 0.7)),
                label=column,
                extend=("neither", "min", "max", "both")[beyond],
            )
        figure.savefig(temporary, bbox_inches="tight", pil_kwargs={"compress_level": 3})
