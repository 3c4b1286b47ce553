"""A comparison's figures for a paper: heat maps of the plates, dose curves and dot plots."""

import io
import textwrap
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle
from matplotlib.ticker import NullLocator, StrMethodFormatter

from ..analysis.comparing.contrasts import Contrast
from ..analysis.comparing.verdict import Verdict
from ..tables import ROW_NAMES, well_name, well_position

_STYLE: dict[Any, Any] = {
    "font.size": 8,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "svg.fonttype": "none",  # text stays text, to be edited
    "svg.hashsalt": "rotrbm",  # the same figure gives the same file
    "text.parse_math": False,  # a user's dollar sign is no formula
}
_DPI = 200
#: The rows and columns of plates from 6 to 1536 wells. A few wells in a corner may be those of any.
_PLATE_SHAPES = ((2, 3), (3, 4), (4, 6), (6, 8), (8, 12), (16, 24), (32, 48))
_GREY = "#5d6877"
_CONTROL_EDGES = ("#000000", "#e8302a")
_N_DOT_PLOTS = 3
#: Up to so many replicates, a dot plot names each.
_MOST_NAMED = 48
_MOST_DOT_ROWS = 48
_CURVES_A_FIGURE = 6


class Picture(NamedTuple):
    """``name`` is that of the figure's files, and ``table`` has a row for each replicate that it shows."""

    name: str
    caption: str
    table: pd.DataFrame
    svg: bytes
    png: bytes | None


def draw(verdict: Verdict, measures: pd.DataFrame, colours: dict[str, str], with_png: bool) -> list[Picture]:
    """The figures of a comparison, from the replicates' ``measures``."""
    wells = verdict.replicates.table.rename_axis("replicate").reset_index()
    wells = wells[["replicate", "plate", "well", "group", "dose", "dose_unit"]].join(measures)
    pictures = []
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        # The SVG has the text itself, and a browser finds a font for it.
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        for drawing in (_heat_maps, _curves, _dot_plots):
            for name, caption, table, figure in drawing(verdict, wells, colours):
                png = _saved(figure, "png") if with_png else None
                pictures.append(Picture(name, caption, _without_blanks(table), _saved(figure, "svg"), png))
    return pictures


_Drawings = Iterator[tuple[str, str, pd.DataFrame, Figure]]


def _heat_maps(verdict: Verdict, wells: pd.DataFrame, colours: dict[str, str]) -> _Drawings:
    """One figure for each plate, all on one scale of colours."""
    if not all(map(well_name, wells["well"])) or wells.duplicated(["plate", "well"]).any():
        return
    measure = verdict.clearest[0]
    places = np.array([well_position(well) for well in wells["well"]])
    shape = next(shape for shape in _PLATE_SHAPES if (places <= shape).all())
    if shape[0] < 8:
        shape = tuple(places.max(axis=0))
    controls = [name for name in (verdict.replicates.control, verdict.replicates.positive) if name]
    plates = wells.groupby("plate")
    for number, (plate, own) in enumerate(plates, 1):
        rows, columns = places[own.index].T - 1
        values = np.full(shape, np.nan)
        values[rows, columns] = own[measure]
        figure = Figure((6.4, 0.9 + 5.1 * shape[0] / max(shape[1], 1.2 * shape[0])), layout="compressed")
        ax = figure.subplots()
        edges = [np.arange(size + 1) - 0.5 for size in shape[::-1]]
        limits = {"vmin": wells[measure].min(), "vmax": wells[measure].max()}
        mesh = ax.pcolormesh(*edges, values, cmap="viridis", edgecolors="white", linewidth=0.5, **limits)
        figure.colorbar(mesh, label=_axis_label(verdict, measure))
        _plate_axes(ax, shape, plate)

        handles: list = []
        for control, edge in zip(controls, _CONTROL_EDGES, strict=False):
            for row, column in places[own.index[own["group"] == control]] - 1.42:
                ax.add_patch(Rectangle((column, row), 0.84, 0.84, fill=False, ec="white", lw=2.6))
                ax.add_patch(Rectangle((column, row), 0.84, 0.84, fill=False, ec=edge, lw=1.3))
            handles.append(Patch(fill=False, ec=edge, lw=1.3, label=_wrapped(control)))
        if (is_flagged := own["replicate"].isin(verdict.flagged["replicate"]).to_numpy()).any():
            style: dict[str, Any] = {"marker": "X", "c": "white", "edgecolors": "black", "linewidths": 0.6}
            handles.append(
                ax.scatter(columns[is_flagged], rows[is_flagged], 28, label="has a flagged field", **style)
            )
        if handles:
            figure.legend(handles=handles, loc="outside lower center", ncols=3, frameon=False)
        name = "heatmap" if len(plates) == 1 else f"heatmap-{number}"
        caption = f"The {verdict.name(measure)} of each well{f' of {plate}' if plate else ''}."
        yield name, caption, own[["plate", "well", "group", "dose", "dose_unit", measure]], figure


