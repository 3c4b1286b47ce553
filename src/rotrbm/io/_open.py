"""`open_images` and `read_images`."""

import os
from dataclasses import replace
from typing import Any, TypedDict, Unpack

import numpy as np

from .._errors import InputError
from ._axes import parse_axes
from ._catalog import Catalog, scan
from ._decisions import check, choose_size, choose_span, choose_trim, decide, take_sample
from ._masks import Masks, widened, without_masks
from ._messages import Skipped, option, warn
from ._pages import Hints
from ._points import Points
from ._settings import Settings, settings_of
from ._stack import Images, ImageStack
from .files import find_files
from .labels import find_labels
from .prepare import window

Location = str | os.PathLike[str]


class _Options(TypedDict, total=False):
    crop: int | None
    like: Any
    labels: Location | bool | None
    label_column: str | None
    masks: Location | None
    points: Location | None
    box: int | None
    grey: bool | None
    intensity: tuple[float, float] | None
    axes: str | None
    key: str | None
    skip_bad: bool
    verbose: bool


def read_images(source: Location, size: int | None = None, **options: Unpack[_Options]) -> Images:
    """Read a folder, a zip archive, an image or a stack file into one float32 array in [0, 1].

    Each image is cropped, padded to a square with its background, and resized.

    Parameters
    ----------
    source : path
    size : int, optional
        Side of the arrays. By default, it is chosen from the images.
    **options
        Those of `open_images`: ``crop``, ``like``, ``labels``, ``label_column``, ``masks``, ``points``,
        ``box``, ``grey``, ``intensity``, ``axes``, ``key``, ``skip_bad`` and ``verbose``.

    Returns
    -------
    Images
        With ``images``, ``ids``, ``labels``, ``scales``, ``skipped`` and ``settings``.

    Examples
    --------
    >>> train = read_images("cells/", size=64)  # doctest: +SKIP
    >>> new = read_images("more cells.zip", like=train.settings)  # doctest: +SKIP
    """
    return open_images(source, size, **options).load(options.get("verbose", False))


