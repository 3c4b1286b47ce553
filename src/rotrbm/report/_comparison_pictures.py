"""The fields and cells that the page of a comparison shows of each replicate, within a budget of bytes.

One plate of small fields fits whole. With less room, fewer fields are shown, and smaller, and a sample of
the cells goes on a sheet. With still less the channels are blended, and at last only the replicates that
someone is likely to open get pictures.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._progress import progress
from .._spreading import spread
from ..analysis.comparing.replicates import Replicates
from ..images import ImageSet
from ._packing import Picture, shared_scale
from ._replicate_pictures import USUAL_COST, Painter, Request, thinned

#: In bytes of the page. All pictures take so much for each replicate, but within these bounds.
_FOR_EACH = 180_000
_BUDGET = (14_000_000, 38_000_000)
#: What one replicate may get. Less would show nothing.
_ALLOWANCE = (2_500, 2_000_000)
#: A replicate that someone is likely to open gets up to so many times the room of the others.
_FAVOUR = 8
#: The shared scale comes from about so many pixels of each of so many replicates.
_SAMPLED_PIXELS = 100_000
_N_SAMPLED = 12
#: Whole images from this side on are likely to be fields, and are shown larger.
_LARGE_IMAGE = 200


class Cells(NamedTuple):
    """For each image, the value that orders it within its replicate, and its score if there are any."""

    ranking: np.ndarray
    scores: np.ndarray | None


def pictures_of(
    images: ImageSet,
    replicates: Replicates,
    cells: Cells,
    needed: np.ndarray,
    favoured: np.ndarray,
    flagged: set[str],
    verbose: bool,
) -> tuple[dict[str, Any], list[list[Picture]]]:
    """What the page needs to know to show any picture, and each replicate's pictures.

    The images at the rows ``needed`` are always among them. The ``favoured`` replicates, from the first, get
    more room where that is short, and ``flagged`` fields are shown before others.
    """
    owners = replicates.of_image
    order = np.lexsort((cells.ranking, owners))
    members = np.split(order, np.searchsorted(owners[order], np.arange(len(replicates.table) + 1)))[1:-1]
    side = _usual_side(images)
    scale = shared_scale(images, _samples(members, _SAMPLED_PIXELS // side**2))
    is_needed = np.zeros(len(images), bool)
    is_needed[needed] = True
    n_needed = np.array([is_needed[rows].sum() for rows in members])
    allowances = _allowances(n_needed, favoured, scale.n_planes)

    fields = _fields(images, replicates, members, flagged)
    requests = [
        Request(
            allowance,
            rows,
            images.ids[rows].astype(str),
            None if cells.scores is None else cells.scores[rows].astype(float),
            np.flatnonzero(is_needed[rows]),
            own,
        )
        for allowance, rows, own in zip(allowances.tolist(), members, fields, strict=True)
    ]
    results = []
    with progress("Drawing pictures", len(requests), verbose) as advance:
        for pictures in spread("Drawing pictures", Painter(images, scale, side), requests, threads=True):
            results.append(pictures)
            advance(1)
    look = {"channels": scale.channels, "colour": scale.colour, "ends": scale.ends.T.astype(float).tolist()}
    look |= {"tile": 1, "columns": 1, "views": ["original"], "stretch": False, "dark": scale.is_dark}
    look |= {"cutouts": images.cutouts, "large": not images.cutouts and side >= _LARGE_IMAGE}
    return look, results


def _samples(members: list[np.ndarray], count: int) -> list[np.ndarray]:
    """Some images of some replicates, which are in the order of their groups. Neighbours share a field."""
    occupied = np.flatnonzero([len(rows) for rows in members])
    count = min(max(count, 1), 32)
    parts = (np.sort(members[number]) for number in thinned(occupied, _N_SAMPLED))
    return [rows[max(0, len(rows) - count) // 2 :][:count] for rows in parts]


def _allowances(n_needed: np.ndarray, favoured: np.ndarray, n_planes: int) -> np.ndarray:
    """Each replicate's bytes, which are 0 if there is no room for it."""
    count = len(n_needed)
    budget = np.clip(count * _FOR_EACH, *_BUDGET)
    for_needed = n_needed * min(64**2 * n_planes * USUAL_COST, budget / 8 / max(n_needed.sum(), 1))
    budget -= for_needed.sum()

    usual = max(budget / count, _ALLOWANCE[0])
    bonus = np.clip(_FOR_EACH - usual, 0, (_FAVOUR - 1) * usual)
    favoured = favoured[: int(budget / 6 // max(bonus, 1))]
    each = (budget - bonus * len(favoured)) / count
    allowances = np.full(count, min(each, _ALLOWANCE[1]), float)
    if each < _ALLOWANCE[0]:
        first = pd.unique(np.concatenate([np.flatnonzero(n_needed), favoured, np.arange(count)]))
        allowances[:] = 0
        allowances[first[: int(each * count // _ALLOWANCE[0])]] = _ALLOWANCE[0]
    allowances[favoured] += bonus
    return (allowances + for_needed).astype(int)


def _fields(
    images: ImageSet, replicates: Replicates, members: list[np.ndarray], flagged: set[str]
) -> Iterator[list[tuple[str, tuple[int, int], np.ndarray]]]:
    """Each replicate's fields: the flagged ones, and then from the fullest. Whole images have none."""
    if not images.cutouts:
        yield from ([] for _ in members)
        return
    catalog = images.reader.catalog
    names = catalog.fields().index
    places = catalog.places()
    of_image = names.get_indexer(images.obs["field"])
    listed = pd.Series(names.get_indexer(replicates.of_field.index)).groupby(replicates.of_field.to_numpy())
    of_replicate = listed.agg(list).to_dict()
    names = names.tolist()
    for number, rows in enumerate(members):
        order = np.argsort(of_image[rows], kind="stable")
        own, starts = np.unique(of_image[rows][order], return_index=True)
        ranks = dict.fromkeys(of_replicate.get(number, []), order[:0])
        ranks.update(zip(own.tolist(), np.split(order, starts)[1:], strict=True))
        best = sorted(ranks, key=lambda field: (names[field] not in flagged, -len(ranks[field])))
        yield [(names[field], places[field], ranks[field]) for field in best]


def _usual_side(images: ImageSet) -> int:
    """The side that most images fit, in their files' pixels."""
    if not images.has_files:
        return images.side
    if images.cutouts == "tiles":
        return images.reader.settings.tiles or images.side
    side = math.ceil(np.percentile(images.reader.catalog.sides[images.catalog_rows(slice(None))], 90))
    return min(side, images.reader.settings.window or side)