def _plate_axes(ax: Axes, shape: tuple[int, ...], title: str) -> None:
    size = 8 if shape[1] <= 24 else 4.5
    ax.set_xticks(range(shape[1]), [str(column + 1) for column in range(shape[1])], size=size)
    ax.set_yticks(range(shape[0]), ROW_NAMES[: shape[0]], size=size)
    ax.set(xlabel="Column", ylabel="Row", title=_wrapped(title, 60), aspect="equal", facecolor="#eceff3")
    ax.invert_yaxis()
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)


def _curves(verdict: Verdict, wells: pd.DataFrame, colours: dict[str, str]) -> _Drawings:
    """A row of panels for each group with doses."""
    trends = [contrast for contrast in verdict.shown if contrast.is_trend]
    for start in range(0, len(trends), _CURVES_A_FIGURE):
        page = trends[start : start + _CURVES_A_FIGURE]
        panels = [(contrast, measure) for contrast in page for measure in verdict.on_curves(contrast)]
        n_columns = min(len(panels), 2)
        n_rows = -(-len(panels) // n_columns)
        figure = Figure((3.5 * n_columns, 2.8 * n_rows), layout="constrained")
        points = []
        for number, (contrast, measure) in enumerate(panels, 1):
            own = wells.iloc[contrast.rows]
            ax = figure.add_subplot(n_rows, n_columns, number)
            _curve(ax, verdict, contrast, own, measure, colours)
            # On an axis of its own, the noise of an inactive drug would look like an effect.
            ax.update_datalim([(1, wells[measure].min()), (1, wells[measure].max())], updatex=False)
            ax.autoscale_view()
            curve = verdict.curves[contrast.group, measure]
            values = {"measure": measure, "value": own[measure], "fitted": curve.at(own["dose"].to_numpy())}
            unit = verdict.dose_unit(contrast.group)
            points.append(own[["replicate", "dose"]].assign(dose_unit=unit, group=contrast.group, **values))
        name = "dose-curves" if start == 0 else f"dose-curves-{start // _CURVES_A_FIGURE + 1}"
        caption = (
            f"Each dot is one {verdict.replicates.noun}. The line is the four-parameter curve, and the band "
            "is the 95% interval of its EC50."
        )
        yield name, caption, pd.concat(points, ignore_index=True), figure


def _curve(
    ax: Axes, verdict: Verdict, contrast: Contrast, wells: pd.DataFrame, measure: str, colours: dict[str, str]
) -> None:
    curve = verdict.curves[contrast.group, measure]
    colour = colours[contrast.group]
    doses = wells["dose"].to_numpy()
    lowest = doses[doses > 0].min()
    span = max(doses.max() / lowest, 10)
    zero = lowest / span**0.2  # a logarithmic axis has no 0, so that dose stands apart on the left
    tints = np.where(wells["group"] == contrast.group, colour, _GREY)
    ax.scatter(np.where(doses > 0, doses, zero), wells[measure], 14, tints, alpha=0.7, linewidths=0)
    ax.set_xscale("log")
    if not curve.note:
        between = np.geomspace(lowest, doses.max(), 200)
        ax.plot(between, curve.at(between), color=colour)
        ax.axvspan(curve.low, curve.high, color=colour, alpha=0.15, linewidth=0)
        ax.axvline(curve.ec50, color=colour, linewidth=0.6)

    decades = 10.0 ** np.arange(np.ceil(np.log10(lowest)), np.floor(np.log10(doses.max())) + 1)
    ticks = list(decades) if len(decades) > 1 else sorted({lowest, doses.max()})
    labels = [f"{tick:g}" for tick in ticks]
    if doses.min() == 0:
        ticks.insert(0, zero)
        labels.insert(0, "0")
    ax.set_xticks(ticks, labels)
    ax.xaxis.set_minor_locator(NullLocator())
    unit = verdict.dose_unit(contrast.group)
    result = "The data fix no EC50" if curve.note else f"EC50 {verdict.ec50(contrast.group, measure)}"
    ax.set_title(f"{_wrapped(contrast.group, 40)}\n{result}")
    ax.set_xlabel(
        _wrapped(f"{verdict.replicates.dose} ({unit})" if unit else str(verdict.replicates.dose), 44)
    )
    ax.set_ylabel(_axis_label(verdict, measure))
    if measure in verdict.shares:
        ax.yaxis.set_major_formatter(StrMethodFormatter("{x:.0%}"))


def _dot_plots(verdict: Verdict, wells: pd.DataFrame, colours: dict[str, str]) -> _Drawings:
    """A panel for each of the clearest measures, with a row for each group or dose."""
    measures = verdict.clearest[:_N_DOT_PLOTS]
    controls = [verdict.replicates.control, verdict.replicates.positive]
    shown = wells[wells["group"].isin([*controls, *(name for one in verdict.shown for name in one[:2])])]
    shown = shown.sort_values("group", key=lambda groups: ~groups.isin(controls), kind="stable")
    has_dose = shown["dose"].notna() & ~shown["group"].isin(controls)
    doses = (shown["dose"].map("{:g}".format) + " " + shown["dose_unit"]).str.rstrip()
    rows, labels = pd.factorize(shown["group"].mask(has_dose, shown["group"] + " " + doses))
    shown = shown[rows < _MOST_DOT_ROWS]
    labels = labels[:_MOST_DOT_ROWS]
    rows = rows[rows < _MOST_DOT_ROWS]

    # Each replicate has a line of its own, where there is room, so that names do not cover each other.
    name_all = len(shown) <= _MOST_NAMED
    sizes = np.bincount(rows)
    texts = [_wrapped(label) for label in labels]
    heights = np.maximum(sizes + 1.0 if name_all else 2.2, [1.2 * text.count("\n") + 2 for text in texts])
    tops = np.cumsum(heights) - heights
    ranks = pd.Series(rows).groupby(rows).cumcount().to_numpy()
    y = tops[rows] + heights[rows] * (ranks + 1) / (sizes[rows] + 1)
    figure = Figure((1.6 + 2.1 * len(measures), 0.9 + 0.115 * heights.sum()), layout="constrained")
    axes = figure.subplots(1, len(measures), sharey=True, squeeze=False)[0]
    for ax, measure in zip(axes, measures, strict=True):
        values = shown[measure].reset_index(drop=True)
        for top, height in zip(tops[::2], heights[::2], strict=True):
            ax.axhspan(top, top + height, color="#f1f3f6", linewidth=0, zorder=0)
        means = values.groupby(rows).mean()
        ax.vlines(means, tops + 0.3, tops + heights - 0.3, color="black", linewidth=0.8)
        ax.scatter(values, y, 13, shown["group"].map(colours).tolist(), alpha=0.8, linewidths=0, zorder=3)
        named = values.dropna().index
        if not name_all:  # the one furthest from its row's mean
            named = (values - means[rows].to_numpy()).abs().dropna().groupby(rows[named]).idxmax()
        for row in named:
            name = shown["replicate"].iloc[row][-24:]
            # A name stands on the side away from the mean, whose bar would cross it.
            offset, align = (-4, "right") if values[row] < means[rows[row]] else (4, "left")
            place = {"textcoords": "offset points", "ha": align, "va": "center"}
            ax.annotate(name, (values[row], y[row]), (offset, 0), size=5.5, **place)
        ax.margins(x=0.2)
        ax.locator_params("x", nbins=4)
        ax.set_xlabel(_axis_label(verdict, measure))
        if measure in verdict.shares:
            ax.xaxis.set_major_formatter(StrMethodFormatter("{x:.0%}"))
    axes[0].set_yticks(tops + heights / 2, texts)
    axes[0].set_ylim(heights.sum(), 0)
    caption = f"Each dot is one {verdict.replicates.noun}, and each bar is a mean."
    if not name_all:
        caption += " The one furthest from its mean is named."
    yield "dots", caption, shown[["replicate", "group", "dose", "dose_unit", *measures]], figure


def _axis_label(verdict: Verdict, measure: str) -> str:
    if measure == "score":
        return "Score (0: negative, 1: positive)"
    name = verdict.name(measure)
    unit = verdict.units.get(measure)
    return _wrapped(name[0].upper() + name[1:] + (f" ({unit})" if unit else ""), 32)


def _wrapped(text: str, width: int = 24) -> str:
    return textwrap.fill(text, width, max_lines=4, placeholder="…")


def _without_blanks(table: pd.DataFrame) -> pd.DataFrame:
    """Without the columns of plates and doses, if there are none."""
    return table.loc[:, (table.notna() & table.ne("")).any()]


def _saved(figure: Figure, kind: str) -> bytes:
    content = io.BytesIO()
    figure.savefig(content, format=kind, dpi=_DPI, metadata={"Date": None} if kind == "svg" else None)
    figure.set_layout_engine("none")  # laying out takes most of the time, and once is enough
    return content.getvalue()
