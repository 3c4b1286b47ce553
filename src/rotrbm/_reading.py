"""The options of reading, for `open_images` and the command line alike.

``--help`` shows this docstring and must be quick, so the module imports nothing that reads. The checks of
the values are in `images.settings.Options`. Only the command line evaluates the annotations, so the library
never waits for cyclopts.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

if TYPE_CHECKING:
    from cyclopts import Parameter


def _parameter(**settings: Any) -> Parameter:
    from cyclopts import Parameter

    return Parameter(**settings)


def takes(metavar: str, convert: Callable[[str], object] = str, **more: Any) -> Parameter:
    """An option that takes one word on the command line, whatever types Python may give it."""

    def converter(kind: object, tokens: Sequence[Any]) -> object:
        return convert(tokens[0].value)

    return _parameter(metavar=metavar, converter=converter, n_tokens=1, accepts_keys=False, **more)


def whole(text: str) -> int:
    """Left to itself, cyclopts would round a fraction."""
    try:
        return int(text)
    except ValueError:
        raise ValueError(f"{text} is not a whole number.") from None


@cache
def _objects() -> Parameter:
    from cyclopts import Group

    return _parameter(group=Group("Cutting out objects", sort_key=2))


@dataclass(frozen=True)
class Reading:
    """The keywords of `open_images` and `read_images`. They are checked once, before any file is read.

    Parameters
    ----------
    size : int, optional
        Resize the images to this side. By default it is chosen.
    crop : int, optional
        Keep only this many central pixels, before anything else.
    labels : str, path, DataFrame or array, optional
        ``folders`` (the top subfolder, and the default), ``parent`` (the image's own folder), ``prefix`` (the
        name before its last ``-`` or ``_``), ``none``, a pattern with a group, a table, or one label for each
        image, as in a .npy or IDX file.
    label_column : str, optional
        The column of the table that holds the labels.
    key_column : str, optional
        The heading or the number of the column that names each row's image, well or folder, in any table
        that is joined to these images. If the tables differ, give one of each, with commas between them.
    masks : path, array, or list with one for each image, optional
        A label mask, or a folder of them named after the images. Each object becomes an image. QuPath's
        GeoJSON and Fiji's RoiSet.zip serve too, and their names become labels.
    points : path, DataFrame or dict of columns, optional
        A table with columns ``x``, ``y`` and, for several images, ``image``. Each row becomes an image.
    points_unit : str, optional
        The unit of the points: ``px``, or a length such as ``µm`` for images that state their pixel size.
        By default the one that the table states, or else pixels.
    find : int or str, optional
        The channel to find nuclei in, or ``all`` for a stained colour picture.
    diameter : float, optional
        That of the nuclei, in pixels. By default it is estimated.
    cell_masks : path, array or list, optional
        Masks of the cells around the objects. Without them a cell is grown from its nucleus.
    nuclei : bool, optional
        Whether the objects are nuclei, and so are measured with a cytoplasm. By default they are if they were
        found or have cell masks, and otherwise if most have a nucleus's shape.
    tiles : int, optional
        Cut each image into tiles of this many pixels a side, and leave out the empty ones. With annotations
        as masks, only the tiles inside them are kept.
    box : int, optional
        The side of the cut-outs, in the file's pixels. Points need it.
    min_area : float, optional
        Leave out smaller objects. It is in the image's own unit, such as µm², or else in pixels.
    max_area : float, optional
        Leave out larger objects.
    exclude_edge : bool
        Leave out the objects that touch the edge of their field.
    channels : str, or list of int or str, optional
        The channels to read, in this order: numbers from 0, or the files' own names, as in ``0,2``.
    channel_names : str or list of str, optional
        What to call the channels that are read, as in ``DNA,actin``. By default the files' own names.
    channel_files : str or list of str, optional
        Each channel is a file of its own, and these words in their names tell them apart: ``w1,w2`` makes
        one image, ``a.tif``, of ``a_w1.tif`` and ``a_w2.tif``. ``none`` joins no files.
    grey : bool, optional
        Merge all channels, or keep three even if they look equal.
    intensity : (float, float), optional
        The stored values that become 0 and 1.
    match_colours : bool, optional
        Match each slide's or folder's stain to the training images', or even out the slides of a training
        set. By default a model does so for stained pictures that have drifted, if that clearly helps.
    pixel_size : float, optional
        The side of a pixel in µm, for arrays, and in place of what files state.
    axes : str, optional
        The axes of files that do not name them, such as ``NYX`` (pages) or ``CYX`` (channels).
    key : str, optional
        The array to read from .npz, HDF5 and FITS files that hold several.
    project : str, optional
        Make one image of each z-stack: ``max``, ``mean`` or ``sharpest``.
    encoding : str, optional
        That of the tables, such as ``cp1251``. By default their bytes tell.
    skip_bad : bool
        Leave out unreadable files, and list them. Every file is decoded once, to find them.
    """

    size: Annotated[int | None, takes("N", whole)] = None
    crop: Annotated[int | None, takes("N", whole)] = None
    labels: Annotated[Any, takes("HOW")] = None
    label_column: Annotated[str | None, takes("NAME")] = None
    key_column: Annotated[str | None, takes("NAME")] = None
    masks: Annotated[Any, takes("PATH", Path), _objects()] = None
    points: Annotated[Any, takes("TABLE", Path), _objects()] = None
    points_unit: Annotated[str | None, takes("UNIT"), _objects()] = None
    find: Annotated[int | str | None, takes("CHANNEL"), _objects()] = None
    diameter: Annotated[float | None, takes("D", float), _objects()] = None
    cell_masks: Annotated[Any, takes("PATH", Path), _objects()] = None
    nuclei: Annotated[bool | None, _parameter(negative="--no-nuclei"), _objects()] = None
    tiles: Annotated[int | None, takes("N", whole), _objects()] = None
    box: Annotated[int | None, takes("N", whole), _objects()] = None
    min_area: Annotated[float | None, takes("AREA", float), _objects()] = None
    max_area: Annotated[float | None, takes("AREA", float), _objects()] = None
    exclude_edge: Annotated[bool, _parameter(show_default=False), _objects()] = False
    channels: Annotated[int | str | Iterable[int | str] | None, takes("LIST")] = None
    channel_names: Annotated[str | Sequence[str] | None, takes("LIST")] = None
    channel_files: Annotated[str | Sequence[str] | None, takes("LIST")] = None
    grey: Annotated[bool | None, _parameter(negative="--no-grey")] = None
    intensity: Annotated[tuple[float, float] | None, _parameter(metavar="BLACK WHITE")] = None
    pixel_size: Annotated[float | None, takes("SIDE", float)] = None
    axes: Annotated[str | None, takes("AXES")] = None
    key: Annotated[str | None, takes("NAME")] = None
    project: Annotated[str | None, takes("HOW")] = None
    encoding: Annotated[str | None, takes("NAME")] = None
    skip_bad: Annotated[bool, _parameter(show_default=False)] = False
    match_colours: Annotated[bool | None, _parameter(negative="--no-match-colours")] = None

    def has(self, name: str) -> bool:
        value = getattr(self, name)
        return value is not None and value is not False

    def given(self) -> dict[str, Any]:
        """The keywords that differ from their defaults."""
        values = ((field, getattr(self, field.name)) for field in fields(self))
        return {field.name: value for field, value in values if value is not field.default}
