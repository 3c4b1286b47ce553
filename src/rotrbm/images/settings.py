"""Everything about reading that is decided once, from the training images."""

import math
import numbers
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from typing import Any, Protocol, runtime_checkable

import numpy as np

from .._errors import InputError
from .._messages import option
from ..formats import MAX_CHANNELS, MAX_SIZE, listed, words


@dataclass(frozen=True)
class Settings:
    """How files become arrays. Pass it as ``like=`` to read more images in the same way.

    Attributes
    ----------
    size : int
        Side of the arrays, in pixels.
    crop : int or None
        Side of the central square that is kept first, in the file's pixels.
    channels : int
        1 for grey.
    grey : bool
        The user asked for colour and channels to be merged.
    intensity : dict of str to (float, float)
        For each dtype met (or ``"all"``), the stored values that become 0 and 1.
    background : tuple of float, or None
        The border value that most images share, for each channel, in [0, 1].
    axes, key : str or None
        The user's answers about ambiguous files.
    cutouts : {"masks", "points"} or None
        How objects were cut out of larger images.
    box : int or None
        Side of each cut-out, in the file's pixels, if the user gave one.
    shape : (int, int) or None
        Height and width in place of ``size``, for a model that was fitted on oblong arrays.
    invert : bool
        Swap black and white last of all, for models that need bright objects. ``background`` is the
        level before that.
    span : int or None
        Without ``box``, the side that cut-outs from a mask share, so that they keep their relative sizes.
        Only an object that would not fit gets a larger one.
    trim : int or None
        An image with a wide empty margin is cut down to its object before it is shrunk, but to no fewer
        pixels than this. None leaves all margins.
    chosen : tuple of int or str, or None
        The only channels to read from each file, by number or by the file's own names.
    channel_names : tuple of str, or None
        What the user or the files call the channels of the arrays.
    channel_files : tuple of str, or None
        The words that mark each channel's files, where channels come as one file each.
    """

    size: int
    crop: int | None = None
    channels: int = 1
    grey: bool = False
    intensity: dict[str, tuple[float, float]] = field(default_factory=dict, hash=False)
    background: tuple[float, ...] | None = None
    axes: str | None = None
    key: str | None = None
    cutouts: str | None = None
    box: int | None = None
    shape: tuple[int, ...] | None = None
    invert: bool = False
    span: int | None = None
    trim: int | None = None
    chosen: tuple[int | str, ...] | None = None
    channel_names: tuple[str, ...] | None = None
    channel_files: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        # Plain Python values throughout, so that a trip through JSON gives an equal object.
        plain = {
            "size": whole("size", self.size, MAX_SIZE),
            "channels": whole("channels", self.channels, MAX_CHANNELS),
            "crop": None if self.crop is None else whole("crop", self.crop),
            "box": None if self.box is None else whole("box", self.box, MAX_SIZE),
            "span": None if self.span is None else whole("span", self.span),
            "trim": None if self.trim is None else whole("trim", self.trim),
            "chosen": listed("channels", self.chosen),
            "channel_names": words("channel_names", self.channel_names),
            "channel_files": words("channel_files", self.channel_files),
            "grey": bool(self.grey),
            "invert": bool(self.invert),
            "intensity": {str(kind): interval(ends) for kind, ends in self.intensity.items()},
            "background": None if self.background is None else tuple(map(float, self.background)),
            "shape": None if self.shape is None else tuple(whole("size", n, MAX_SIZE) for n in self.shape),
        }
        for name, value in plain.items():
            object.__setattr__(self, name, value)

    @property
    def image_shape(self) -> tuple[int, ...]:
        """The shape of one array: ``(s, s)`` or ``(s, s, c)``."""
        plane = self.shape or (self.size, self.size)
        return plane if self.channels == 1 else (*plane, self.channels)

    @property
    def channel_labels(self) -> tuple[str, ...]:
        """A name for each channel of the arrays. An unnamed one has its number in the file, from 0."""
        known = (names for names in (self.channel_names, self.chosen) if len(names or ()) == self.channels)
        return tuple(map(str, next(known, None) or range(self.channels)))

    def to_dict(self) -> dict[str, Any]:
        """The settings as plain JSON values."""
        content = {name: list(v) if isinstance(v, tuple) else v for name, v in asdict(self).items()}
        return content | {"intensity": {kind: list(ends) for kind, ends in self.intensity.items()}}

    @classmethod
    def from_dict(cls, content: Mapping[str, Any]) -> "Settings":
        """The inverse of `to_dict`."""
        if unknown := sorted(set(content) - {entry.name for entry in fields(cls)}):
            raise InputError(
                f"The reading settings hold {unknown}, which this release lacks; upgrade rotrbm."
            )
        try:
            return cls(**content)
        except (TypeError, ValueError, AttributeError) as error:
            raise InputError(f"The reading settings are damaged ({error}); fit the model again.") from error

    def describe(self) -> str:
        """One sentence that says what is done to each image."""
        steps = []
        if self.cutouts:
            box = f" in {side} px boxes" if (side := self.box or self.span) else ""
            steps.append(f"cut out {'by their masks' if self.cutouts == 'masks' else 'around points'}{box}")
        if self.crop:
            steps.append(f"cropped to the central {self.crop} px")
        kind = {1: "grey", 3: "colour"}.get(self.channels, f"{self.channels} channels")
        if self.channel_labels != tuple(map(str, range(self.channels))):
            kind = f"channel{'s' * (self.channels > 1)} {', '.join(self.channel_labels)}"
        steps.append(f"read in {kind} at {self.image_shape[1]} × {self.image_shape[0]} px")
        spans = dict.fromkeys(f"{low:.6g} to {high:.6g}" for low, high in self.intensity.values())
        scale = f", with values {' or '.join(spans)} scaled to [0, 1]" if spans else ""
        end = ", then inverted." if self.invert else "."
        if self.background is None:
            return f"Images are {', '.join(steps)}{scale}{end}"
        level = float(np.mean(self.background))
        tone = "black" if level < 0.02 else "white" if level > 0.98 else "dark" if level < 0.5 else "light"
        return f"Images are {', '.join(steps)}{scale}, on a {tone} background{end}"


