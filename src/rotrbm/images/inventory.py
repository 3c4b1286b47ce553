"""What a source holds, from its files' headers alone, and with nothing refused."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from .._errors import InputError, MissingExtraError
from .._messages import Skipped
from .._progress import progress
from ..formats import (
    ChannelFiles,
    Field,
    File,
    Hints,
    Pages,
    Source,
    find_files,
    hint_at_channel_files,
    open_file,
)
from ..objects.pairing import without_masks
from ..tables.wells import locate
from .settings import Options

_AXES = {"T": "time", "Z": "z", "P": "site", "λ": "emission", "Λ": "excitation"}
_KIND = ["format", "pages", "channels", "depth", "pixel size"]


@dataclass
class Inventory:
    """The facts of each image series of a source, and what became of its other files."""

    series: list[dict[str, Any]] = field(default_factory=list)
    left_out: list[Skipped] = field(default_factory=list)
    #: What would stop a command, as the line that it would print.
    problems: list[str] = field(default_factory=list)

    def kinds(self) -> pd.DataFrame:
        """A row for each kind of series, commonest first, with the range of its sizes and an example."""
        rows = []
        for kind, alike in pd.DataFrame(self.series).groupby(_KIND, sort=False):
            ordered = alike.iloc[np.argsort(alike["height"] * alike["width"], kind="stable")]
            sizes = dict.fromkeys(f"{row.width} × {row.height}" for row in ordered.iloc[[0, -1]].itertuples())
            levels = alike["levels"].max()
            size = " to ".join(sizes) + (f", {levels} levels" if levels > 1 else "")
            counts = {"files": alike["file"].nunique(), "images": alike["count"].sum()}
            rows.append(
                counts
                | dict(zip(_KIND, kind, strict=True))
                | {"size": size, "example": alike["file"].iloc[0]}
            )
        table = pd.DataFrame(rows).sort_values("files", ascending=False, kind="stable")
        return table[["files", "images", "format", "size", *_KIND[1:], "example"]]

    def places(self) -> pd.DataFrame:
        """The plate and well of each series, or "". What a file states overrides what its path suggests."""
        stated = pd.DataFrame(self.series).set_index("file")[["plate", "well"]]
        files = stated.index.unique()
        named = locate(list(files)).set_index(files).reindex(index=stated.index, columns=["plate", "well"])
        return stated.where(stated != "", named.astype(object)).fillna("")


def take_inventory(source: Source, options: Options | None = None, verbose: bool = False) -> Inventory:
    """What ``rotrbm info`` says of ``source``. It opens every file as ``options`` say, and decodes none."""
    options = options or Options()
    settings = options.settings(None)
    found = Inventory()
    listed = find_files(source, found.left_out)
    marks = (
        None if settings.channel_files in (None, ("none",)) else ChannelFiles(settings.channel_files or ())
    )
    files = without_masks(listed, marks, quietly=True)
    kept = set(files)
    found.left_out += [
        Skipped(file.name, "it is a mask or outline of an image beside it")
        for file in listed
        if file not in kept
    ]
    if marks:
        files, incomplete = marks.join(files, True, found.left_out)
        found.problems += [f"{name} {reason}." for name, reason in incomplete]
    elif settings.channel_files is None:
        try:
            hint_at_channel_files(files)
        except InputError as error:
            found.problems.append(str(error))
    hints = Hints(
        settings.axes,
        settings.key,
        key_required=options.key is not None,
        pixel_size=options.pixel_size,
        may_be_flat=len(files) == 1 and files[0].format != "picture",
        channels=settings.chosen,
        project=settings.project,
        regions=True,
    )
    with progress("Checking files", len(files), verbose and len(files) > 1) as advance:
        for file in files:
            try:
                pages = open_file(file, hints)
            except (InputError, MissingExtraError) as error:
                found.problems.append(str(error))
            else:
                found.series += _series(file, pages)
                found.left_out += pages.left_out
                if not pages.count:
                    found.left_out.append(
                        Skipped(file.name, "its planes are read with another file of its set")
                    )
            advance()
    return found


def _series(file: File, pages: Pages) -> list[dict[str, Any]]:
    coordinates = pages.coordinates()
    rows = []
    for series, start in zip(pages.fields, pages.starts, strict=False):
        letters = [series.axes[axis] for axis in series.page_axes]
        axes = [
            f"{n} {_AXES.get(letter, 'images')}"
            for letter, n in zip(letters, series.page_shape, strict=True)
            if n > 1
        ]
        size = series.pixel_size
        sides = dict.fromkeys(f"{side:.4g}" for side in size[:2]) if size else ()
        rows.append(
            {
                "file": file.name,
                "count": series.count,
                "height": series.height,
                "width": series.width,
                "levels": 1 + len(series.levels),
                "format": file.name.lower().removesuffix(".gz").rpartition(".")[2]
                if "." in file.name
                else file.format,
                "pages": " × ".join(axes) or "1",
                "channels": _channels(series),
                "depth": series.pixels.dtype.name,
                "pixel size": f"{' × '.join(sides)} {size.unit}" if size else "not stated",
                **{
                    name: str(coordinates[name][start]) if name in coordinates else ""
                    for name in ("plate", "well")
                },
            }
        )
    return rows


def _channels(series: Field) -> str:
    if series.channel_names:
        return ", ".join(series.channel_names)
    if series.encoding.endswith(" P"):  # only decoding shows whether it is grey
        return "palette"
    if "S" in series.axes and "C" not in series.axes and series.channels in (3, 4):
        return "colour"
    return f"{series.channels} unnamed"
