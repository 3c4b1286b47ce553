"""Affine maps of red, green and blue, and how one is fitted to a batch of images."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

_STEPS = 30
_NEIGHBOURS = 3
# An image that fits this many times worse than the median one may be junk or of a new kind, and is left out.
_REACH = 3
# About the noise of 8 bits. It keeps a map from blowing up a direction in which the colours hardly vary.
_LEAST_VARIANCE = 1e-5
_UPPER = np.triu_indices(3)


@dataclass(frozen=True, eq=False)
class ColourMap:
    """Turns a row of red, green and blue into ``row @ matrix + offset``."""

    matrix: np.ndarray
    offset: np.ndarray

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        """``pixels`` are (n, h, w, 3) in [0, 1]."""
        rows = pixels.reshape(len(pixels), -1, 3) @ self.matrix.astype(np.float32)
        rows += self.offset.astype(np.float32)
        return np.clip(rows, 0, 1, out=rows).reshape(pixels.shape)


class Moments(NamedTuple):
    """The mean colour (n, 3) of each of some images, and the covariance (n, 3, 3) of its pixels."""

    means: np.ndarray
    covariances: np.ndarray

    @classmethod
    def of(cls, pixels: np.ndarray) -> "Moments":
        planes = [np.array(image.reshape(-1, 3).T, float, order="C") for image in pixels]
        means = np.array([plane.mean(axis=1) for plane in planes])
        return cls(means, np.array([np.cov(plane, bias=True) for plane in planes]))

    @classmethod
    def joined(cls, parts: Sequence["Moments"]) -> "Moments":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    @classmethod
    def from_rows(cls, rows: Sequence[Sequence[float]]) -> "Moments":
        table = np.array(rows)
        roots = np.zeros((len(table), 3, 3))
        roots[:, *_UPPER] = roots[:, *_UPPER[::-1]] = table[:, 3:]
        return cls(table[:, :3], roots @ roots)

    def to_rows(self) -> tuple[tuple[float, ...], ...]:
        """Nine numbers for each image: its mean, and the upper triangle of its covariance's square root."""
        table = np.hstack([self.means, _root(self.covariances)[:, *_UPPER]])
        return tuple(map(tuple, table.round(4).tolist()))

    def take(self, rows: np.ndarray) -> "Moments":
        return Moments(self.means[rows], self.covariances[rows])

    def mapped(self, colour_map: ColourMap) -> "Moments":
        matrix = colour_map.matrix
        return Moments(self.means @ matrix + colour_map.offset, matrix.T @ self.covariances @ matrix)

    def pooled(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the covariance of all the images' pixels together."""
        return self.means.mean(axis=0), self.covariances.mean(axis=0) + np.cov(self.means.T, bias=True)

    def points(self) -> np.ndarray:
        """Rows whose distance is about how far one image's pixels must move to become another's."""
        return np.hstack([self.means, _root(self.covariances).reshape(-1, 9)])


def fit_map(batch: Moments, reference: Moments) -> ColourMap:
    """The map that gives a ``batch`` the colours of the ``reference`` images that are most like it.

    To aim at the whole reference would turn a slide of fat into tumour, since a batch has its own mix of
    classes. So each image is paired with the reference images nearest in colour, the map is fitted to those,
    and the pairs are made again, as in the method of iterative closest points. It starts from no change, so a
    batch that has the reference's stain stays much as it is, whatever it shows.
    """
    targets = reference.points()
    colour_map = ColourMap(np.eye(3), np.zeros(3))
    for _ in range(_STEPS):
        neighbours, misfits = _nearest(batch.mapped(colour_map).points(), targets)
        fitted = np.flatnonzero(misfits <= _REACH * np.median(misfits))
        colour_map = _transport(batch.take(fitted), reference.take(neighbours[fitted].ravel()))
    return colour_map


def misfits_of(batch: Moments, reference: Moments) -> np.ndarray:
    """How far each image's colours are from those of its nearest reference images."""
    return _nearest(batch.points(), reference.points())[1]


def evened(batches: list[Moments]) -> Moments:
    """The images of several batches, with the stain of the most typical one.

    The others join it one by one, the most alike first, so that the later ones find more kinds of image.
    """
    everything = Moments.joined(batches)
    common = min(batches, key=lambda batch: misfits_of(everything, batch).mean())
    others = [batch for batch in batches if batch is not common]
    for batch in sorted(others, key=lambda batch: np.median(misfits_of(batch, common))):
        common = Moments.joined([common, batch.mapped(fit_map(batch, common))])
    return common


def _nearest(points: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows of each point's nearest targets, and its mean distance to them."""
    distances = cdist(points, targets)
    count = min(_NEIGHBOURS, len(targets))
    rows = np.argpartition(distances, count - 1, axis=1)[:, :count]
    return rows, np.take_along_axis(distances, rows, axis=1).mean(axis=1)


def _transport(source: Moments, target: Moments) -> ColourMap:
    """The least change that gives one lot of pixels another's moments: the linear Monge-Kantorovich map."""
    source_mean, source_covariance = source.pooled()
    target_mean, target_covariance = target.pooled()
    floor = _LEAST_VARIANCE * np.eye(3)
    root = _root(source_covariance + floor)
    inverse = np.linalg.inv(root)
    matrix = inverse @ _root(root @ (target_covariance + floor) @ root) @ inverse
    return ColourMap(matrix, target_mean - source_mean @ matrix)


def _root(covariances: np.ndarray) -> np.ndarray:
    values, vectors = np.linalg.eigh(covariances)
    scaled = vectors * np.sqrt(np.maximum(values, 0))[..., None, :]
    return scaled @ np.swapaxes(vectors, -1, -2)


class Matching(NamedTuple):
    """The maps that a set is read with."""

    maps: tuple[Callable[[np.ndarray], np.ndarray], ...]
    #: For each file of the catalog, the number of its map, or -1 for none.
    of_files: np.ndarray

    def apply(self, pixels: np.ndarray, files: np.ndarray, inverted: bool = False) -> None:
        """Change in place the ``pixels`` of images from the files with these numbers."""
        for image, number in zip(pixels, self.of_files[files].tolist(), strict=True):
            if number >= 0 and inverted:
                image[:] = 1 - self.maps[number](1 - image[None])[0]
            elif number >= 0:
                image[:] = self.maps[number](image[None])[0]