def open_images(
    source: Location,
    size: int | None = None,
    *,
    crop: int | None = None,
    like: Any = None,
    labels: Location | bool | None = None,
    label_column: str | None = None,
    masks: Location | None = None,
    points: Location | None = None,
    box: int | None = None,
    grey: bool | None = None,
    intensity: tuple[float, float] | None = None,
    axes: str | None = None,
    key: str | None = None,
    skip_bad: bool = False,
    verbose: bool = False,
) -> ImageStack:
    """Open images without loading them, for sets that are larger than memory.

    Parameters
    ----------
    source : path
        A folder (searched to any depth), a zip archive, an image or a stack file.
    size : int, optional
        Side of the arrays. By default the images' common side, at most 256; for mixed sizes, about
        their 75th percentile, from 32 to 128.
    crop : int, optional
        Keep only the central ``crop`` pixels, before anything else.
    like : Settings or fitted model, optional
        Read as the training images were read. ``axes``, ``key``, ``intensity`` and ``grey`` may still
        be given, to describe the new files.
    labels : {"folders", "parent", "prefix", "none"}, regular expression or path, optional
        The top subfolder (the default), the image's own folder, the file name before its last ``-``
        or ``_``, no labels, the first group of a pattern, or a CSV, .npy or IDX file.
    label_column : str, optional
        The column of the CSV that holds the labels.
    masks : path, optional
        A label mask, or a folder of them named after the images. Each object becomes an image.
    points : path, optional
        A CSV with columns ``x``, ``y`` and, for several images, ``image``. Each row becomes an image.
    box : int, optional
        Side of the cut-outs, in the file's pixels. ``points`` needs it.
    grey : bool, optional
        True merges all channels; False keeps three even if they look equal.
    intensity : (float, float), optional
        The stored values that become 0 and 1.
    axes : str, optional
        The axes of files that do not name them, such as ``"NYX"`` (pages) or ``"CYX"`` (channels).
    key : str, optional
        The array to read from .npz, HDF5 and FITS files that hold several.
    skip_bad : bool
        Leave out unreadable files and list them in ``skipped``. Every file is decoded once, to find them.
    verbose : bool
        Show progress on stderr.

    Returns
    -------
    ImageStack

    Raises
    ------
    InputError
        For a file that is broken, ambiguous or over a limit, and for options that do not fit the files.
    """
    if not isinstance(source, str | os.PathLike):
        raise InputError(
            f"The source must be a path, not {type(source).__name__}; models take arrays directly."
        )
    if masks is not None and points is not None:
        raise InputError(f"Objects are cut out in one way: give {option('masks')} or {option('points')}.")
    cutouts = "masks" if masks is not None else "points" if points is not None else None
    if box is not None and cutouts is None:
        raise InputError(f"{option('box', box)} needs {option('points')} or {option('masks')}.")
    settings = Settings(
        size=1 if size is None else size,  # chosen below, once the sides are known
        crop=crop,
        grey=bool(grey),
        intensity={} if intensity is None else {"all": intensity},
        axes=None if axes is None else parse_axes(axes),
        key=None if key is None else str(key),
        cutouts=cutouts,
        box=box,
    )
    if like is not None:
        settings = _inherit(settings_of(like), settings, size)
    if points is not None and settings.box is None:
        raise InputError(f"{points} gives only centres; say how many pixels to cut out with {option('box')}.")

    files = find_files(source)
    objects: Masks | Points | None = None
    if masks is not None:
        objects = Masks(masks, files, settings.box)
    else:
        files = without_masks(files, quietly=points is not None)
        if points is not None:
            objects = Points(points, files, settings.box or 0)
    lone_matrix = len(files) == 1 and objects is None and files[0].format != "picture"
    hints = Hints(settings.axes, settings.key, key_required=key is not None, may_be_flat=lone_matrix)
    parts, skipped = scan(objects.images if objects else files, hints, objects, skip_bad, verbose)
    if not parts:
        raise _nothing_left(source, skipped)
    if axes is not None and not any(part.used_axes for part in parts):
        raise InputError(f"{option('axes', axes)} fits the shape of no file in {source}; try without it.")
    if masks is not None and settings.box is None:
        if like is None:
            settings = replace(settings, span=choose_span(np.concatenate([part.sides for part in parts])))
        parts = [widened(part, settings.span or 0) for part in parts]
    catalog = Catalog(parts, hints)
    table = objects if isinstance(objects, Points) else None
    names = find_labels(labels, label_column, catalog, table)

    sample = take_sample(catalog, window(settings))
    if like is not None:
        check(sample, settings)
    else:
        if size is None:
            sides = np.minimum(catalog.sides, window(settings) or np.inf)
            settings = replace(settings, size=choose_size(sides, settings.span))
        settings = decide(sample, settings, grey)
        settings = replace(settings, trim=choose_trim(sample, settings, catalog.sides))
    stack = ImageStack(catalog, settings, names, skipped)
    stack._points = table
    return stack


def _inherit(stored: Settings, asked: Settings, size: int | None) -> Settings:
    """The stored settings, with what the user says of the new files."""
    given = {"size": size, "crop": asked.crop, "box": asked.box if stored.cutouts else None}
    for name, value in given.items():
        if value is not None and value != getattr(stored, name):
            raise InputError(
                f"{option(name, value)} differs from the training images' {name}, {getattr(stored, name)}; "
                "leave it out, or fit again."
            )
    if asked.grey and stored.channels > 1:
        raise InputError(
            f"The training images had {stored.channels} channels; leave out {option('grey', True)}."
        )
    if stored.cutouts and not asked.cutouts:
        warn(
            f"The training images were cut out by {stored.cutouts}, and these are read whole; "
            f"unless they are cut out already, pass {option(stored.cutouts)}."
        )
    return replace(
        stored,
        grey=stored.grey or asked.grey,
        intensity=asked.intensity or stored.intensity,
        axes=asked.axes or stored.axes,
        key=asked.key or stored.key,
        cutouts=asked.cutouts,
        trim=None if asked.cutouts else stored.trim,
        box=(asked.box or stored.box) if asked.cutouts else None,
    )


def _nothing_left(source: Location, skipped: list[Skipped]) -> InputError:
    if skipped:
        return InputError(f"No image of {source} could be read; {skipped[0].id}: {skipped[0].reason}")
    return InputError(f"The masks of {source} hold no objects; 0 is background, and objects are 1, 2, 3...")
