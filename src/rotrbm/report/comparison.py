"""The page of a comparison, on which each number leads back to its cells."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.decomposition import PCA

from .._atomic import together, write_file
from .._checks import check_choice
from .._errors import InputError
from .._runs import OutputFolder
from ..analysis import Comparison
from ..analysis.comparing.verdict import p_text
from ..analysis.exploring import pictures
from ..estimators import ImagesLike
from ..images import ImageSet, as_image_set
from ..images.fields import files_read
from ._comparison_data import data_of, favoured, measures_of, ranked_hits, table_of
from ._comparison_figures import Drawing, draw
from ._comparison_methods import analysis_sentences
from ._comparison_pictures import Cells, pictures_of
from .methods import methods
from .rendering import render
from .thumbnails import data_address

_ASSETS = (
    "comparison.css",
    "pictures.js",
    "replicates.js",
    "plates.js",
    "well.js",
    "enlarged.js",
    "comparison.js",
)
_MEDIA_TYPES = {"svg": "image/svg+xml", "png": "image/png", "csv": "text/csv"}
_MOST_LISTED = 500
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

    The page holds its figures' files, and pictures of each replicate's fields and cells. In a large screen
    those are fewer and smaller, so that they take under 40 MB.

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
    for suffix in figures:
        check_choice("figures", suffix, tuple(_MEDIA_TYPES))
    page, drawn = render_comparison(comparison, images, title)
    with together():
        write_file(path, page)
        if figures:
            run = f"figures of {path.name}"
            with OutputFolder(path.parent, run, [], files_read(images)).writing():
                save_figures(path.parent, drawn, figures)


def render_comparison(
    comparison: Comparison, images: ImageSet, title: str, verbose: bool = False
) -> tuple[bytes, list[Drawing]]:
    """The page, and its figures."""
    if not np.array_equal(images.ids, comparison.images["id"]):
        raise InputError("These are not the images that were compared; give the same ones.")
    details = comparison.details
    verdict = details.verdict
    replicates = verdict.replicates
    wells = table_of(verdict, details.profiles.measures)
    measures = measures_of(verdict, wells, details.profiles.measures.columns)
    palette = [f"#{rgb.tobytes().hex()}" for rgb in pictures.palette(len(replicates.levels))]
    colours = dict(zip(replicates.levels, palette, strict=True))
    drawn = draw(verdict, wells, measures[0], colours)
    profile_map = _profile_map(details.profiles.features)

    scores = details.ranking if verdict.is_scored else None
    typical = {name: rows[replicates.of_image[rows] >= 0] for name, rows in details.typical.items()}
    examples = [rows for sides in details.examples.values() for side in sides for rows in side]
    needed = np.concatenate([np.empty(0, int), *examples, *typical.values()])
    cells = Cells(details.ranking, scores)
    flagged = set(verdict.flagged["field"])
    look, packed = pictures_of(
        images, replicates, cells, needed, favoured(wells, measures[0]), flagged, verbose
    )
    plots = {drawing.name: drawing.panels for drawing in drawn} | {
        "profiles": profile_map and profile_map["panels"]
    }
    data = data_of(verdict, wells, measures, scores) | {"look": look, "pictures": packed, "plots": plots}

    page = render(
        __package__,
        "comparison",
        _ASSETS,
        title=f"{title} by {replicates.by}",
        data=data,
        verdict=verdict,
        replicates=replicates,
        profiles=details.profiles,
        examples=details.examples,
        typical=typical,
        ids=images.ids,
        hits=ranked_hits(wells),
        groups=wells.groupby("group", sort=False)["images"].agg(["size", "sum", "idxmax"]),
        most_listed=_MOST_LISTED,
        p_text=p_text,
        strip=_strip,
        colours=colours,
        figures={drawing.name: (drawing.caption, _addresses(drawing)) for drawing in drawn},
        map=profile_map,
        methods=methods(details.encoder, images, " ".join(analysis_sentences(verdict)), details.seed),
    )
    return page, drawn


def save_figures(folder: Path, drawn: list[Drawing], suffixes: Sequence[str]) -> None:
    for drawing in drawn:
        for suffix in suffixes:
            write_file(folder / f"{drawing.name}.{suffix}", drawing.files[suffix])


def _addresses(drawing: Drawing) -> dict[str, str]:
    return {suffix: data_address(drawing.files[suffix], kind) for suffix, kind in _MEDIA_TYPES.items()}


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
    rows = _thinned(np.argsort(places[:, 0]), _MOST_ON_MAP)
    dots = zip(known[rows], places[rows].round(1), strict=True)
    spots = [known[rows].tolist(), *(places[rows] / [420, 230] + 0.5).round(4).T.tolist()]
    panels = [{"name": "Profiles", "box": [0, 0, 1, 1], "spots": spots}]
    return {"dots": dots, "shares": pca.explained_variance_ratio_, "panels": panels}


def _thinned(values: np.ndarray, most: int) -> np.ndarray:
    return values[np.linspace(0, len(values) - 1, min(most, len(values))).round().astype(int)]
