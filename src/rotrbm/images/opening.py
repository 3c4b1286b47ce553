"""`open_images` and `read_images`: find the files, scan them, decide the settings, and label the images."""

import sys
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from .._errors import InputError
from .._messages import Skipped, option
from .._spreading import depend_on
from ..formats import (
    ChannelFiles,
    File,
    Hints,
    Source,
    as_source,
    find_annotations,
    find_files,
    hint_at_channel_files,
    is_array,
    neighbours,
    new_spool,
    paths_of,
    warn_of_leaving,
)
from ..objects.finding import NucleusFinder, check_outlines
from ..objects.masks import Annotations, Limits, Masked, MaskFiles
from ..objects.pairing import Pairs, separate, without_masks
from ..objects.points import Points
from ..objects.tiles import Tiler
from ..tables import read_coordinates
from .catalog import Catalog, Finder, paths_opened, scan
from .colours.batches import with_colours_matched
from .decisions import check_settings, choose_span, decide_settings
from .fields import files_behind
from .imageset import ImageSet
from .labels import find_labels
from .matching import check_framing, choose_pixel_size, first_pixel_size, with_channels_in_order
from .reader import Reader
from .settings import Options, Settings, selection_of, settings_of
from .swapped import refuse_swapped_masks

# A nucleus that is found is shown with this many times its length at each side, which is about its cell.
_SURROUND = 0.4


def read_images(source: Any, size: int | None = None, **options: Any) -> ImageSet:
    """Read files or arrays into one float32 array in [0, 1].

    Each image is cropped, padded to a square with its background, and resized.

    Parameters
    ----------
    source : path, array, or list of paths or of arrays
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
    source: Any, size: int | None = None, *, like: Any = None, verbose: bool = False, **options: Any
) -> ImageSet:
    """Open images without loading them, for sets that are larger than memory.

    Parameters
    ----------
    source : path, array, or list of paths or of arrays
        A folder (searched to any depth), a zip archive, an image or a stack file. An array is read as a .npy
        file would be, and is not copied. Arrays are named ``image0``, ``image1``..., or by a dict's keys.
    size : int, optional
        Side of the arrays. By default the images' common side, at most 256; for mixed sizes, about
        their 75th percentile, from 32 to 128.
    like : Settings or fitted model, optional
        Read as the training images were read. ``axes``, ``key``, ``intensity``, ``grey`` and the
        options on channels may still be given, to describe the new files. A model, unlike its settings,
        also matches the colours of stained pictures that have drifted: see ``match_colours``. An `Assay`
        also leaves out the objects that its own plate left out, as by ``min_area``.
    verbose : bool
        Show progress on stderr, and say how many objects were left out.
    **options
        The keywords of `rotrbm.io.Options`, such as ``labels``, ``masks``, ``tiles`` and ``channels``.

    Returns
    -------
    ImageSet

    Raises
    ------
    InputError
        For a file that is broken, ambiguous or over a limit, and for options that do not fit the files.
    """
    options = _with_masks_listed(source, selection_of(like) | options)
    source = as_source(source, "image")
    stored = None if like is None else settings_of(like)
    asked = Options(size, **options).completed(stored)
    settings = asked.settings(stored)
    catalog, settings, skipped, left_out = _scan(source, asked, settings, stored is not None, verbose)
    if stored is None:
        settings = _with_scale(catalog, settings)
    if settings.has_objects:
        catalog = catalog.with_windows(settings)
    # The samples that the settings and the colours are judged on will be read again with all the rest.
    catalog.keeps_images = catalog.entries[0].hints.spool is not None
    if stored is None:
        settings = decide_settings(catalog, settings, asked)
    else:
        settings = check_framing(catalog, settings, stored, asked)
        settings = check_settings(catalog, settings, asked)

    images = ImageSet(Reader(catalog, settings, asked), skipped=skipped)
    images.left_out = left_out
    labels = catalog.annotated_labels() if asked.labels is None else None
    if labels is None:
        labels = find_labels(images, asked.labels, asked.label_column)
    if labels is not None:
        images.obs["label"] = labels
    images = with_colours_matched(images, like, verbose)
    catalog.keeps_images = False
    return images


def _with_masks_listed(source: Any, options: dict[str, Any]) -> dict[str, Any]:
    """The options with their masks as sources: a stack of them for a stack, and a list for a list."""
    options = dict(options)
    for name in ("masks", "cell_masks"):
        masks: Any = options.get(name)
        if masks is None or masks is False:
            continue
        if is_array(source) and isinstance(masks, list | tuple) and len(masks) == source.shape[0] > 1:
            if all(is_array(mask) and mask.shape == masks[0].shape for mask in masks):
                masks = np.stack(masks)
        elif isinstance(source, list | tuple) and is_array(masks) and masks.ndim == 3 and len(source) > 1:
            masks = list(masks)
        if is_array(source) and is_array(masks) and masks.ndim == 3 and masks.shape == source.shape:
            options["axes"] = options.get("axes") or "NYX"  # channels have no masks of their own
        options[name] = as_source(masks, "mask")
    return options


def _scan(
    source: Source, options: Options, settings: Settings, for_model: bool, verbose: bool
) -> tuple[Catalog, Settings, list[Skipped], dict[str, int]]:
    """The source's catalog, the settings so far, the skipped files, and the tally of objects left out."""
    files, masks, cells, skipped = _find_files(source, options, settings, for_model)
    hints = Hints(
        settings.axes,
        settings.key,
        key_required=options.key is not None,
        may_be_flat=len(files) == 1
        and not settings.cutouts
        and files[0].format != "picture"
        and files[0].number is None,
        channels=settings.chosen,
        project=settings.project,
        regions=settings.tiles is not None,
        pixel_size=options.pixel_size,
        spool=new_spool(),
    )
    limits = Limits(options.min_area, options.max_area, options.exclude_edge)
    finder: Finder | None = None
    if settings.tiles is not None:
        if isinstance(masks, MaskFiles):
            raise InputError(
                f"With {option('tiles')}, {options.masks} must hold QuPath's or Fiji's annotations."
            )
        side = settings.tiles
        if not for_model:  # tiles are cut before the other files have been seen
            settings = replace(settings, pixel_size=first_pixel_size(files, hints))
        finder = Tiler(side, settings.pixel_size, masks)
    elif settings.find is not None:
        nuclei = NucleusFinder(
            files, settings.find, settings.diameter, settings.pixel_size, hints, settings.channel_names
        )
        finder = Masked(nuclei, limits, cells, _SURROUND)
    elif masks is not None:
        finder = Masked(masks, limits, cells)
    elif options.points is not None:
        if settings.box is None:
            raise InputError(
                f"Points give only centres; say how many pixels to cut out with {option('box')}."
            )
        table = read_coordinates(options.points, options.points_unit, options.encoding, options.key_column)
        finder = Points(table, files, settings.box)

    if finder is not None or options.skip_bad:
        # A file may fail for the fault of one that it refers to, so it also matters which of them open.
        depend_on(files_behind(chain(paths_of(files), paths_opened(files, hints)), options))
    entries, unreadable = scan(files, hints, finder, options.skip_bad, verbose)
    skipped += unreadable
    found = {entry.file.name: entry.objects for entry in entries if entry.objects is not None}
    left_out = limits.left_out(found)
    if settings.find is not None:
        check_outlines(found.values())
    catalog = Catalog(with_channels_in_order(entries, settings, options))
    if not len(catalog):
        raise _nothing_left(source, settings, skipped, left_out)
    refuse_swapped_masks(catalog)
    warn_of_leaving(source, frozenset[str]().union(*(entry.linked for entry in entries)))
    if options.has("axes") and not any(entry.used_axes for entry in entries):
        raise InputError(
            f"{option('axes', options.axes)} fits the shape of no file in {source}; try without it."
        )
    if options.has("project") and not any(entry.projected for entry in entries):
        raise InputError(
            f"No file of {source} has a z axis to project; "
            f"if its pages are sections, pass {option('axes', 'ZYX')}."
        )
    if verbose and any(map(options.has, ("min_area", "max_area", "exclude_edge"))):
        print(_describe_left_out(left_out, len(catalog)), file=sys.stderr)
    return catalog, settings, skipped, left_out


