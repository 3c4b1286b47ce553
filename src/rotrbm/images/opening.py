"""`open_images` and `read_images`."""

import os
import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypedDict, Unpack

import numpy as np

from .._errors import InputError
from .._messages import Skipped, option, warn
from ..formats import (
    ChannelFiles,
    Channels,
    File,
    Hints,
    find_files,
    hint_at_channel_files,
    listed,
    neighbours,
    parse_axes,
    shared_names,
    warn_of_leaving,
    words,
)
from ..objects.limits import ObjectFilter, describe_left_out
from ..objects.masks import Masks, widened
from ..objects.pairing import Pairs, separate, without_masks
from ..objects.points import Points
from .blank import warn_if_blank
from .catalog import Catalog, Part, scan, without_linked
from .decisions import check, choose_size, choose_span, choose_trim, decide, take_sample
from .imageset import Images, ImageStack
from .labels import find_labels
from .prepare import window
from .settings import Settings, settings_of

Location = str | os.PathLike[str]


class _Options(TypedDict, total=False):
    crop: int | None
    like: Any
    labels: Location | bool | None
    label_column: str | None
    masks: Location | None
    points: Location | None
    points_unit: str | None
    box: int | None
    min_area: float | None
    max_area: float | None
    exclude_edge: bool
    channels: Channels | None
    channel_names: str | Sequence[str] | None
    channel_files: str | Sequence[str] | None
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
        Those of `open_images`, such as ``like``, ``labels``, ``masks``, ``points`` and ``channels``.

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
    points_unit: str | None = None,
    box: int | None = None,
    min_area: float | None = None,
    max_area: float | None = None,
    exclude_edge: bool = False,
    channels: Channels | None = None,
    channel_names: str | Sequence[str] | None = None,
    channel_files: str | Sequence[str] | None = None,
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
        Read as the training images were read. ``axes``, ``key``, ``intensity``, ``grey`` and the
        options on channels may still be given, to describe the new files.
    labels : {"folders", "parent", "prefix", "none"}, regular expression or path, optional
        The top subfolder (the default), the image's own folder, the file name before its last ``-``
        or ``_``, no labels, the first group of a pattern, or a CSV, .npy or IDX file.
    label_column : str, optional
        The column of the CSV that holds the labels.
    masks : path, optional
        A label mask, or a folder of them named after the images. Each object becomes an image.
    points : path, optional
        A CSV with columns ``x``, ``y`` and, for several images, ``image``. Each row becomes an image.
    points_unit : str, optional
        The unit of those coordinates: ``"px"``, or a length such as ``"µm"`` for images that state their
        pixel size. By default the one that the table states, or else pixels.
    box : int, optional
        Side of the cut-outs, in the file's pixels. ``points`` needs it.
    min_area, max_area : float, optional
        Leave out smaller or larger objects of the masks. Areas are in the image's own unit, such as µm²,
        if it states a pixel size, and otherwise in pixels.
    exclude_edge : bool
        Leave out the objects of the masks that touch the edge of their field.
    channels : list of int or str, optional
        The channels to read, in this order: numbers from 0, or the files' own names.
    channel_names : list of str, optional
        What to call the channels that are read. By default the files' own names, or else their numbers.
    channel_files : list of str, optional
        Each channel is a file of its own, and these words in their names tell them apart: ``["w1", "w2"]``
        makes one image, ``a.tif``, of ``a_w1.tif`` and ``a_w2.tif``. ``"none"`` joins no files.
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
        Show progress on stderr, and say how many objects were left out.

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
    if points_unit is not None and points is None:
        raise InputError(f"{option('points_unit', points_unit)} needs {option('points')}.")
    limits = ObjectFilter(min_area, max_area, exclude_edge)
    if limits.options and masks is None:
        raise InputError(f"{option(*limits.options.popitem())} needs {option('masks')}.")
    settings = Settings(
        size=1 if size is None else size,  # chosen below, once the sides are known
        crop=crop,
        grey=bool(grey),
        intensity={} if intensity is None else {"all": intensity},
        axes=None if axes is None else parse_axes(axes),
        key=None if key is None else str(key),
        cutouts=cutouts,
        box=box,
        chosen=listed("channels", channels),
        channel_names=words("channel_names", channel_names),
        channel_files=words("channel_files", channel_files),
    )
    if like is not None:
        settings = _inherit(settings_of(like), settings, size)
    if points is not None and settings.box is None:
        raise InputError(f"{points} gives only centres; say how many pixels to cut out with {option('box')}.")

    files, mask_files, incomplete = _find(source, masks, settings, channel_files is not None, skip_bad)
    objects: Masks | Points | None = None
    if masks is not None:
        objects = Masks(Pairs(masks, files, mask_files), settings.box, limits)
    elif points is not None:
        objects = Points(points, points_unit, files, settings.box or 0)
        files = objects.images
    lone_matrix = len(files) == 1 and objects is None and files[0].format != "picture"
    hints = Hints(settings.axes, settings.key, key is not None, lone_matrix, channels=settings.chosen)
    parts, skipped = scan(without_linked(files, hints), hints, objects, skip_bad, verbose)
    skipped, left_out = incomplete + skipped, limits.left_out()
    if not parts:
        raise _nothing_left(source, skipped, left_out)
    warn_of_leaving(source, frozenset[str]().union(*(part.linked for part in parts)))
    if isinstance(objects, Masks):
        objects.warn_of_doubts()
    if axes is not None and not any(part.used_axes for part in parts):
        raise InputError(f"{option('axes', axes)} fits the shape of no file in {source}; try without it.")
    if masks is not None and settings.box is None:
        if like is None:
            settings = replace(settings, span=choose_span(np.concatenate([part.sides for part in parts])))
        parts = [widened(part, settings.span or 0) for part in parts]
    catalog = Catalog(parts, hints, left_out)
    if verbose and limits.options:
        print(describe_left_out(left_out, len(catalog)), file=sys.stderr)
    table = objects if isinstance(objects, Points) else None
    names = find_labels(labels, label_column, catalog, table)

    sample = take_sample(catalog, window(settings))
    if cutouts:
        warn_if_blank(catalog, cutouts)
    if like is not None:
        check(sample, settings)
    else:
        if size is None:
            sides = np.minimum(catalog.sides, window(settings) or np.inf)
            settings = replace(settings, size=choose_size(sides, settings.span))
        if grey is None and (settings.chosen or files[0].channels or len(settings.channel_names or ()) > 1):
            grey = False  # three channels that were asked for stay three, though they look equal
        settings = decide(sample, settings, grey)
        settings = replace(settings, trim=choose_trim(sample, settings, catalog.sides))
    settings = _named(settings, parts, compare=like is not None and channels is None)
    stack = ImageStack(catalog, settings, names, skipped)
    stack._points = table
    return stack


