"""A column of results painted back onto the fields."""

import os
import warnings
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, groupby
from pathlib import Path

import numpy as np
import pandas as pd
import tifffile
from PIL import Image, ImageOps
from scipy.ndimage import maximum_filter, minimum_filter

from .._atomic import atomic_path
from .._checks import check_choice
from .._errors import InputError
from .._messages import option
from .._progress import progress
from .._runs import OutputFolder
from ..analysis.exploring.pictures import field_picture
from ..formats import Annotation, outlines, write_geojson
from ..images import ImageSet
from ..images.fields import FieldObjects, files_read, read_fields
from ..images.joining import TableLike, join_to, read_for
from ..io import TableWriter, output_paths
from ..tables import find_column
from ._colouring import COLOUR_MAP, Colouring, colouring_of
from ._labels import labels_under, object_labels

# In pixels of the picture.
_SMALLEST_SIDE = 700
_LARGEST_SIDE = 2400
_OUTLINE = 2
_OPACITY = 0.45
_LONGEST_LEGEND = 30
_SOFTWARE = "rotrbm overlay"


def write_overlays(
    folder: str | os.PathLike[str],
    table: TableLike,
    images: ImageSet,
    column: str,
    *,
    kind: str = "auto",
    key_column: str | None = None,
    verbose: bool = False,
) -> list[Path]:
    """Paint a column of a table onto each field, as a picture, a label image, and outlines for QuPath.

    Parameters
    ----------
    folder : path-like
        It gets ``FIELD.png`` and ``FIELD_labels.tif`` for each field, ``FILE.geojson`` for each file, and
        ``key.csv``, which says what value each number of the label images stands for. All are replaced
        together, and what an earlier overlay wrote for other fields is removed. ``run.json`` lists them, and
        a file that is not on that list, or has changed since, is never replaced.
    table : path-like, DataFrame or dict of columns
        A CSV or Parquet file, or columns, with an ``id`` for each row.
    images : the result of ``open_images`` or ``read_images``
        Cut out by ``masks``, ``find``, ``points`` or ``tiles``. One field is read at a time.
    column : str
    kind : {"auto", "categories", "numbers"}, default="auto"
        By default, text and whole numbers that span less than 50 are categories, and the rest get a scale.
    key_column : str, optional
        The column that names the objects, if the table does not make that plain.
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
        ways = ", ".join(map(option, ("masks", "find", "points")))
        raise InputError(f"An overlay paints the parts of fields; give {ways} or {option('tiles')}.")
    colouring = _colouring(table, images, column, kind, key_column)
    folder = Path(folder)
    fields = images.reader.catalog.fields()
    names = images.obs["field"].unique().tolist()
    pictures = {name: folder / path for name, path in zip(names, output_paths(names), strict=True)}
    drawings = _geojson_paths(folder, fields)
    planes = _planes(fields, drawings)
    key = folder / "key.csv"
    planned = [key, *pictures.values(), *map(_labels_path, pictures.values()), *drawings.values()]
    tables = [Path(table).expanduser()] if isinstance(table, str | os.PathLike) else []
    output = OutputFolder(folder, "overlay", planned, chain(tables, files_read(images)))

    # QuPath lets the user edit annotations, and is quick with very many detections.
    as_regions = images.cutouts == "tiles" and colouring.ends is None
    colours = dict(zip(map(str, colouring.values.tolist()), colouring.colours[1:].tolist(), strict=True))
    with output.writing(), progress("Painting fields", len(names), verbose) as advance:
        with TableWriter(key) as writer:
            writer.write(colouring.key())
        for path in set(drawings.values()) - {drawings[name] for name in names}:
            write_geojson(path, [], colours)
        for path, group in groupby(read_fields(images, np.arange(len(images))), lambda f: drawings[f.name]):
            annotations: list[Annotation] = []
            for field in group:
                objects, step = object_labels(field, images.cutouts)
                _paint(pictures[field.name], field, images, objects, step, column, colouring)
                plane = planes[field.name]
                annotations += _annotations(field, objects, step, column, colouring, as_regions, plane)
                advance()
            write_geojson(path, annotations, colours, "annotation" if as_regions else "detection")
    return list(pictures.values())


def _cells(
    source: TableLike, images: ImageSet, column: str, key_column: str | None
) -> tuple[np.ndarray, np.ndarray]:
    """Each object's value as text, and whether the table calls it unfamiliar."""
    unfamiliar = np.zeros(len(images), bool)
    table = read_for(images, source, [column], key_column)
    try:
        joined = join_to(images, table)
    except InputError as error:
        if images.cutouts != "tiles":
            raise
        raise InputError(f"{error} If a model cut the table's tiles, give it before the images.") from error
    heading = find_column(joined.table, column)
    cells = joined.column(heading).to_numpy(str)
    joined.warn_of(joined.strangers)
    if heading == "predicted" and "unfamiliar" in joined.table:  # they are counted in no class either
        unfamiliar = joined.column("unfamiliar").str.lower().eq("true").to_numpy(bool)
    return cells, unfamiliar


