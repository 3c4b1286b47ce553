"""Find the nuclei of an array, or of each field while it is opened, in place of reading a mask."""

import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from numbers import Real
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from .._errors import InputError, MissingExtraError
from .._messages import blame, option, some, warn
from ..formats import Batch, File, Hints, Pages, open_file
from ..formats.channels import COLOURS
from ..formats.limits import check_image
from .cutouts import Objects, colours
from .lighting import Lighting, is_transmitted
from .masks import HeldMask

if TYPE_CHECKING:
    from .nuclei import Segmentation

#: The value of ``find`` that stands for the whole colour picture.
ALL_CHANNELS = "all"
_VOTERS = 15  # fields
_VOTING_PIXELS = 100e6  # no more fields are decoded once there are this many


def segment(field: ArrayLike, diameter: float | None = None) -> np.ndarray:
    """Find the nuclei of a fluorescent or stained field, as ``rotrbm segment`` does.

    Parameters
    ----------
    field : array of shape (h, w) or (h, w, 3)
        The channel that shows the nuclei, or a colour picture, of any dtype and range.
    diameter : float, optional
        A typical nucleus's, in pixels. By default it is estimated.

    Returns
    -------
    ndarray of shape (h, w)
        0 for the background, and 1, 2, 3... for the nuclei, from the top down. `read_images` takes it
        among its ``masks``.

    Warns
    -----
    ReadingWarning
        If the outlines are implausible, as they are on bright field.

    Examples
    --------
    >>> y, x = np.indices((96, 96)) % 48
    >>> int(segment(100 + 500 * (np.hypot(y - 24, x - 24) < 10)).max())
    4
    """
    from .nuclei import find_nuclei, implausible

    pixels = np.asarray(field)
    if pixels.dtype.kind not in "biuf":
        raise InputError(f"field must be an array of numbers; got {type(field).__name__} of {pixels.dtype}.")
    if pixels.ndim not in (2, 3) or pixels.shape[2:] not in ((), (1,), (3,)):
        raise InputError(
            f"field must be one channel, (h, w), or a colour picture, (h, w, 3); got shape {pixels.shape}. "
            "Give the channel that shows the nuclei, one field at a time."
        )
    check_image("field", *pixels.shape)
    if diameter is not None and not (isinstance(diameter, Real) and 0 < diameter < math.inf):
        raise InputError(f"diameter must be a number of pixels, above 0; got {diameter!r}.")
    found = find_nuclei(pixels, diameter)
    if found.doubt:
        warn(implausible({"it": found.doubt}, 1) or "")
    return found.labels


def nuclear_pixels(name: str, field: Batch, channel_names: Sequence[str], find: int | str) -> np.ndarray:
    """The channel that ``find`` names, (h, w, 1), or the colour picture, (h, w, 3), of the file ``name``."""
    pixels = colours(field)[0]
    count = pixels.shape[2]
    choices = [channel.casefold() for channel in channel_names or COLOURS[: 3 * (count == 3)]]
    wanted = str(find).casefold()
    if wanted in choices:
        return pixels[..., choices.index(wanted), None]
    if wanted.isdecimal() and int(wanted) < count:
        return pixels[..., int(wanted), None]
    if wanted == ALL_CHANNELS and count in (1, 3):
        return pixels
    known = [channel for channel in channel_names if channel] or list(map(str, range(count)))
    if count == 3:
        known.append(f"{ALL_CHANNELS} for a colour picture")
    raise InputError(f"{name} has no channel {find!r}; {option('find')} can be {some(known, 12)}.")


def lighting_of(
    files: Sequence[tuple[File, Hints]], read: Callable[[File, Pages, int], Sequence[np.ndarray]]
) -> Lighting:
    """That of a set, from pages spread over its ``files``. ``read`` gives one's pixels, and any mask."""
    # Any start of this sequence is spread evenly over 0 to 1.
    places = (0.5 + np.arange(_VOTERS) * (math.sqrt(5) - 1) / 2) % 1 * len(files)
    if len(files) <= _VOTERS:
        places = np.arange(_VOTERS) % len(files) + places % 1
    lighting = Lighting()
    decoded = 0
    for number in dict.fromkeys(places.astype(int).tolist()):
        file, hints = files[number]
        # A file that cannot be read is reported when its turn comes.
        with suppress(InputError, MissingExtraError), blame(file.name):
            pages = open_file(file, hints)
            if pages.count == 0 or pages.count == len(files) == 1:  # a lone field is judged when it is read
                continue
            shares = places[places.astype(int) == number] % 1
            for page in dict.fromkeys((shares * pages.count).astype(int).tolist()):
                lighting.vote(*read(file, pages, page))
                decoded += math.prod(pages.levels(page)[0])
                if decoded > _VOTING_PIXELS:
                    return lighting
    return lighting


