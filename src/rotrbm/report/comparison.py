"""The page of a comparison. It needs no script."""

import os
from typing import Any

import numpy as np
from sklearn.decomposition import PCA

from .. import __version__
from .._atomic import atomic_path
from .._errors import InputError
from ..analysis import Comparison
from ..analysis.comparing.contrasts import p_text
from ..analysis.exploring import pictures
from ..estimators import ImagesLike
from ..images import ImageSet, as_image_set, resized
from .rendering import render
from .thumbnails import data_uri

_TILE = 96
_MOST_IN_STRIP = 100
_MOST_ON_MAP = 2_000


def write_comparison(
    path: str | os.PathLike[str], comparison: Comparison, images: ImagesLike, *, title: str = "Images"
) -> None:
    """Write what ``analysis.compare`` found as one HTML file that works offline.

    Parameters
    ----------
    path : path-like
    comparison : Comparison
    images : array, or the result of ``read_images`` or ``open_images``
        Those that were compared.
    title : str, default="Images"
    """
    images = as_image_set(images)
    if not np.array_equal(images.ids, comparison.images["id"]):
        raise InputError("These are not the images that were compared; give the same ones.")
    details = comparison.details
    levels = details.replicates.levels
    palette = [f"#{rgb.tobytes().hex()}" for rgb in pictures.palette(len(levels))]
    shown = [rows for sides in details.examples.values() for side in sides for rows in side]
    page = render(
        __package__,
        "comparison",
        ["comparison.css"],
        **details._asdict(),
        title=title,
        p_text=p_text,
        strip=_strip,
        colours=dict(zip(levels, palette, strict=True)),
        map=_profile_map(details.profiles.features),
        ids=images.ids,
        pictures=_pictures(images, np.unique(np.concatenate([*shown, *details.typical.values()]))),
        reading="" if images.settings is None else images.settings.describe(),
        version=__version__,
    )
    with atomic_path(path) as temporary:
        temporary.write_bytes(page)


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
    if min(features.shape) < 3 or not np.ptp(features, axis=0).any():
        return None
    pca = PCA(2, random_state=0)
    places = pca.fit_transform(features)
    places -= (places.min(axis=0) + places.max(axis=0)) / 2
    places /= np.max(np.abs(places) / [200, 105])  # half the width and height of the picture
    rows = _thinned(np.arange(len(places)), _MOST_ON_MAP)
    return {"dots": zip(rows, places[rows].round(1), strict=True), "shares": pca.explained_variance_ratio_}


def _thinned(values: np.ndarray, most: int) -> np.ndarray:
    return values[np.linspace(0, len(values) - 1, min(most, len(values))).round().astype(int)]
