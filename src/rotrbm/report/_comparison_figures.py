"""A comparison's figures for a paper: heat maps of the plates, dose curves and dot plots."""

import io
import warnings
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator

from ..analysis.comparing.contrasts import Contrast
from ..analysis.comparing.verdict import Verdict
from ..tables import csv_bytes
from ._heat_maps import heat_maps, layout_of
from ._lettering import SIZE, height_of, spaced, width_of, wrapped

_STYLE: dict[Any, Any] = {
    "font.size": SIZE,
    "axes.titlesize": SIZE + 1,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "svg.fonttype": "none",  # text stays text, to be edited
    "svg.hashsalt": "rotrbm",  # the same figure gives the same file
    "text.parse_math": False,  # a user's dollar sign is no formula
}
_DPI = 300
_GREY = "#5d6877"
_N_DOT_PLOTS = 3
#: Up to so many replicates, a dot plot names each, in letters of so many points.
_MOST_NAMED = 48
_NAME_SIZE = 5.5
_MOST_DOT_ROWS = 48
_CURVES_A_FIGURE = 6
#: The inches of one panel's axes.
_CURVE_PANEL = (2.55, 1.95)
_DOT_PANEL = 1.9


class Drawing(NamedTuple):
    """A figure. Its ``name`` is that of its ``files``, which are given by their suffixes."""

    name: str
    caption: str
    files: dict[str, bytes]
    #: For each panel, its ``name``, its ``box``, and each dot's replicate and place as ``spots``. Lengths
    #: are shares of the figure, from its top left.
    panels: list[dict[str, Any]]


class _Panel(NamedTuple):
    name: str
    ax: Axes
    replicates: np.ndarray
    places: np.ndarray


_Drawings = Iterator[tuple[str, str, pd.DataFrame, Figure, list[_Panel]]]


def draw(verdict: Verdict, wells: pd.DataFrame, measure: str, colours: dict[str, str]) -> list[Drawing]:
    """The figures. ``wells`` has a row for each replicate, and the heat map shows their ``measure``."""
    drawings = []
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        # The SVG has the text itself, and a browser finds a font for it.
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        for name, caption, table, figure, panels in figures_of(verdict, wells, measure, colours):
            files = {"svg": _saved(figure, "svg"), "png": _saved(figure, "png")}
            files["csv"] = csv_bytes(_without_blanks(table))
            drawings.append(Drawing(name, caption, files, [_located(figure, panel) for panel in panels]))
    return drawings


def figures_of(verdict: Verdict, wells: pd.DataFrame, measure: str, colours: dict[str, str]) -> _Drawings:
    yield from _heat_maps(verdict, wells, measure)
    yield from _curves(verdict, wells, colours)
    yield from _dot_plots(verdict, wells, colours)


def _heat_maps(verdict: Verdict, wells: pd.DataFrame, measure: str) -> _Drawings:
    layout = layout_of(wells)
    if layout is None:
        return
    figure = heat_maps(verdict.replicates, wells, layout, measure, axis_label(verdict, measure))
    table = wells[["plate", "well", "group", "dose", "dose_unit", measure]]
    yield "heatmap", f"The {verdict.name(measure)} of each well.", table, figure, []