def _find(
    source: Location, masks: Location | None, settings: Settings, asked: bool, skip_bad: bool
) -> tuple[list[File], list[File], list[Skipped]]:
    """The images with their channels joined, the masks, and the images that lack a channel's file."""
    files, mask_files = find_files(source), list[File]()
    marks = (
        None if settings.channel_files in (None, ("none",)) else ChannelFiles(settings.channel_files or ())
    )
    if marks and not asked and not marks.groups(files):  # a model's words, and files that hold all channels
        marks = None
    if marks and files[0].location == files[0].source and (own := marks.split(files[0])):
        files = [file for found in marks.groups(neighbours(files[0]))[own[0]] for file in found] or files
    if masks is None:
        files = without_masks(files, marks, quietly=settings.cutouts is not None)
    else:
        files, mask_files = separate(masks, files, marks)
    if settings.channel_files is None:
        hint_at_channel_files(files)
    files, incomplete = marks.join(files, skip_bad) if marks else (files, [])
    if not files:
        raise _nothing_left(source, incomplete, {})
    return files, mask_files, incomplete


def _named(settings: Settings, parts: list[Part], compare: bool) -> Settings:
    """The settings with the files' names for the channels, unless they have names already."""
    namings = {part.channel_names: part.file.name for part in parts}
    own = shared_names(namings, settings.channel_names if compare else None)
    if settings.channel_names is None:
        return replace(settings, channel_names=own if len(own or ()) == settings.channels else None)
    if len(settings.channel_names) != settings.channels:
        raise InputError(
            f"{option('channel_names')} gives {len(settings.channel_names)} names, and the images have "
            f"{settings.channels} channel{'s' * (settings.channels > 1)}; give one name a channel."
        )
    return settings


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
    if asked.chosen and len(asked.chosen) != stored.channels and not (stored.grey or asked.grey):
        raise InputError(
            f"{option('channels')} chooses {len(asked.chosen)}, and the training images had "
            f"{stored.channels} ({', '.join(stored.channel_labels)}); choose as many, or fit again."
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
        chosen=asked.chosen or stored.chosen,
        channel_names=asked.channel_names or stored.channel_names,
        channel_files=asked.channel_files or stored.channel_files,
        cutouts=asked.cutouts,
        trim=None if asked.cutouts else stored.trim,
        box=(asked.box or stored.box) if asked.cutouts else None,
    )


def _nothing_left(source: Location, skipped: list[Skipped], left_out: dict[str, int]) -> InputError:
    if left_out:
        return InputError(f"{describe_left_out(left_out, 0)} Nothing of {source} is left; loosen the limits.")
    if skipped:
        return InputError(f"No image of {source} could be read; {skipped[0].id}: {skipped[0].reason}")
    return InputError(f"The masks of {source} hold no objects; 0 is background, and objects are 1, 2, 3...")