def _colouring(
    table: TableLike, images: ImageSet, column: str, kind: str, key_column: str | None
) -> Colouring:
    cells, unfamiliar = _cells(table, images, column, key_column)
    bare = images.ids[(cells == "") & ~unfamiliar]
    if unfamiliar.all():
        raise InputError(
            "Every image of the table is unfamiliar, so none has a class; paint outlier instead."
        )
    colouring = colouring_of(np.where(unfamiliar, "", cells), column, kind)
    if len(bare):
        warnings.warn(
            f"{len(bare):,} of the {len(images):,} objects have no {column} in the table, such as {bare[0]}. "
            "They are outlined in grey, and are 0 in the label images.",
            stacklevel=3,
        )
    return replace(colouring, absence="unfamiliar") if unfamiliar.any() and not len(bare) else colouring


def _labels_path(picture: Path) -> Path:
    return picture.with_name(f"{picture.stem}_labels.tif")


def _geojson_paths(folder: Path, fields: pd.DataFrame) -> dict[str, Path]:
    """Where each field's outlines go. QuPath opens a stack as one image, and each position as another."""
    places = fields.filter(["file", "well", "site"]).astype(str)
    first = places.groupby(list(places), sort=False).cumcount() == 0
    position = first.groupby(places["file"]).cumsum()
    several = position.groupby(places["file"]).transform("max") > 1
    names = places["file"].where(~several, places["file"] + "#" + (position - 1).astype(str))
    paths = dict(zip(names.unique(), output_paths(names.unique()), strict=True))
    return {field: folder / paths[name].with_suffix(".geojson") for field, name in names.items()}


def _planes(fields: pd.DataFrame, drawings: dict[str, Path]) -> dict[str, tuple[int, int]]:
    """Each field's depth and time. The pages of a plain stack count as depth."""
    stated = fields.reindex(columns=["z", "time", "page"]).astype(float)
    first_page = stated["page"].groupby([drawings[name] for name in fields.index]).transform("min")
    plain = stated[["z", "time"]].isna().all(axis=1)
    stated.loc[plain, "z"] = (stated["page"] - first_page)[plain]
    stated = stated.fillna(0).astype(int)
    return dict(zip(fields.index, zip(stated["z"], stated["time"], strict=True), strict=True))


def _annotations(
    field: FieldObjects,
    objects: np.ndarray,
    step: int,
    column: str,
    colouring: Colouring,
    as_regions: bool,
    plane: tuple[int, int],
) -> Iterator[Annotation]:
    """An outline for each object, or with ``as_regions`` one for all the tiles of each value."""
    values = [None, *colouring.values.tolist()]
    numbers = colouring.numbers[field.rows]
    if as_regions:
        regions = np.append(0, numbers + 1)[objects]  # tiles with no value make a region too
        for number, outline in outlines(regions, step).items():
            yield Annotation(number, outline, "" if number == 1 else str(values[number - 1]), *plane)
        return
    for rank, outline in outlines(objects, step).items():
        number = int(field.numbers[rank - 1])
        value = values[numbers[rank - 1]]
        if value is None:
            yield Annotation(number, outline, "", *plane)
        elif colouring.ends is None:
            yield Annotation(number, outline, str(value), *plane)
        else:
            yield Annotation(number, outline, "", *plane, measurements={column: value})


def _paint(
    path: Path,
    field: FieldObjects,
    images: ImageSet,
    objects: np.ndarray,
    step: int,
    column: str,
    colouring: Colouring,
) -> None:
    """Write the label image, and the field in grey with each object that has a value tinted."""
    numbers = np.append(0, colouring.numbers[field.rows])
    depth = np.uint16 if len(colouring.values) < 2**16 else np.uint32
    with atomic_path(_labels_path(path)) as temporary:
        tifffile.imwrite(
            temporary, numbers.astype(depth)[objects], compression="zlib", metadata=None, software=_SOFTWARE
        )

    side = int(np.clip(max(field.shape), _SMALLEST_SIDE, _LARGEST_SIDE))
    channels = field_picture(field, images.reader.settings, side)
    grey = ImageOps.autocontrast(Image.fromarray(channels.mean(axis=2).astype(np.uint8)))
    shown = labels_under(field, objects, step, grey.size)
    outlined = shown
    if images.cutouts == "tiles":  # which fill regions, and would vanish under outlines of their own
        outlined = (shown > 0) & (numbers[shown] == 0)
    reach = 2 * _OUTLINE + 1
    outline = (outlined > 0) & (maximum_filter(outlined, reach) != minimum_filter(outlined, reach))
    tint = np.where(numbers > 0, round(255 * _OPACITY), 0).astype(np.uint8)
    opacity = Image.fromarray(np.where(outline, np.uint8(255), tint[shown]))
    painted = Image.composite(
        Image.fromarray(colouring.colours[numbers][shown]), grey.convert("RGB"), opacity
    )
    _save(path, np.asarray(painted), field.name, column, colouring)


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
            more = len(colouring.values) - len(names)
            if more:
                names.append(f"and {more:,} more in key.csv")
                handles.append(Patch(visible=False))
            if colouring.counts[0]:
                names.append(colouring.absence)
                handles.append(Patch(fill=False, edgecolor="grey"))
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
