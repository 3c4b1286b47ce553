"""What the user asks of reading, and what is decided once from the training images."""

import json
import math
import numbers
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any, Protocol, runtime_checkable

import numpy as np

from .._errors import InputError
from .._messages import option, warn
from ..formats import MAX_CHANNELS, MAX_SIZE, Channels, listed, parse_axes, words

Location = str | os.PathLike[str]

#: Each option, and those of which it needs one.
_NEEDS = {
    "box": ("points", "masks"),
    "points_unit": ("points",),
    "min_area": ("masks",),
    "max_area": ("masks",),
    "exclude_edge": ("masks",),
}


@dataclass(frozen=True)
class Options:
    """The keywords of `open_images`, which documents them. They are checked here, before any file is read."""

    size: int | None = None
    crop: int | None = None
    labels: Location | bool | None = None
    label_column: str | None = None
    masks: Location | None = None
    points: Location | None = None
    points_unit: str | None = None
    box: int | None = None
    min_area: float | None = None
    max_area: float | None = None
    exclude_edge: bool = False
    channels: Channels | None = None
    channel_names: str | Sequence[str] | None = None
    channel_files: str | Sequence[str] | None = None
    grey: bool | None = None
    intensity: tuple[float, float] | None = None
    axes: str | None = None
    key: str | None = None
    encoding: str | None = None
    skip_bad: bool = False

    def __post_init__(self) -> None:
        if self.masks is not None and self.points is not None:
            raise InputError(f"Objects are cut out in one way: give {option('masks')} or {option('points')}.")
        for name in ("min_area", "max_area"):
            area = getattr(self, name)
            if area is not None and not (isinstance(area, numbers.Real) and float(area) >= 0):
                raise InputError(f"{option(name, area)} must be a number, at least 0.")
        if self.min_area is not None and self.max_area is not None and self.min_area > self.max_area:
            raise InputError(
                f"{option('min_area', self.min_area)} is above {option('max_area', self.max_area)}."
            )
        for name, needed in _NEEDS.items():
            if self.has(name) and not any(map(self.has, needed)):
                raise InputError(
                    f"{option(name, getattr(self, name))} needs {' or '.join(map(option, needed))}."
                )

    def has(self, name: str) -> bool:
        value = getattr(self, name)
        return value is not None and value is not False

    @property
    def cutouts(self) -> str | None:
        return next(filter(self.has, ("masks", "points")), None)

    def settings(self, like: object) -> "Settings":
        """The settings as far as the options, and the model or settings ``like``, fix them."""
        asked = Settings(
            size=1 if self.size is None else self.size,  # chosen once the images' sides are known
            crop=self.crop,
            grey=bool(self.grey),
            intensity={} if self.intensity is None else {"all": self.intensity},
            axes=None if self.axes is None else parse_axes(self.axes),
            key=None if self.key is None else str(self.key),
            cutouts=self.cutouts,
            box=self.box,
            chosen=listed("channels", self.channels),
            channel_names=words("channel_names", self.channel_names),
            channel_files=words("channel_files", self.channel_files),
        )
        if like is None:
            return asked
        stored = settings_of(like)
        self._check_against(stored, asked)
        cutouts = asked.cutouts
        return replace(
            stored,
            grey=stored.grey or asked.grey,
            intensity=asked.intensity or stored.intensity,
            axes=asked.axes or stored.axes,
            key=asked.key or stored.key,
            chosen=asked.chosen or stored.chosen,
            channel_names=asked.channel_names or stored.channel_names,
            channel_files=asked.channel_files or stored.channel_files,
            cutouts=cutouts,
            trim=None if cutouts else stored.trim,
            box=(asked.box or stored.box) if cutouts else None,
        )

    def _check_against(self, stored: "Settings", asked: "Settings") -> None:
        for name in ("size", "crop", "box") if stored.cutouts else ("size", "crop"):
            value = getattr(self, name)
            if value is not None and value != getattr(stored, name):
                raise InputError(
                    f"{option(name, value)} differs from the training images' {name}, "
                    f"{getattr(stored, name)}; leave it out, or fit again."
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
        plain: dict[str, Any] = {
            "size": _whole("size", self.size, MAX_SIZE),
            "channels": _whole("channels", self.channels, MAX_CHANNELS),
            "chosen": listed("channels", self.chosen),
            "channel_names": words("channel_names", self.channel_names),
            "channel_files": words("channel_files", self.channel_files),
            "grey": bool(self.grey),
            "invert": bool(self.invert),
            "intensity": {str(kind): _interval(ends) for kind, ends in self.intensity.items()},
        }
        for name, most in (("crop", math.inf), ("box", MAX_SIZE), ("span", math.inf), ("trim", math.inf)):
            if getattr(self, name) is not None:
                plain[name] = _whole(name, getattr(self, name), most)
        if self.background is not None:
            plain["background"] = tuple(map(float, self.background))
        if self.shape is not None:
            plain["shape"] = tuple(_whole("size", length, MAX_SIZE) for length in self.shape)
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
        for names in (self.channel_names, self.chosen):
            if names is not None and len(names) == self.channels:
                return tuple(map(str, names))
        return tuple(map(str, range(self.channels)))

    @property
    def window(self) -> int | None:
        """The side of the central square that is kept, in the file's pixels."""
        return min(filter(None, (self.crop, self.box)), default=None)

    def with_channels(self, channels: list[int]) -> "Settings":
        """The settings of some of the arrays' channels."""
        levels = self.background and tuple(self.background[k] for k in channels)
        names = tuple(self.channel_labels[k] for k in channels)
        return replace(self, channels=len(channels), background=levels, channel_names=names, chosen=None)

    def to_dict(self) -> dict[str, Any]:
        """The settings as plain JSON values."""
        return dict(json.loads(json.dumps(asdict(self))))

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
            step = {"masks": "cut out by their masks", "points": "cut out around points"}[self.cutouts]
            if side := self.box or self.span:
                step += f" in {side} px boxes"
            steps.append(step)
        if self.crop:
            steps.append(f"cropped to the central {self.crop} px")
        kind = {1: "grey", 3: "colour"}.get(self.channels, f"{self.channels} channels")
        if self.channel_labels != tuple(map(str, range(self.channels))):
            noun = "channel" if self.channels == 1 else "channels"
            kind = f"{noun} {', '.join(self.channel_labels)}"
        steps.append(f"read in {kind} at {self.image_shape[1]} × {self.image_shape[0]} px")
        if spans := dict.fromkeys(f"{low:.6g} to {high:.6g}" for low, high in self.intensity.values()):
            steps.append(f"with values {' or '.join(spans)} scaled to [0, 1]")
        if self.background is not None:
            tone = np.searchsorted([0.02, 0.5, 0.98], np.mean(self.background))
            steps.append(f"on a {('black', 'dark', 'light', 'white')[tone]} background")
        if self.invert:
            steps.append("then inverted")
        return f"Images are {', '.join(steps)}."


def _whole(name: str, value: Any, most: float = math.inf) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or not 1 <= int(value) <= most:
        bounds = "at least 1" if most == math.inf else f"from 1 to {most}"
        raise InputError(f"{option(name, value)} must be a whole number, {bounds}.")
    return int(value)


def _interval(ends: Any) -> tuple[float, float]:
    try:
        low, high = map(float, ends)
    except (TypeError, ValueError):
        low = high = math.nan
    if not -math.inf < low < high < math.inf:
        raise InputError(f"{option('intensity')} takes two numbers, black then white, and got {ends!r}.")
    return low, high


# Image sets and the estimators import this module, so they are known here by what they hold.
@runtime_checkable
class _HasSettings(Protocol):
    settings: Settings | None


@runtime_checkable
class _FittedOnFiles(Protocol):
    reading_: dict[str, Any]


@runtime_checkable
class _Fitted(Protocol):
    image_shape_: tuple[int, ...]


def settings_of(like: object) -> Settings:
    """The settings that ``like=`` stands for: its own, those of a set of images, or those of a model."""
    if isinstance(like, Settings):
        return like
    if isinstance(like, Mapping):
        return Settings.from_dict(like)
    if isinstance(like, _HasSettings) and like.settings is not None:
        return like.settings
    if isinstance(like, _FittedOnFiles):
        return Settings.from_dict(like.reading_)
    shape = like.image_shape_ if isinstance(like, _Fitted) else ()
    if len(shape) not in (2, 3):
        raise InputError(
            f"like= takes Settings or a model fitted on images, and this {type(like).__name__} is neither; "
            "fit the model first."
        )
    height, width, channels = (*shape, 1)[:3]
    return Settings(max(height, width), channels=channels, shape=None if height == width else (height, width))