def _with_scale(catalog: Catalog, settings: Settings) -> Settings:
    """Settle the pixel size, and how much of its field each cut-out shows."""
    commonest = choose_pixel_size(catalog)
    settings = replace(settings, pixel_size=settings.pixel_size or commonest)
    if settings.cutouts == "masks" and settings.box is None:
        sides = catalog.sides * catalog.zooms(slice(None), settings)
        settings = replace(settings, span=choose_span(sides))
    return settings


def _find_files(
    source: Source, options: Options, settings: Settings, for_model: bool
) -> tuple[list[File], MaskFiles | Annotations | None, MaskFiles | Annotations | None, list[Skipped]]:
    """The images with their channels joined, their masks and cell masks, and those that lack a channel."""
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

    places = {place: find_annotations(place) for place in (options.masks, options.cell_masks) if place}
    rasters = {}
    for place, annotations in places.items():
        if not annotations:
            files, rasters[place] = separate(place, files, marks)
    if not rasters:
        files = without_masks(files, marks, quietly=settings.cutouts is not None)
    incomplete: list[Skipped] = []
    if marks:
        files, incomplete = marks.join(files, options.skip_bad)
    elif settings.channel_files is None and not for_model:
        hint_at_channel_files(files)
    if not files:
        raise _nothing_left(source, settings, incomplete, {})

    def paired(place: Source | None) -> MaskFiles | Annotations | None:
        if not place:
            return None
        if place in rasters:
            return MaskFiles(Pairs(place, files, rasters[place]))
        stems, annotations = map(list, zip(*places[place], strict=True))
        return Annotations(Pairs(place, files, annotations, stems))

    return files, paired(options.masks), paired(options.cell_masks), incomplete


def _describe_left_out(left_out: dict[str, int], kept: int) -> str:
    total = sum(left_out.values())
    sentence = f"Left out {total:,} of {total + kept:,} objects"
    if left_out:
        sentence += ": " + ", ".join(f"{count:,} {reason}" for reason, count in left_out.items())
    return sentence + "."


def _nothing_left(
    source: Source, settings: Settings, skipped: list[Skipped], left_out: dict[str, int]
) -> InputError:
    if left_out:
        return InputError(
            f"{_describe_left_out(left_out, 0)} Nothing of {source} is left; loosen the limits."
        )
    if skipped:
        return InputError(f"No image of {source} could be read; {skipped[0].id}: {skipped[0].reason}")
    if settings.tiles:
        return InputError(f"Every tile of {source} is empty, or outside the annotations.")
    if settings.find is not None:
        return InputError(f"No nucleus was found in channel {settings.find} of {source}; is that the DNA's?")
    return InputError(f"The masks of {source} hold no objects; 0 is background, and objects are 1, 2, 3...")