def find_in_set(pixels: np.ndarray, diameter: float | None, transmitted: bool) -> "Segmentation":
    """The nuclei of a field that is taken to be lit as its set is, with a doubt if it looks otherwise."""
    from .nuclei import find_nuclei

    found = find_nuclei(pixels, diameter, transmitted)
    if not transmitted and is_transmitted(pixels):
        return found._replace(doubt="looks like bright field")
    return found


class FoundNuclei(HeldMask):
    def __init__(self) -> None:
        super().__init__()
        #: Whether each page was taken to show a stain in transmitted light.
        self.transmitted: list[bool] = []
        #: What is implausible about the outlines of each page, by its id.
        self.doubts: dict[str, str | None] = {}


class NucleusFinder:
    """Called on one of the open ``files``, it segments each page and gives the mask. Threads may share it.

    ``names`` are the user's names of the channels that are read. ``diameter`` is in pixels of ``pixel_size``.
    """

    def __init__(
        self,
        files: Sequence[File],
        find: str,
        diameter: float | None,
        pixel_size: float | None,
        hints: Hints,
        names: Sequence[str] | None,
    ) -> None:
        self._find = find
        self._diameter = diameter
        self._pixel_size = pixel_size
        self._hints = hints
        self._names = names or ()
        self._lighting = lighting_of(
            [(file, hints) for file in files], lambda file, pages, page: [self._reader(file, pages)(page)]
        )

    def __call__(self, image: File, pages: Pages) -> FoundNuclei:
        read = self._reader(image, pages)
        sizes = np.broadcast_to(pages.pixel_sizes(), pages.count)
        mask = FoundNuclei()
        for page in range(pages.count):
            diameter = self._diameter
            if diameter is not None and self._pixel_size is not None and np.isfinite(sizes[page]):
                diameter *= self._pixel_size / sizes[page]
            pixels = read(page)
            mask.transmitted.append(self._lighting.is_transmitted(pixels))
            found = find_in_set(pixels, diameter, mask.transmitted[page])
            del pixels
            mask.append(found.labels)
            mask.doubts[f"{image.name}#{page}" if pages.stacked else image.name] = found.doubt
        return mask

    def _reader(self, image: File, pages: Pages) -> Callable[[int], np.ndarray]:
        """What gives the nuclear pixels of each page of ``image``."""
        find = self._find
        names = pages.channel_names or ()
        own = [name.casefold() for name in names]
        given = [name.casefold() for name in self._names]
        if self._hints.channels is None and find.isdecimal() and int(find) < len(given):
            # The number counts the model's channels, which this file may hold in another order.
            find = given[int(find)] if given[int(find)] in own else find
        if find.casefold() not in own:
            if find.casefold() in given or self._hints.channels is None:
                names = tuple(self._names) or names
            else:  # the nuclei are in a channel that is not among those read
                pages = open_file(image, replace(self._hints, channels=None))
                names = pages.channel_names or ()
        return lambda page: nuclear_pixels(image.name, pages.page(page), names, find)


def check_outlines(found: Iterable[Objects]) -> None:
    """Refuse the nuclei that were ``found`` in a set if their outlines are implausible in most fields."""
    from .nuclei import implausible

    fields: dict[str, str | None] = {}
    for objects in found:
        assert isinstance(objects.mask, FoundNuclei)
        fields |= objects.mask.doubts
    doubts = {name: doubt for name, doubt in sorted(fields.items()) if doubt}
    sentence = implausible(doubts, len(fields))
    if sentence and 2 * len(doubts) > len(fields):
        raise InputError(sentence)
    if sentence:
        warn(sentence)
