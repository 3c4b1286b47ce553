"""The page of a comparison. It needs no script."""

import os
from typing import Any

import numpy as np

from .. import __version__
from .._atomic import atomic_path
from .._errors import InputError
from ..analysis.comparing import verdict
from ..analysis.comparing.comparison import Comparison, details_of
from ..analysis.exploring import pictures
from ..estimators import ImagesLike
from ..images import ImageSet, as_image_set, resized
from ._dot_plots import profile_map, strip
from .rendering import render
from .thumbnails import data_uri

_TILE = 96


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
    collection, details = as_image_set(images), details_of(comparison)
    if not np.array_equal(collection.ids, comparison.images["id"]):
        raise InputError("These are not the images that were compared; give the same ones.")
    profiles, wording = details.profiles, details.wording
    replicates, rng = profiles.replicates, np.random.default_rng(0)
    levels = replicates.levels
    colours = {
        level: f"#{rgb.tobytes().hex()}"
        for level, rgb in zip(levels, pictures.palette(len(levels)), strict=True)
    }

    sections: list[dict[str, Any]] = []
    for contrast in wording.contrasts:
        names = contrast.group, verdict.reference_of(contrast)
        tints = colours[contrast.group], colours.get(contrast.reference or "", "#5d6877")
        sides = []
        for k, telling in enumerate(details.telling[contrast.group]):
            members = np.flatnonzero(np.isin(replicates.of_image, contrast.sides[k]))
            random = rng.permutation(members)[: len(telling) // 2 or 1]
            sides.append({"name": names[k], "colour": tints[k], "telling": telling, "random": random})
        strips = {
            name: strip([values[side] for side in contrast.sides])
            for name, values in profiles.measures.items()
        }
        sections.append(
            {"contrast": contrast, "names": names, "colours": tints, "sides": sides, "strips": strips}
        )

    shown = [
        side[kind] for section in sections for side in section["sides"] for kind in ("telling", "random")
    ]
    page = render(
        __package__,
        "comparison",
        ["comparison.css"],
        title=title,
        words=verdict,
        wording=wording,
        replicates=replicates,
        counts=profiles.counts,
        colours=colours,
        map=profile_map(profiles.features),
        sections=sections,
        typical=details.typical,
        ids=collection.ids,
        pictures=_pictures(collection, np.unique(np.concatenate([*shown, *details.typical.values()]))),
        reading="" if collection.settings is None else collection.settings.describe(),
        version=__version__,
    )
    with atomic_path(path) as temporary:
        temporary.write_bytes(page)


def _pictures(images: ImageSet, rows: np.ndarray) -> dict[int, tuple[str, str]]:
    """Each image in one shared range of brightness, since that may be the difference, and in its own."""
    squares = np.concatenate(
        [resized(images.squares(part), min(images.side, _TILE)) for part in images.walk(rows)]
    )
    colour = pictures.is_colour(squares, images.settings)
    own = np.array([pictures.display_range(square, colour) for square in squares[:, None]])
    # One speck of bright dirt must not leave all other images dark.
    shared = np.array([np.percentile(own[:, 0], 10, axis=0), np.percentile(own[:, 1], 90, axis=0)])

    def uri(square: np.ndarray, ends: np.ndarray) -> str:
        return data_uri(pictures.to_screen(square[None], ends, images.inverted)[0], "jpeg")

    return {row: (uri(squares[k], shared), uri(squares[k], own[k])) for k, row in enumerate(rows.tolist())}
