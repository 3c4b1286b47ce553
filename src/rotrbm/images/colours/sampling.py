"""The bounded sample of a set that its colours are judged by."""

from dataclasses import replace

import numpy as np
import pandas as pd

from ..imageset import ImageSet
from ..settings import Settings
from .maps import Moments

#: With fewer images, a batch's stain cannot be told from what its images happen to show.
LEAST_IMAGES = 20
MOST_IMAGES = 200
_MOST_CANDIDATES = 50_000
_MOST_FIELDS = 24
_DECODED_PIXELS = 100e6


def sample_of(images: ImageSet, count: int = MOST_IMAGES) -> ImageSet:
    """At most ``count`` of ``images`` in memory, in an order of which any start is a random sample too.

    They are drawn by their ids, so neither the order of the files nor a few more of them change much.
    """
    candidates = images.sample(_MOST_CANDIDATES)
    ids = images.names(candidates)["id"].astype(str).astype(object)
    rows = candidates[np.argsort(pd.util.hash_array(ids), kind="stable")]
    if images.has_files:
        catalog = images.reader.catalog
        own = images.catalog_rows(rows)
        if images.cutouts in ("masks", "points"):  # a whole field is decoded for any one of its objects
            is_affordable = pd.factorize(catalog.file_numbers(own))[0] < _MOST_FIELDS
        else:
            is_affordable = np.cumsum(np.square(catalog.sides[own], dtype=float)) <= _DECODED_PIXELS
        is_affordable[:LEAST_IMAGES] = True
        rows = rows[is_affordable]
    return images.take(rows[:count]).load()


def with_reference(images: ImageSet) -> Settings:
    """The settings for a model of ``images`` to keep: with their colours, if they are stained pictures."""
    settings = images.settings
    assert settings is not None
    if not settings.stained or settings.invert or images.shape[3:] != (3,) or not len(images):
        return replace(settings, colours=None)
    if settings.match_colours and settings.colours:  # these very images must be read alike next time
        return settings
    return replace(settings, colours=Moments.of(sample_of(images).squares(slice(None))).to_rows())
