"""The page of a comparison. It needs no script."""

import base64
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.decomposition import PCA

from .. import __version__
from .._atomic import together, write_file
from .._checks import check_choice
from .._errors import InputError
from .._runs import OutputFolder
from ..analysis import Comparison
from ..analysis.comparing.verdict import p_text
from ..analysis.exploring import pictures
from ..estimators import ImagesLike
from ..images import ImageSet, as_image_set, resized
from ..images.fields import files_read
from ..tables import TableWriter
from ._comparison_figures import Picture, draw
from .rendering import render
from .thumbnails import data_uri

_TILE = 96
_MOST_IN_STRIP = 100
_MOST_ON_MAP = 2_000


def write_comparison(
    path: str | os.PathLike[str],
    comparison: Comparison,
    images: ImagesLike,
    *,
    title: str = "Images",
    figures: Sequence[str] = (),
) -> None:
    """Write what ``analysis.compare`` found as one HTML file that works offline.

    Parameters
    ----------
    path : path-like
    comparison : Comparison
    images : array, or the result of ``read_images`` or ``open_images``
        Those that were compared.
    title : str, default="Images"
    figures : sequence of {"svg", "png", "csv"}, optional
        Also save each of the page's figures beside it in these formats, as ``heatmap``, ``dose-curves`` and
        ``dots``. The CSV file has the values that the figure shows. ``run.json`` lists them, and a file
        that is not on that list, or has changed since, is never replaced.
    """
    path = Path(path)
    images = as_image_set(images)
    page, drawn = render_comparison(comparison, images, title, figures)
    with together():
        write_file(path, page)
        if figures:
            run = f"figures of {path.name}"
            with OutputFolder(path.parent, run, [], files_read(images)).writing():
                save_figures(path.parent, drawn, figures)


def render_comparison(
    comparison: Comparison, images: ImageSet, title: str, figures: Sequence[str]
) -> tuple[bytes, list[Picture]]:
    """The page, and its figures."""
    if not np.array_equal(images.ids, comparison.images["id"]):
        raise InputError("These are not the images that were compared; give the same ones.")
    for suffix in figures:
        check_choice("figures", suffix, ("svg", "png", "csv"))
    details = comparison.details
    replicates = details.verdict.replicates
    palette = [f"#{rgb.tobytes().hex()}" for rgb in pictures.palette(len(replicates.levels))]
    colours = dict(zip(replicates.levels, palette, strict=True))
    drawn = draw(details.verdict, details.profiles.measures, colours, with_png="png" in figures)
    shown = [rows for sides in details.examples.values() for side in sides for rows in side]
    page = render(
        __package__,
        "comparison",
        ["comparison.css"],
        **details._asdict(),
        replicates=replicates,
        title=title,
        p_text=p_text,
        strip=_strip,
        colours=colours,
        drawn=[(picture, base64.b64encode(picture.svg).decode()) for picture in drawn],
        saved=figures,
        map=_profile_map(details.profiles.features),
        ids=images.ids,
        pictures=_pictures(images, np.unique(np.concatenate([*shown, *details.typical.values()]))),
        reading="" if images.settings is None else images.settings.describe(),
        version=__version__,
    )
    return page, drawn


def save_figures(folder: Path, drawn: list[Picture], suffixes: Sequence[str]) -> None:
    for picture in drawn:
        for suffix in suffixes:
            path = folder / f"{picture.name}.{suffix}"
            if suffix == "csv":
                with TableWriter(path) as writer:
                    writer.write(picture.table.reset_index(drop=True))
            else:
                write_file(path, getattr(picture, suffix))


def _pictures(images: ImageSet, rows: np.ndarray) -> dict[int, tuple[str, str]]:
    """Each image in one shared range of brightness, since that may be the difference, and in its own."""
    side = min(images.side, _TILE)
    squares = np.concatenate([resized(images.squares(part), side) for part in images.walk(rows)])
    colour = pictures.is_colour(squares, images.settings)
    own = np.array([pictures.display_range(square, colour) for square in squares[:, None]])
    # One speck of bright dirt must not leave all other images dark.
    shared = np.array([np.percentile(own[:, 0], 10, axis=0), np.percentile(own[:, 1], 90, axis=0)])

    def uri(square: np.ndarray, ends: np.ndarray) -> str:
        return data_uri(pictures.to_screen(square[None], ends, images.inverted)[0], "jpeg")

    return {row: (uri(squares[k], shared), uri(squares[k], own[k])) for k, row in enumerate(rows.tolist())}


def _strip(values: np.ndarray, sides: tuple[np.ndarray, ...]) -> list[tuple[np.ndarray, float]]:
    """For each side, the places of its replicates and of their mean on one axis, from 0 to 1."""
    known = [np.sort(values[side][np.isfinite(values[side])]) for side in sides]
    if not all(map(len, known)):
        return []
    both = np.concatenate(known)
    places = [np.interp(side, [both.min(), both.max()], [0, 1]) for side in known]
    return [(_thinned(side, _MOST_IN_STRIP), side.mean()) for side in places]


def _profile_map(features: np.ndarray) -> dict[str, Any] | None:
    """Two principal components on one scale: each dot's replicate and place, and the axes' ``shares``."""
    known = np.flatnonzero(np.isfinite(features[:, 0]))
    features = features[known]
    if min(features.shape) < 3 or not np.ptp(features, axis=0).any():
        return None
    pca = PCA(2, random_state=0)
    places = pca.fit_transform(features)
    places -= (places.min(axis=0) + places.max(axis=0)) / 2
    places /= np.max(np.abs(places) / [200, 105])  # half the width and height of the picture
    rows = _thinned(np.arange(len(places)), _MOST_ON_MAP)
    dots = zip(known[rows], places[rows].round(1), strict=True)
    return {"dots": dots, "shares": pca.explained_variance_ratio_}


def _thinned(values: np.ndarray, most: int) -> np.ndarray:
    return values[np.linspace(0, len(values) - 1, min(most, len(values))).round().astype(int)]
