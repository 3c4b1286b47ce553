"""Make files agree with one another and with a model: in the order of their channels, and in their scale."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from .._errors import InputError, MissingExtraError
from .._messages import option, some
from ..formats import File, Hints, open_file
from .catalog import Catalog, Entry
from .reader import Reader
from .settings import Options, Settings, misplaced, same_size

# An image may be this many times as long as the largest training image before it cannot be one of them.
_MOST_SHRINKING = 3
_MOST_SHRINKING_OF_CUTOUTS = 2  # which leave their objects little room
_MOST_MARGIN = 4  # times that limit: a longer image is refused without being decoded
_TRIED = 16


def with_channels_in_order(entries: list[Entry], settings: Settings, options: Options) -> list[Entry]:
    """Files that name their channels are read in the order of the model's names, or of the first file's."""
    expected = None
    owner = "the training images"
    if not options.has("channels") and not options.has("channel_names"):
        expected = settings.channel_names
    matched = []
    for entry in entries:
        names = entry.channel_names
        if expected is None and names is not None:
            expected = names
            owner = entry.file.name
        elif names and expected:
            has_more = expected == settings.channel_names and set(names) > set(expected)
            if has_more or misplaced(names, expected):
                entry = _by_name(entry, expected, owner)
        matched.append(entry)
    return matched


def _by_name(entry: Entry, expected: tuple[str, ...], owner: str) -> Entry:
    hints = replace(entry.hints, channels=expected)
    try:
        open_file(entry.file, hints)
    except InputError:
        raise InputError(
            f"The channels of {entry.file.name} are {some(entry.channel_names or (), 12)}, and those of "
            f"{owner} are {some(expected, 12)}; say which to read, in order, with {option('channels')}."
        ) from None
    return replace(entry, hints=hints, channel_names=expected)


def choose_pixel_size(catalog: Catalog) -> float | None:
    """The commonest pixel size of a set, to which its other images are resampled."""
    stated = ~np.isnan(catalog.microns)
    if not stated.any():
        return None
    sizes, counts = np.unique(catalog.microns[stated], return_counts=True)
    if not stated.all() and not same_size(sizes[-1] / sizes[0]):
        raise InputError(
            f"{catalog.id(int(stated.argmin()))} states no pixel size, and the others have {sizes[0]:g} to "
            f"{sizes[-1]:g} µm, so it cannot be brought to their scale; calibrate it, or read it apart."
        )
    return float(sizes[counts.argmax()])


def first_pixel_size(files: list[File], hints: Hints) -> float | None:
    """That of the first file that states one. The scan deals with a file that cannot be opened."""
    for file in files:
        with suppress(InputError, MissingExtraError):
            sizes = open_file(file, hints).pixel_sizes()
            if np.isfinite(sizes).any():
                return float(sizes[np.isfinite(sizes)][0])
    return None


def model_sides(catalog: Catalog, settings: Settings) -> np.ndarray:
    """The longer side of each image after the crop, in pixels of the settings' size."""
    if settings.tiles:
        return np.full(len(catalog), settings.tiles)
    sides = np.rint(catalog.sides * catalog.zooms(slice(None), settings))
    return np.minimum(sides, settings.window or np.inf)


def check_framing(catalog: Catalog, settings: Settings, stored: Settings, options: Options) -> Settings:
    """Refuse a whole field or slide for a model of its parts, which would shrink it and give it one class."""
    if settings.cutouts:
        return settings
    if stored.has_objects:
        largest = stored.sides[1] if stored.sides else stored.box or stored.span or stored.size
        limit = _MOST_SHRINKING_OF_CUTOUTS * largest
        kind = f"objects of up to {largest:,} px that were cut out by {stored.cutouts}"
        cure = f"cut its objects out with {option(str(stored.cutouts))}"
    elif stored.sides:
        largest = stored.sides[1]
        limit = _MOST_SHRINKING * largest
        kind = f"at most {largest:,} px"
        cure = f"cut it into tiles with {option('tiles', largest)}, or into objects with {option('masks')}"
    else:
        return settings
    sides = model_sides(catalog, settings)
    too_long = np.flatnonzero(sides > limit)
    # An image that states its pixel size would be cropped about its centre, whatever lies outside that.
    is_cropped = settings.frame and np.isfinite(catalog.microns[too_long]).any()
    if settings.trim and not is_cropped and len(too_long) > 0 and sides.max() <= _MOST_MARGIN * limit:
        # What is long may be just an empty margin, which reading cuts off.
        longest = too_long[np.argsort(-sides[too_long], kind="stable")[:_TRIED]]
        sides[too_long] = 0
        sides[longest] = Reader(catalog, settings, options).scales(longest) * settings.size
    if sides.max() <= limit:
        return settings
    if options.has("size"):  # the user wants them shrunk, and not cropped to the training images' length
        return replace(settings, sides=None)
    raise InputError(
        f"{catalog.id(int(sides.argmax()))} is {sides.max():,.0f} px long, and the training images were "
        f"{kind}; {cure}. If it does show just one, pass {option('size', stored.size)} to shrink it."
    )
