"""What the user asks of reading, and what is decided once from the training images."""

import json
import math
import numbers
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any, Protocol, runtime_checkable

import numpy as np

from .._errors import InputError
from .._messages import option
from .._reading import Reading
from ..formats import MAX_CHANNELS, MAX_SIZE, PROJECTIONS, listed, parse_axes, words
from ..formats.channels import COLOURS
from .intensity import measured_ranges

#: Each option, and those of which it needs one.
_NEEDS = {
    "box": ("points", "masks", "find"),
    "points_unit": ("points",),
    "diameter": ("find",),
    "cell_masks": ("masks", "find"),
    "nuclei": ("masks", "find"),
    "min_area": ("masks", "find"),
    "max_area": ("masks", "find"),
    "exclude_edge": ("masks", "find"),
}
#: Settings that count pixels, and the most that each may be.
_WHOLE_NUMBERS = {"crop": math.inf, "box": MAX_SIZE, "tiles": MAX_SIZE, "span": math.inf, "trim": math.inf}
#: The ways to cut objects out, and what `Settings.cutouts` calls each. Tiles may lie within annotations.
_CUTOUTS = {"tiles": "tiles", "masks": "masks", "find": "masks", "points": "points"}


@dataclass(frozen=True)
class Options(Reading):
    __doc__ = Reading.__doc__

    def __post_init__(self) -> None:
        ways = list(filter(self.has, _CUTOUTS))
        if len(ways) > 1 and ways != ["tiles", "masks"]:
            raise InputError(f"Objects are cut out in one way: give {' or '.join(map(option, ways))}.")
        if self.tiles is not None and (other := next(filter(self.has, ("crop", *_NEEDS)), None)):
            raise InputError(f"{option(other)} does not apply to {option('tiles')}; leave one out.")
        if self.project not in (None, *PROJECTIONS):
            raise InputError(f"{option('project', self.project)} must be one of {', '.join(PROJECTIONS)}.")
        if not isinstance(self.match_colours, bool | None):
            raise InputError(f"{option('match_colours', self.match_colours)} must be True, False or None.")
        for name, unit in (("diameter", "pixels"), ("pixel_size", "µm")):
            length = getattr(self, name)
            if length is not None and not (isinstance(length, numbers.Real) and 0 < float(length) < math.inf):
                raise InputError(f"{option(name, length)} must be a number of {unit}, above 0.")
        for name in ("min_area", "max_area"):
            area = getattr(self, name)
            if area is not None and not (isinstance(area, numbers.Real) and float(area) >= 0):
                raise InputError(f"{option(name, area)} must be a number, at least 0.")
        if self.min_area is not None and self.max_area is not None and self.min_area > self.max_area:
            raise InputError(
                f"{option('min_area', self.min_area)} is above {option('max_area', self.max_area)}."
            )

    @property
    def cutouts(self) -> str | None:
        return next((kind for name, kind in _CUTOUTS.items() if self.has(name)), None)

    def completed(self, stored: "Settings | None") -> "Options":
        """These options, with the way that a model's images were cut out if that needs no file."""
        options = self
        if stored is not None and self.cutouts is None:
            options = replace(self, find=stored.find, tiles=stored.tiles)
        elif stored is not None and self.has("masks") and not self.has("tiles"):
            options = replace(self, tiles=stored.tiles)  # outlines then choose among the tiles
        if stored is not None and options.has("find") and self.diameter is None:
            options = replace(options, diameter=stored.diameter)
        for name, needed in _NEEDS.items():
            if options.has(name) and not any(map(options.has, needed)):
                value = getattr(options, name)
                raise InputError(f"{option(name, value)} needs {' or '.join(map(option, needed))}.")
        return options

    def settings(self, stored: "Settings | None") -> "Settings":
        """The settings as far as the options, and those ``stored`` with a model, fix them."""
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
            find=None if self.find is None else str(self.find),
            diameter=None if self.diameter is None else float(self.diameter),
            tiles=self.tiles,
            project=self.project,
            match_colours=self.match_colours,
        )
        if stored is None:
            return asked
        self._check_against(stored, asked)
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
            project=asked.project or stored.project,
            match_colours=stored.match_colours if self.match_colours is None else self.match_colours,
            find=asked.find,
            diameter=asked.diameter,
            tiles=asked.tiles,
            # A tile is read as a file of its own would be.
            trim=None if asked.has_objects else stored.trim,
            box=(asked.box or stored.box) if asked.has_objects else None,
        )

    def _check_against(self, stored: "Settings", asked: "Settings") -> None:
        # Points need a box, which a model of masked objects may not have.
        has_box = stored.has_objects and (stored.box is not None or not self.has("points"))
        for name in ("size", "crop", "box") if has_box else ("size", "crop"):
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
        if asked.tiles and stored.frame not in (None, asked.tiles):
            raise InputError(
                f"{option('tiles', asked.tiles)} differs from the side of the training images; "
                f"give {option('tiles', stored.frame)}, or fit again."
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
    cutouts : {"masks", "points", "tiles"} or None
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
    project, find, diameter, tiles : optional
        The options of these names. New images get them too, unless they are given others.
    pixel_size : float or None
        That of the training images in µm, if their files state it. Images of another are resampled to it,
        and ``crop``, ``box``, ``span``, ``diameter``, ``tiles`` and ``sides`` count such pixels.
    sides : (int, int) or None
        The longer side of the smallest and of the largest training image.
    dimmest : float or None
        The brightest value of the dimmest training image, in [0, 1]. It shows files that have fewer bits.
    stained : bool
        The channels are the red, green and blue of pictures in transmitted light.
    match_colours : bool or None
        The option of this name. New images get it too, unless they are given another.
    colours : tuple of tuples of float, or None
        What stained pictures are matched to: the colour moments of a sample of a model's training images.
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
    project: str | None = None
    find: str | None = None
    diameter: float | None = None
    tiles: int | None = None
    pixel_size: float | None = None
    sides: tuple[int, ...] | None = None
    dimmest: float | None = None
    stained: bool = False
    match_colours: bool | None = None
    colours: tuple[tuple[float, ...], ...] | None = field(default=None, repr=False, compare=False)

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
        for name, most in _WHOLE_NUMBERS.items():
            if getattr(self, name) is not None:
                plain[name] = _whole(name, getattr(self, name), most)
        if self.background is not None:
            plain["background"] = tuple(map(float, self.background))
        if self.colours is not None:
            plain["colours"] = _colour_rows(self.colours)
        if self.sides is not None:
            plain["sides"] = tuple(map(int, self.sides))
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
        return COLOURS if self.stained else tuple(map(str, range(self.channels)))

    @property
    def window(self) -> int | None:
        """The side of the central square that is kept, in the file's pixels."""
        return min(filter(None, (self.crop, self.box)), default=None)

    @property
    def has_objects(self) -> bool:
        """Whether each image is an object that was cut out by a mask or around a point."""
        return self.cutouts in ("masks", "points")

    @property
    def frame(self) -> int | None:
        """The side that all training images had, if that is a known length, which new images then get too."""
        if self.has_objects or self.pixel_size is None or self.sides is None:
            return None
        return self.sides[0] if self.sides[0] == self.sides[1] else None

    def difference(self, stored: "Settings") -> str | None:
        """What makes images that were read by these settings unlike a model's, if anything."""
        for name in ("crop", "invert"):
            if getattr(self, name) != getattr(stored, name):
                return name
        if self.pixel_size and stored.pixel_size and not same_size(self.pixel_size / stored.pixel_size):
            return "pixel size"
        if misplaced(self.channel_names, stored.channel_names):
            return "order of channels"
        # A range that the user gave is meant, and reading with like= only adds ranges.
        if "all" in self.intensity or (
            stored.intensity and stored.intensity.items() <= self.intensity.items()
        ):
            return None
        if set(measured_ranges(self.intensity)) != {
            *measured_ranges(stored.intensity),
            stored.intensity.get("all"),
        } - {None}:
            return "intensity"
        return None

    def with_channels(self, channels: list[int]) -> "Settings":
        """The settings of some of the arrays' channels."""
        levels = self.background and tuple(self.background[k] for k in channels)
        names = tuple(self.channel_labels[k] for k in channels)
        return replace(
            self, channels=len(channels), background=levels, channel_names=names, chosen=None, stained=False
        )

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
        if self.has_objects:
            step = "cut out by their masks" if self.cutouts == "masks" else "cut out around points"
            if self.find is not None:
                step = f"cut out around the nuclei of channel {self.find}"
            if side := self.box or self.span:
                step += f" in {side} px boxes"
            steps.append(step)
        if self.tiles:
            steps.append(f"cut into tiles of {self.tiles} px")
        if self.project:
            steps.append(f"projected in depth ({self.project})")
        if self.crop:
            steps.append(f"cropped to the central {self.crop} px")
        kind = {1: "grey", 3: "colour"}.get(self.channels, f"{self.channels} channels")
        if self.channel_labels not in (COLOURS, tuple(map(str, range(self.channels)))):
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


def same_size(ratio: float | np.ndarray) -> np.ndarray:
    """Whether pixel sizes in this ratio are one. Calibrations of one objective differ a little."""
    return np.asarray(np.abs(np.log(ratio)) < 0.02)


def misplaced(names: Sequence[str] | None, expected: Sequence[str] | None) -> bool:
    """Whether a channel lies elsewhere than the expected one of its name."""
    places = {name.casefold(): place for place, name in enumerate(expected or ())}
    return any(places.get(name.casefold(), place) != place for place, name in enumerate(names or ()))


def _whole(name: str, value: Any, most: float = math.inf) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or not 1 <= int(value) <= most:
        bounds = "at least 1" if most == math.inf else f"from 1 to {most}"
        raise InputError(f"{option(name, value)} must be a whole number, {bounds}.")
    return int(value)


def _colour_rows(rows: Any) -> tuple[tuple[float, ...], ...]:
    table = np.array(rows, float)
    if table.shape[1:] != (9,) or not np.isfinite(table).all():
        raise ValueError("colours must be rows of nine numbers")
    return tuple(map(tuple, table.tolist()))


def _interval(ends: Any) -> tuple[float, float]:
    try:
        low, high = map(float, ends)
    except (TypeError, ValueError):
        low = high = math.nan
    if not -math.inf < low < high < math.inf:
        raise InputError(f"{option('intensity')} takes two numbers, black then white, and got {ends!r}.")
    return low, high


def selection_of(like: object) -> dict[str, Any]:
    """The options that choose among objects, which only an assay keeps."""
    return like.selection_ if isinstance(like, _Selects) else {}


# Image sets and the estimators import this module, so they are known here by what they hold.
@runtime_checkable
class _HasSettings(Protocol):
    settings: Settings | None


@runtime_checkable
class _FittedOnFiles(Protocol):
    reading_: dict[str, Any]


@runtime_checkable
class _Selects(Protocol):
    selection_: dict[str, Any]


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
