"""One sheet with a heat map of each plate. Its lengths are in inches."""

import math
from typing import Any, NamedTuple

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from ..analysis.comparing.replicates import Replicates
from ..tables import ROW_NAMES, well_name, well_position
from ._colouring import COLOUR_MAP
from ._lettering import LEADING, height_of, spaced, wrapped

#: The rows and columns of plates from 6 to 1536 wells. A few wells in a corner may be those of any.
_PLATE_SHAPES = ((2, 3), (3, 4), (4, 6), (6, 8), (8, 12), (16, 24), (32, 48))
_CONTROL_EDGES = ("#000000", "#e8302a")
_NO_VALUE = "#eceff3"
#: More wells than this are a picture within the SVG, where each would take 200 bytes.
_MOST_DRAWN = 1536
_SQUARE = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) / 2


class Layout(NamedTuple):
    """The rows and columns of the plates, and each well's row and column, from 0."""

    shape: tuple[int, int]
    places: np.ndarray


def layout_of(wells: pd.DataFrame) -> Layout | None:
    """None unless each replicate is one well."""
    if not all(map(well_name, wells["well"])) or wells.duplicated(["plate", "well"]).any():
        return None
    places = np.array([well_position(well) for well in wells["well"]])
    shape = next(shape for shape in _PLATE_SHAPES if (places <= shape).all())
    return Layout(shape if shape[0] >= 8 else tuple(places.max(axis=0).tolist()), places - 1)


def plate_titles(replicates: Replicates) -> dict[str, str]:
    """What stands over each plate, in the order of their numbers."""
    failed = replicates.failed_plates
    names = sorted(replicates.table["plate"].unique())
    return {name: f"{name} (failed)".strip() if name in failed else name for name in names}


def colour_range(values: pd.Series) -> tuple[float, float]:
    """The ends of the scale. Among hundreds of wells, the few most extreme would leave the rest alike."""
    known = values[np.isfinite(values)].to_numpy()
    if not len(known):
        return 0.0, 1.0
    low, high = np.quantile(known, [0.005, 0.995], method="nearest").tolist()
    low, high = (low, high) if high > low else (float(known.min()), float(known.max()))
    return (low, high) if high > low else (low - 0.5, high + 0.5)


def heat_maps(
    replicates: Replicates, wells: pd.DataFrame, layout: Layout, measure: str, label: str
) -> Figure:
    """``wells`` have the ``measure``, and say whether each is ``flagged`` or a ``hit``."""
    titles = plate_titles(replicates)
    n_rows, n_columns = layout.shape
    across = math.ceil(math.sqrt(0.8 * len(titles)))
    down = math.ceil(len(titles) / across)
    width = max(5.4 / across, 1.7)
    pitch = width / max(n_columns, 1.2 * n_rows)
    size = 8 if across == 1 else 6
    texts = [wrapped(title, width, size + 1, 2) for title in titles.values()]
    above = max(height_of(text, size + 1) for text in texts) + 0.05 if any(texts) else 0
    step = np.array([width + 0.35, above + n_rows * pitch + 0.3])
    corners = step * np.array(np.divmod(np.arange(len(titles)), across))[::-1].T + [0.3, above + 0.22]
    right, bottom = step * [across, down]

    figure = Figure((right + 1.15, max(bottom, 2.6) + 0.45))
    ax = figure.add_axes((0, 0, 1, 1), xlim=(0, figure.get_figwidth()), ylim=(figure.get_figheight(), 0))
    ax.set_axis_off()
    for (x, y), text in zip(corners, texts, strict=True):
        ax.text(x, y - 0.2, text, size=size + 1, va="bottom")
        _name_wells(ax, x, y, layout.shape, pitch, size)

    numbers = replicates.plates
    values = np.full((len(titles), n_rows, n_columns), np.nan)
    values[numbers, *layout.places.T] = wells[measure]
    grid = np.dstack(np.meshgrid(np.arange(n_columns), np.arange(n_rows)))
    centres = corners[:, None, None] + (grid + 0.5) * pitch
    squares = PolyCollection(
        centres.reshape(-1, 1, 2) + 0.94 * pitch * _SQUARE,
        array=values.ravel(),
        cmap=matplotlib.colormaps[COLOUR_MAP].with_extremes(bad=_NO_VALUE),
        norm=Normalize(*colour_range(wells[measure])),
        linewidths=0,
        rasterized=values.size > _MOST_DRAWN,
    )
    ax.add_collection(squares, autolim=False)
    controls = {"negative": replicates.control, "positive": replicates.positive}
    handles = _mark(ax, wells, centres[numbers, *layout.places.T], pitch, controls, right)
    if handles:
        figure.legend(handles=handles, loc="lower center", ncols=4, frameon=False, columnspacing=1.2)

    bar = (right + 0.1, above + 0.22, 0.15, min(max(bottom, 2.6) - above - 0.3, 3.6))
    low, high = squares.get_clim()
    beyond = int((values < low).any()) + 2 * int((values > high).any())
    key = ax.inset_axes(bar, transform=ax.transData)
    figure.colorbar(
        squares,
        key,
        label=wrapped(label, bar[3], most_lines=2),
        extend=("neither", "min", "max", "both")[beyond],
    )
    return figure


def _name_wells(ax: Axes, x: float, y: float, shape: tuple[int, int], pitch: float, size: float) -> None:
    """The names of as many rows and columns as have room. Small plates on a sheet get a few."""
    least = 0 if size == 8 else 0.3
    step = math.ceil(max(LEADING * size / 72, least) / pitch)
    for row in range(0, shape[0], step):
        ax.text(
            x - 0.04, y + (row + 0.5) * pitch, ROW_NAMES[row], size=size, ha="right", va="center_baseline"
        )
    columns = np.arange(0, shape[1], max(1, math.ceil(least / pitch)))
    places = x + (columns + 0.5) * pitch
    for place, name in zip(places, spaced(places, [str(k + 1) for k in columns], size), strict=True):
        if name:
            ax.text(place, y - 0.03, name, size=size, ha="center", va="bottom")


def _mark(
    ax: Axes,
    wells: pd.DataFrame,
    centres: np.ndarray,
    pitch: float,
    controls: dict[str, str | None],
    width: float,
) -> list[Any]:
    """Frame the controls and mark flags and hits, and give the legend's entries."""
    points = 72 * pitch
    is_many = len(wells) > _MOST_DRAWN
    handles: list[Any] = []
    for (role, control), edge in zip(controls.items(), _CONTROL_EDGES, strict=True):
        if control is None:
            continue
        frames = centres[wells["role"] == role, None] + 0.84 * pitch * _SQUARE
        for colour, share in (("white", 2), (edge, 1)):
            line = share * min(1.3, points / 12)
            frame = PolyCollection(frames, fc="none", ec=colour, lw=line, rasterized=is_many)
            ax.add_collection(frame, autolim=False)
        # Matplotlib would leave out a name that starts with an underscore.
        name = " " + wrapped(control, width / 2 - 1.5, most_lines=2)
        handles.append(Patch(fill=False, ec=edge, lw=1.3, label=name))
    for column, marker, name in (("hit", "o", "hit"), ("flagged", "X", "flagged field")):
        if wells[column].any():
            style: dict[str, Any] = {"marker": marker, "ls": "", "mfc": "white", "mec": "black"}
            side = min(points * (0.4 if column == "hit" else 0.6), 4 if column == "hit" else 6)
            ax.plot(*centres[wells[column]].T, ms=side, mew=side / 10, rasterized=is_many, **style)
            handles.append(Line2D([], [], ms=5, mew=0.5, label=name, **style))
    return handles
