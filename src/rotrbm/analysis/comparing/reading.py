"""The one pass over the images: each field is measured, judged and encoded while it is at hand."""

from functools import partial
from typing import IO, NamedTuple

import numpy as np
import pandas as pd

from ..._spreading import spread_rows
from ...estimators import Encoder, Precomputed, Remembered, blank_rows, is_thread_safe, quiet
from ...images import ImageSet
from ...images.fields import read_fields
from ..measuring.measurements import Measurer, measured_names
from ..table import measurer_for
from .flags import Quality, flag_fields, has_fields, quality_of
from .ratios import log_ratios
from .replicates import Replicates
from .scoring import ROWS_AT_ONCE


class FeatureFile:
    """The features of all images, in a file. Unlike one memory map, it lets go of the pages it has read."""

    def __init__(self, file: IO[bytes], is_blank: np.ndarray) -> None:
        file.flush()
        self._file = file
        self.is_blank = is_blank
        self.shape = len(is_blank), file.tell() // (4 * len(is_blank))

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: slice | np.ndarray) -> np.ndarray:
        rows = np.arange(*index.indices(len(self))) if isinstance(index, slice) else index
        features = np.empty((len(rows), self.shape[1]), np.float32)
        blocks = rows // ROWS_AT_ONCE
        for block in np.unique(blocks):
            mapped = np.memmap(self._file, np.float32, "r", shape=self.shape)
            features[blocks == block] = mapped[rows[blocks == block]]
        return features


class Observed(NamedTuple):
    """All that a comparison needs of the pixels."""

    features: FeatureFile
    #: Each replicate's mean measurements.
    measures: pd.DataFrame
    #: All the measurements of the images in the sample.
    sampled: pd.DataFrame
    #: What `flag_fields` gives.
    fields: pd.DataFrame | None
    #: What `log_ratios` gives, of all images.
    ratios: np.ndarray


class _Part(NamedTuple):
    rows: np.ndarray
    features: np.ndarray
    is_blank: np.ndarray
    measurements: pd.DataFrame
    qualities: dict[str, Quality]


def observe(
    encoder: Encoder,
    images: ImageSet,
    replicates: Replicates,
    sample: np.ndarray,
    file: IO[bytes],
    remembered: Remembered | None,
    verbose: bool,
) -> Observed:
    """The features go to ``file``. Those that the fit has ``remembered`` are not encoded again."""
    measurer = measurer_for(encoder, images)
    are_fields = has_fields(images, replicates)
    work = partial(_part, remembered or quiet(encoder), images, measurer, are_fields)
    blanks = []
    sums = []
    counts = []
    sampled = []
    ratios = []
    qualities: dict[str, Quality] = {}
    for part in spread_rows(
        "Measuring and encoding", work, measurer.chunks(), verbose, is_thread_safe(encoder)
    ):
        file.write(part.features.tobytes())
        blanks.append(part.is_blank)
        values = part.measurements[measured_names(part.measurements)].astype(float)
        grouped = values.where(np.isfinite(values)).groupby(replicates.of_image[part.rows])
        sums.append(grouped.sum())
        counts.append(grouped.count())
        sampled.append(part.measurements[np.isin(part.rows, sample)])
        ratios.append(log_ratios(encoder, part.measurements))
        qualities |= part.qualities

    means = pd.concat(sums).groupby(level=0).sum() / pd.concat(counts).groupby(level=0).sum()
    means = means.reindex(range(len(replicates.table)))
    if replicates.table["fields"].notna().all():
        means["objects_per_field"] = (replicates.table["images"] / replicates.table["fields"]).to_numpy()
    fields = flag_fields(images, replicates, qualities, verbose) if are_fields else None
    features = FeatureFile(file, np.concatenate(blanks))
    return Observed(features, means, pd.concat(sampled, ignore_index=True), fields, np.concatenate(ratios))


def _part(
    encoder: Encoder | Remembered, images: ImageSet, measurer: Measurer, are_fields: bool, rows: np.ndarray
) -> _Part:
    if not images.cutouts:
        return _Part(rows, *_encoded(encoder, images, rows), measurer.part(rows), {})
    tables = []
    encoded = []
    qualities = {}
    for field in read_fields(images, rows):
        tables.append(measurer.of_field(field))
        if are_fields:
            qualities[field.name] = quality_of(field.image)
        encoded += [(own, *_encoded(encoder, images, own)) for own in images.walk(field.rows)]
    places, features, is_blank = map(np.concatenate, zip(*encoded, strict=True))
    order = np.argsort(places)
    return _Part(rows, features[order], is_blank[order], measurer.joined(rows, tables), qualities)


def _encoded(
    encoder: Encoder | Remembered, images: ImageSet, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The features at ``rows``, and which of the images are blank."""
    if isinstance(encoder, Precomputed):
        return encoder.matrix[rows], np.zeros(len(rows), bool)
    chunk = images.chunk(rows)
    return np.asarray(encoder.transform(chunk), np.float32), blank_rows(chunk.images)