def whole(name: str, value: Any, most: float = math.inf) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or not 1 <= int(value) <= most:
        bounds = "at least 1" if most == math.inf else f"from 1 to {most}"
        raise InputError(f"{option(name, value)} must be a whole number, {bounds}.")
    return int(value)


def interval(ends: Any) -> tuple[float, float]:
    try:
        low, high = map(float, ends)
    except (TypeError, ValueError):
        low = high = math.nan
    if not -math.inf < low < high < math.inf:
        raise InputError(f"{option('intensity')} takes two numbers, black then white, and got {ends!r}.")
    return low, high


@runtime_checkable
class _Read(Protocol):
    settings: Settings


@runtime_checkable
class _Fitted(Protocol):
    image_shape_: tuple[int, ...]


@runtime_checkable
class _FittedOnFiles(Protocol):
    reading_: dict[str, Any]


def settings_of(like: object) -> Settings:
    """The settings that ``like=`` stands for."""
    if isinstance(like, Settings):
        return like
    if isinstance(like, _Read):
        return like.settings
    if stored := like if isinstance(like, Mapping) else isinstance(like, _FittedOnFiles) and like.reading_:
        return Settings.from_dict(stored)
    shape = like.image_shape_ if isinstance(like, _Fitted) else ()
    if len(shape) not in (2, 3):
        raise InputError(
            f"like= takes Settings or a model fitted on images, and this {type(like).__name__} is neither; "
            "fit the model first."
        )
    plane = shape[:2]
    return Settings(max(plane), channels=(*shape, 1)[2], shape=None if plane[0] == plane[1] else plane)