def _curves(verdict: Verdict, wells: pd.DataFrame, colours: dict[str, str]) -> _Drawings:
    """A row of panels for each group with doses."""
    trends = [contrast for contrast in verdict.shown if contrast.is_trend]
    width, height = _CURVE_PANEL
    for start in range(0, len(trends), _CURVES_A_FIGURE):
        page = trends[start : start + _CURVES_A_FIGURE]
        pairs = [(contrast, measure) for contrast in page for measure in verdict.on_curves(contrast)]
        titles = [_curve_title(verdict, contrast.group, measure) for contrast, measure in pairs]
        n_columns = min(len(pairs), 2)
        step = (width + 1.05, height + 0.7 + max(map(height_of, titles)))
        figure = Figure((step[0] * n_columns, step[1] * -(-len(pairs) // n_columns)))
        panels = []
        points = []
        for number, (contrast, measure) in enumerate(pairs):
            row, column = divmod(number, n_columns)
            ax = _axes(figure, column * step[0] + 0.85, (row + 1) * step[1] - 0.55 - height, width, height)
            own = wells.iloc[contrast.rows]
            places = _curve(ax, verdict, contrast, own, measure, colours)
            # On an axis of its own, the noise of an inactive drug would look like an effect.
            low, high = _padded(wells[measure], 0.05 * height, height)
            ticks, labels = _ticks(verdict, measure, low, high, 6)
            ax.set_yticks(ticks, labels)
            ax.set_ylim(low, high)
            ax.set_ylabel(wrapped(axis_label(verdict, measure), height, most_lines=2))
            ax.text(0.5, 1.03, titles[number], transform=ax.transAxes, ha="center", va="bottom")
            panels.append(_Panel(f"{contrast.group}: {verdict.name(measure)}", ax, contrast.rows, places))
            curve = verdict.curves[contrast.group, measure]
            values = {"measure": measure, "value": own[measure], "fitted": curve.at(own["dose"].to_numpy())}
            unit = verdict.dose_unit(contrast.group)
            points.append(own[["replicate", "dose"]].assign(dose_unit=unit, group=contrast.group, **values))
        name = "dose-curves" if start == 0 else f"dose-curves-{start // _CURVES_A_FIGURE + 1}"
        caption = (
            f"Each dot is one {verdict.replicates.noun}. The line is the four-parameter curve, and the band "
            "is the 95% interval of its EC50."
        )
        yield name, caption, pd.concat(points, ignore_index=True), figure, panels


def _curve_title(verdict: Verdict, group: str, measure: str) -> str:
    curve = verdict.curves[group, measure]
    result = "The data fix no EC50" if curve.note else f"EC50 {verdict.ec50(group, measure)}"
    return "\n".join(wrapped(line, _CURVE_PANEL[0] + 0.35, most_lines=2) for line in (group, result))


def _curve(
    ax: Axes, verdict: Verdict, contrast: Contrast, wells: pd.DataFrame, measure: str, colours: dict[str, str]
) -> np.ndarray:
    """Draw one curve over its wells and its axis of doses, and give the wells' places."""
    curve = verdict.curves[contrast.group, measure]
    colour = colours[contrast.group]
    doses = wells["dose"].to_numpy()
    lowest = doses[doses > 0].min()
    span = max(doses.max() / lowest, 10)
    zero = lowest / span**0.2  # a logarithmic axis has no 0, so that dose stands apart on the left
    places = np.column_stack([np.where(doses > 0, doses, zero), wells[measure]])
    tints = np.where(wells["group"] == contrast.group, colour, _GREY)
    ax.scatter(places[:, 0], places[:, 1], s=14, c=tints, alpha=0.7, linewidths=0)
    ax.set_xscale("log")
    if not curve.note:
        between = np.geomspace(lowest, doses.max(), 200)
        ax.plot(between, curve.at(between), color=colour)
        ax.axvspan(curve.low, curve.high, color=colour, alpha=0.15, linewidth=0)
        ax.axvline(curve.ec50, color=colour, linewidth=0.6)

    ends = np.log([np.nanmin(places[:, 0]), doses.max()]) + np.log(span) * np.array([-0.06, 0.06])
    decades = 10.0 ** np.arange(np.ceil(np.log10(lowest)), np.floor(np.log10(doses.max())) + 1)
    ticks = list(decades) if len(decades) > 1 else sorted({lowest, doses.max()})
    inches = np.interp(np.log(ticks), ends, [0, _CURVE_PANEL[0]])
    labels = spaced(inches, [f"{tick:g}" if len(decades) > 1 else f"{tick:.4g}" for tick in ticks])
    if doses.min() == 0:
        ticks.insert(0, zero)
        labels.insert(0, "0")
    ax.set_xticks(ticks, labels)
    ax.set_xlim(*np.exp(ends))
    ax.xaxis.set_minor_locator(NullLocator())
    unit = verdict.dose_unit(contrast.group)
    heading = f"{verdict.replicates.dose} ({unit})" if unit else str(verdict.replicates.dose)
    ax.set_xlabel(wrapped(heading, _CURVE_PANEL[0], most_lines=2))
    return places


def _dot_plots(verdict: Verdict, wells: pd.DataFrame, colours: dict[str, str]) -> _Drawings:
    """A panel for each of the clearest measures, with a row for each group or dose."""
    measures = verdict.clearest[:_N_DOT_PLOTS]
    is_described = wells["group"].isin([name for one in verdict.shown for name in one[:2]])
    shown = wells[(is_described | (wells["role"] != "")) & verdict.replicates.is_used]
    shown = shown.sort_values("role", key=lambda roles: roles == "", kind="stable")
    rows, labels = pd.factorize(shown["treatment"])
    shown = shown[rows < _MOST_DOT_ROWS]
    rows = rows[rows < _MOST_DOT_ROWS]

    # Each replicate has a line of its own, where there is room, so that names do not cover each other.
    name_all = len(shown) <= _MOST_NAMED
    sizes = np.bincount(rows)
    texts = [wrapped(label, 1.6) for label in labels[:_MOST_DOT_ROWS]]
    heights = np.maximum(
        0.115 * (sizes + 1.0 if name_all else 2.2), [height_of(text) + 0.1 for text in texts]
    )
    tops = np.cumsum(heights) - heights
    ranks = pd.Series(rows).groupby(rows).cumcount().to_numpy()
    # A name must not reach into the next row.
    y = tops[rows] + 0.04 + (heights[rows] - 0.08) * (ranks + 0.5) / sizes[rows]
    left = max(map(width_of, texts)) + 0.2
    figure = Figure((left + (_DOT_PANEL + 0.25) * len(measures), heights.sum() + 0.85))
    panels = []
    for number, measure in enumerate(measures):
        ax = _axes(figure, left + (_DOT_PANEL + 0.25) * number, 0.1, _DOT_PANEL, heights.sum())
        values = shown[measure].reset_index(drop=True)
        stripes = np.column_stack([tops, heights])[::2]
        ax.barh(
            stripes[:, 0],
            1,
            stripes[:, 1],
            align="edge",
            color="#f1f3f6",
            transform=ax.get_yaxis_transform(),
        )
        means = values.groupby(rows).mean()
        ax.vlines(means, tops + 0.03, tops + heights - 0.03, color="black", linewidth=0.8)
        ax.scatter(values, y, 13, shown["group"].map(colours).tolist(), alpha=0.8, linewidths=0, zorder=3)
        named = values.dropna().index
        if not name_all:  # the one furthest from its row's mean
            named = (values - means[rows].to_numpy()).abs().dropna().groupby(rows[named]).idxmax()
        names = [wrapped(shown["replicate"].iloc[row], 0.55, _NAME_SIZE, 1) for row in named]
        margin = 0.1 + max((width_of(name, _NAME_SIZE) for name in names), default=0)
        low, high = _padded(values, margin, _DOT_PANEL)
        for row, name in zip(named, names, strict=True):
            # A name stands on the side away from the mean, whose bar would cross it.
            offset, align = (-0.05, "right") if values[row] < means[rows[row]] else (0.05, "left")
            x = values[row] + offset * (high - low) / _DOT_PANEL
            ax.text(x, y[row], name, size=_NAME_SIZE, ha=align, va="center_baseline")
        ticks, tick_labels = _ticks(verdict, measure, low, high, 4)
        ax.set_xticks(ticks, spaced(np.interp(ticks, [low, high], [0, _DOT_PANEL]), tick_labels))
        ax.set(xlim=(low, high), ylim=(heights.sum(), 0), yticks=[])
        ax.set_xlabel(wrapped(axis_label(verdict, measure), _DOT_PANEL))
        panels.append(_Panel(verdict.name(measure), ax, shown.index.to_numpy(), np.column_stack([values, y])))
    first = panels[0].ax
    for text, middle in zip(texts, tops + heights / 2, strict=True):
        first.text(-0.04, middle, text, transform=first.get_yaxis_transform(), ha="right", va="center")
    caption = f"Each dot is one {verdict.replicates.noun}, and each bar is a mean."
    if not name_all:
        caption += " The one furthest from its mean is named."
    yield "dots", caption, shown[["replicate", "group", "dose", "dose_unit", *measures]], figure, panels


def axis_label(verdict: Verdict, measure: str) -> str:
    if measure == "score":
        return "Score (0: negative, 1: positive)"
    if measure == "z":
        return "Robust z against the negative control"
    name = verdict.name(measure)
    unit = verdict.units.get(measure)
    return name[0].upper() + name[1:] + (f" ({unit})" if unit else "")


def _axes(figure: Figure, left: float, top: float, width: float, height: float) -> Axes:
    """Axes at a place in inches. Matplotlib's own layout would take longer than all the drawing."""
    across, down = figure.get_size_inches()
    return figure.add_axes((left / across, 1 - (top + height) / down, width / across, height / down))


def _padded(values: pd.Series, margin: float, length: float) -> tuple[float, float]:
    """The limits of an axis of ``length`` inches that leave ``margin`` inches beyond the ``values``."""
    known = values[np.isfinite(values)]
    low, high = (known.min(), known.max()) if len(known) else (0, 1)
    is_flat = high - low <= 1e-9 * abs(high)
    padding = (abs(high) / 10 or 1) if is_flat else (high - low) * margin / (length - 2 * margin)
    return low - padding, high + padding


def _ticks(
    verdict: Verdict, measure: str, low: float, high: float, most: int
) -> tuple[Sequence[float], list[str]]:
    ticks = [
        tick for tick in MaxNLocator(most, steps=[1, 2, 5, 10]).tick_values(low, high) if low <= tick <= high
    ]
    if measure in verdict.shares:
        ticks = [tick for tick in ticks if -1e-9 <= tick <= 1 + 1e-9]
        return ticks, [f"{round(100 * tick, 9) + 0:g}%" for tick in ticks]
    return ticks, [f"{round(tick, 12) + 0:,g}".replace("-", "−") for tick in ticks]


def _located(figure: Figure, panel: _Panel) -> dict[str, Any]:
    """Where the page finds a panel and its dots, which are in the order that the arrow keys visit."""
    known = np.isfinite(panel.places).all(axis=1)
    places = panel.places[known]
    x, y = (panel.ax.transData + figure.transFigure.inverted()).transform(places).T
    order = np.lexsort((-y, x)) if panel.ax.get_xscale() == "log" else np.arange(len(x))
    spots = [panel.replicates[known][order], x[order].round(4), (1 - y[order]).round(4)]
    box = panel.ax.get_position()
    return {
        "name": panel.name,
        "box": np.round([box.x0, 1 - box.y1, box.width, box.height], 4).tolist(),
        "spots": [column.tolist() for column in spots],
    }


def _without_blanks(table: pd.DataFrame) -> pd.DataFrame:
    """Without the columns of plates and doses, if there are none."""
    return table.loc[:, (table.notna() & table.ne("")).any()]


def _saved(figure: Figure, kind: str) -> bytes:
    content = io.BytesIO()
    options = {"metadata": {"Date": None}} if kind == "svg" else {"pil_kwargs": {"compress_level": 4}}
    figure.savefig(content, format=kind, dpi=_DPI, **options)
    return content.getvalue()
