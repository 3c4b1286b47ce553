"""The report's pictures on Matplotlib axes.

Each function draws on ``ax``, by default a new figure's, and returns it. ``images`` may be an array, or what
``read_images`` or ``open_images`` gives. Names and labels are drawn as they are, never as TeX.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from scipy import ndimage

from ._errors import InputError
from .analysis import Evaluation, Invariance
from .analysis.exploring import pictures
from .analysis.exploring.layout import to_cells
from .analysis.measuring.segmentation import locate
from .analysis.table import pose_of
from .estimators import Encoder, ImagesLike, InvariantClustering, PoseEstimator, cluster_averages, quiet
from .images import as_image_set, resized

__all__ = [
    "alignment",
    "angle_histogram",
    "clusters",
    "confusion",
    "filters",
    "image_map",
    "invariance",
    "neighbours",
    "outliers",
]

_SIDE, _GAP = 64, 3
_MOST_IN_LEGEND = 12


def filters(model: Encoder, count: int = 32, *, ax: Axes | None = None) -> Axes:
    """What the ``count`` strongest learned units respond to."""
    tiles = pictures.filter_pictures(model, count)
    if not len(tiles):
        raise InputError(f"{type(model).__name__} has no filters to draw.")
    return _show(tiles, math.ceil(math.sqrt(2 * len(tiles))), ax, gap=1)


def alignment(model: Encoder, images: ImagesLike, count: int = 12, *, ax: Axes | None = None) -> Axes:
    """The first ``count`` images, above their aligned versions."""
    if not isinstance(model, PoseEstimator):
        raise InputError(f"{type(model).__name__} gives no angles, so it cannot align images.")
    images = as_image_set(images)
    squares = images.squares(slice(count))
    turned = pictures.aligned(model, squares, quiet(model).predict_pose(squares), slice(None), _SIDE)
    both = np.concatenate([resized(squares, _SIDE), turned])
    tiles = pictures.to_screen(both, pictures.display_range(squares), images.inverted)
    return _name_rows(_show(tiles, len(squares), ax), ["input", "aligned"])


def image_map(
    images: ImagesLike, positions: np.ndarray, groups: Any = None, *, across: int = 24, ax: Axes | None = None
) -> Axes:
    """Thumbnails at their ``positions`` from ``analysis.embed``, framed in the colours of their ``groups``.

    The map is ``across`` thumbnails wide at most. Where several images share a place, one is shown.
    """
    images = as_image_set(images)
    if np.shape(positions) != (len(images), 2):
        raise InputError(f"positions has shape {np.shape(positions)} for {len(images)} images.")
    sample = images.sample(5_000)
    cells = to_cells(np.asarray(positions)[sample])
    places, first = np.unique(cells // math.ceil((cells.max() + 1) / across), axis=0, return_index=True)
    rows = sample[first]
    names, codes = np.unique(np.zeros(len(images)) if groups is None else groups, return_inverse=True)
    colours = np.full((1, 3), 200, np.uint8) if groups is None else pictures.palette(len(names))
    width, height = places.max(axis=0) + 1
    tiles = np.full((width * height, _SIDE, _SIDE, 3), 255, np.uint8)
    slots = places[:, 1] * width + places[:, 0]
    tiles[slots] = colours[codes[rows], None, None]
    tiles[slots, 4:-4, 4:-4] = pictures.thumbnails(images, rows, _SIDE - 8)
    ax = _show(tiles, width, ax)
    if groups is not None and len(names) <= _MOST_IN_LEGEND:
        handles = [Patch(color=tuple(colour / 255)) for colour in colours]
        legend = ax.legend(handles, map(_plain, names), loc="center left", bbox_to_anchor=(1, 0.5))
        legend.set_frame_on(False)
    return ax


def clusters(
    clustering: InvariantClustering, images: ImagesLike, members: int = 8, *, ax: Axes | None = None
) -> Axes:
    """A row for each cluster of a fitted ``InvariantClustering``: its average, then some of its members."""
    images = as_image_set(images)
    labels = clustering.labels_
    if len(images) != len(labels):
        raise InputError(f"The clustering was fitted on {len(labels)} images, and these are {len(images)}.")
    averages = cluster_averages(clustering, images)
    averages = pictures.stretched(resized(averages.reshape(*averages.shape[:3], -1), _SIDE), images.inverted)
    tiles = np.full((len(averages), members + 1, *averages.shape[1:]), 255, np.uint8)
    tiles[:, 0] = averages
    for cluster, row in enumerate(tiles):
        chosen = np.random.default_rng(0).permutation(np.flatnonzero(labels == cluster))[:members]
        row[1 : 1 + len(chosen)] = pictures.thumbnails(images, chosen, _SIDE)
    ax = _show(tiles.reshape(-1, *averages.shape[1:]), members + 1, ax)
    ax.set_xticks([_SIDE / 2], ["average"])
    ax.xaxis.tick_top()
    return _name_rows(ax, [f"{cluster} (n = {size:,})" for cluster, size in enumerate(np.bincount(labels))])


def outliers(images: ImagesLike, scores: np.ndarray, count: int = 12, *, ax: Axes | None = None) -> Axes:
    """The ``count`` images with the highest ``scores``, from ``analysis.outlier_scores``."""
    rows = np.argsort(-np.asarray(scores), kind="stable")[:count]
    ax = _show(pictures.thumbnails(as_image_set(images), rows, _SIDE), len(rows), ax)
    ax.set_xticks(_centres(len(rows)), [f"{score:.2f}" for score in np.asarray(scores)[rows]])
    return ax


def neighbours(
    images: ImagesLike,
    queries: Any,
    results: Sequence[pd.DataFrame],
    *,
    centre: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """A row for each query: itself, then the ``results`` of ``analysis.search``, turned to match it.

    With ``centre``, each object is moved to the middle first, so that they superimpose.
    """
    images = as_image_set(images)
    asked = as_image_set(queries)

    def tiles(squares: np.ndarray) -> np.ndarray:
        if centre:
            levels = images.backgrounds(squares)
            shifts = (squares.shape[1] - 1) / 2 - locate(squares, levels[:, 0, 0])[1]
            pairs = zip(squares - levels, shifts, strict=True)
            squares = levels + [
                ndimage.shift(one, (*by, 0), order=1, mode="grid-constant") for one, by in pairs
            ]
        return resized(squares, _SIDE)

    rows = []
    for number, found in enumerate(results):
        squares = tiles(images.squares(np.asarray(found["row"])))
        if (turns := pose_of(found)) is not None:
            squares = replace(turns, angle=-turns.angle).undo(slice(None), squares)
        rows.append(np.concatenate([tiles(asked.squares(slice(number, number + 1))), squares]))
    squares, width = np.concatenate(rows), len(rows[0])
    ax = _show(pictures.to_screen(squares, pictures.display_range(squares), images.inverted), width, ax)
    ax.set_xticks(_centres(width), ["query", *map(str, range(1, width))])
    return ax


def angle_histogram(angles: np.ndarray, bins: int = 24, *, ax: Axes | None = None) -> Axes:
    """How many images point each way: a rose on polar axes, which are the default, and bars on others."""
    ax = _axes(ax, projection="polar")
    step = 360 / bins
    counts = np.bincount(np.rint(np.asarray(angles) / step).astype(int) % bins, minlength=bins)
    unit = math.radians(step) if ax.name == "polar" else step
    ax.bar(np.arange(bins) * unit, counts, width=0.92 * unit)
    if hasattr(ax, "set_theta_zero_location"):
        ax.set_theta_zero_location("N")
    else:
        ax.set(xlabel="angle (degrees)", ylabel="images", xticks=range(0, 360, 90))
    return ax


def invariance(results: Mapping[str, Invariance], *, ax: Axes | None = None) -> Axes:
    """Bars for the results of ``analysis.measure_invariance``, by name. 1 is invariant."""
    ax, width = _axes(ax), 0.8 / len(results)
    for number, (name, result) in enumerate(results.items()):
        heights = [result.gamma_quarter, result.gamma_off_grid, result.recognised]
        ax.bar(np.arange(3) - 0.4 + (number + 0.5) * width, heights, width, label=_plain(name))
    ax.set_xticks(range(3), ["γ, quarter turns", "γ, off-grid", "recognised when turned"])
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=len(results), frameon=False)
    return ax


def confusion(evaluation: Evaluation, *, ax: Axes | None = None) -> Axes:
    """The confusion matrix of ``analysis.evaluate``, shaded by the share of each true class."""
    ax, counts = _axes(ax), evaluation.confusion
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    ax.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    names, size = [_plain(name) for name in evaluation.classes], 9 if len(counts) <= 15 else 6
    ax.set_xticks(range(len(names)), names, rotation=90, fontsize=size)
    ax.set_yticks(range(len(names)), names, fontsize=size)
    ax.set(xlabel="predicted", ylabel="true")
    for i, j in np.argwhere(counts):
        colour = "white" if shares[i, j] > 0.5 else "black"
        ax.text(j, i, str(counts[i, j]), ha="center", va="center", fontsize=size, color=colour)
    return ax


def _axes(ax: Axes | None, **options: Any) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.figure(layout="constrained").add_subplot(**options)


def _show(tiles: np.ndarray, columns: int, ax: Axes | None, gap: int = _GAP) -> Axes:
    ax, sheet = _axes(ax), pictures.mosaic(tiles, columns, gap)
    ax.imshow(np.broadcast_to(sheet, (*sheet.shape[:2], 3)))
    ax.set(xticks=[], yticks=[], frame_on=False)
    ax.tick_params(length=0)
    return ax


def _centres(count: int) -> np.ndarray:
    return np.arange(count) * (_SIDE + _GAP) + _SIDE / 2


def _name_rows(ax: Axes, names: list[str]) -> Axes:
    ax.set_yticks(_centres(len(names)), names)
    return ax


def _plain(name: object) -> str:
    return str(name).replace("$", r"\$")
