"""`open_images` and `read_images`: find the files, scan them, decide the settings, and label the images."""

import os
import sys
from dataclasses import replace
from typing import Any

from .._errors import InputError
from .._messages import Skipped, option
from ..formats import (
    ChannelFiles,
    File,
    Hints,
    find_files,
    hint_at_channel_files,
    neighbours,
    warn_of_leaving,
)
from ..objects.masks import Limits, Masks
from ..objects.pairing import Pairs, separate, without_masks
from ..objects.points import Points
from ..tables import read_coordinates
from .catalog import Catalog, Finder, scan
from .decisions import check_settings, choose_span, decide_settings
from .imageset import ImageSet
from .labels import find_labels
from .reader import Reader
from .settings import Location, Options, Settings


def read_images(source: Location, size: int | None = None, **options: Any) -> ImageSet:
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
    ImageSet
        Held in memory.

    Examples
    --------
    >>> train = read_images("cells/", size=64)  # doctest: +SKIP
    >>> new = read_images("more cells.zip", like=train.settings)  # doctest: +SKIP
    """
    return open_images(source, size, **options).load(options.get("verbose", False))


def open_images(
    source: Location, size: int | None = None, *, like: Any = None, verbose: bool = False, **options: Any
) -> ImageSet:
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
        or ``_``, no labels, the first group of a pattern, or a table, .npy or IDX file.
    label_column : str, optional
        The column of the table that holds the labels.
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
    encoding : str, optional
        That of the tables of labels and points, such as ``"cp1251"``. By default their bytes tell.
    skip_bad : bool
        Leave out unreadable files and list them in ``skipped``. Every file is decoded once, to find them.
    verbose : bool
        Show progress on stderr, and say how many objects were left out.

    Returns
    -------
    ImageSet

    Raises
    ------
    InputError
        For a file that is broken, ambiguous or over a limit, and for options that do not fit the files.
    """
    return open_with(source, Options(size, **options), like, verbose)


def open_with(source: Location, options: Options, like: object, verbose: bool) -> ImageSet:
    if not isinstance(source, str | os.PathLike):
        raise InputError(
            f"The source must be a path, not {type(source).__name__}; models take arrays directly."
        )
    settings = options.settings(like)
    files, mask_files, skipped = _find_files(source, options, settings)

    limits = Limits(options.min_area, options.max_area, options.exclude_edge)
    finder: Finder | None = None
    if options.masks is not None:
        finder = Masks(Pairs(options.masks, files, mask_files), settings.box, limits)
    elif options.points is not None:
        if settings.box is None:
            raise InputError(
                f"{options.points} gives only centres; say how many pixels to cut out with {option('box')}."
            )
        finder = Points(
            read_coordinates(options.points, options.points_unit, options.encoding), files, settings.box
        )

    lone_matrix = len(files) == 1 and finder is None and files[0].format != "picture"
    hints = Hints(settings.axes, settings.key, options.key is not None, lone_matrix, channels=settings.chosen)
    entries, unreadable = scan(files, hints, finder, options.skip_bad, verbose)
    skipped += unreadable
    left_out = limits.left_out()
    catalog = Catalog(entries, hints)
    if not len(catalog):
        raise _nothing_left(source, skipped, left_out)
    warn_of_leaving(source, frozenset[str]().union(*(entry.linked for entry in entries)))
    if isinstance(finder, Masks):
        finder.warn_of_doubts()
    if options.axes is not None and not any(entry.used_axes for entry in entries):
        raise InputError(
            f"{option('axes', options.axes)} fits the shape of no file in {source}; try without it."
        )
    if verbose and any(map(options.has, ("min_area", "max_area", "exclude_edge"))):
        print(_describe_left_out(left_out, len(catalog)), file=sys.stderr)

    if options.masks is not None and settings.box is None:
        if like is None:
            settings = replace(settings, span=choose_span(catalog.sides))
        catalog = catalog.widened(settings.span or 0)
    settings = (decide_settings if like is None else check_settings)(catalog, settings, options)

    images = ImageSet(Reader(catalog, settings, options), skipped=skipped)
    images.left_out = left_out
    labels = find_labels(images, options.labels, options.label_column)
    if labels is not None:
        images.obs["label"] = labels
    return images


def _find_files(
    source: Location, options: Options, settings: Settings
) -> tuple[list[File], list[File], list[Skipped]]:
    """The images with their channels joined, the masks, and the images that lack a channel's file."""
    files = find_files(source)
    marks = None
    if settings.channel_files not in (None, ("none",)):
        marks = ChannelFiles(settings.channel_files or ())
        # A model remembers its words, but new files may hold all channels themselves.
        if options.channel_files is None and not marks.groups(files):
            marks = None
    # One channel's file stands for its whole image.
    if marks and files[0].location == files[0].source and (own := marks.split(files[0])):
        channels = marks.groups(neighbours(files[0]))[own[0]]
        files = [file for channel in channels for file in channel] or files

    mask_files: list[File] = []
    if options.masks is None:
        files = without_masks(files, marks, quietly=settings.cutouts is not None)
    else:
        files, mask_files = separate(options.masks, files, marks)
    incomplete: list[Skipped] = []
    if marks:
        files, incomplete = marks.join(files, options.skip_bad)
    elif settings.channel_files is None:
        hint_at_channel_files(files)
    if not files:
        raise _nothing_left(source, incomplete, {})
    return files, mask_files, incomplete


def _describe_left_out(left_out: dict[str, int], kept: int) -> str:
    total = sum(left_out.values())
    sentence = f"Left out {total:,} of {total + kept:,} objects"
    if left_out:
        sentence += ": " + ", ".join(f"{count:,} {reason}" for reason, count in left_out.items())
    return sentence + "."


def _nothing_left(source: Location, skipped: list[Skipped], left_out: dict[str, int]) -> InputError:
    if left_out:
        return InputError(
            f"{_describe_left_out(left_out, 0)} Nothing of {source} is left; loosen the limits."
        )
    if skipped:
        return InputError(f"No image of {source} could be read; {skipped[0].id}: {skipped[0].reason}")
    return InputError(f"The masks of {source} hold no objects; 0 is background, and objects are 1, 2, 3...")
