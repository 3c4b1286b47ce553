"""Groups of like images, without labels."""

from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import ClassVar, Self

import numpy as np
from sklearn.base import ClusterMixin
from sklearn.cluster import KMeans

from .. import _neighbours
from .._checks import Seed, check_count
from .._errors import InputError
from .._parallel import ordered_map
from .._progress import progress
from ..encoder.orbits import unit_length
from ..images import ImageSet, Sliceable
from ._base import ImageEstimator, draw_seed
from ._encoder import InvariantEncoder
from ._holding import HoldsEncoder, encoded
from ._origin import note_fit
from ._schema import Optional, Tensor
from .protocols import Encoder, ImagesLike, PoseEstimator

_AVERAGED_MEMBERS = 48
_ROWS_AT_ONCE = 5_000
_MOST_SPARE = 4


@dataclass(eq=False, repr=False)
class InvariantClustering(ClusterMixin, HoldsEncoder):
    """Spectral clustering of images, whichever way they point.

    The clusters are found on a graph of nearest neighbours among a sample of the images. Any other image
    joins the cluster that its nearest neighbours in that sample vote for.

    Parameters
    ----------
    n_clusters : int, default=None
        ``None`` picks the number, up to 40, whose clusters divide the graph best (by modularity).
    encoder : transformer of images or "precomputed", default=None
        A fitted one is used as it is, and an unfitted one is copied and fitted. By default it is an
        ``InvariantEncoder`` with this estimator's ``reflections``. With "precomputed", ``fit`` and
        ``predict`` take a matrix of features in place of images.
    reflections : bool, default=False
        Treat mirror images as alike.
    n_neighbors : int, default=10
        How many neighbours each image has in the graph.
    max_samples : int, default=10_000
        The most images in the graph.
    random_state : int, RandomState, Generator or None, default=None
        Fixes the sample, the clusters and the default encoder.
    verbose : bool, default=False
        Show progress on stderr.

    Attributes
    ----------
    labels_ : ndarray of shape (n,)
        Each training image's cluster. Clusters are numbered from the largest.
    n_clusters_ : int
        The number of clusters.
    cluster_images_ : ndarray of shape (n_clusters, side, side[, channels])
        The average of each cluster's members (48 at most), aligned if the encoder gives angles. It is
        absent if ``fit`` was given no images.
    encoder_ : fitted model
        The model whose features were clustered.

    References
    ----------
    A. Ng, M. Jordan and Y. Weiss, "On Spectral Clustering: Analysis and an Algorithm", NIPS, 2001.

    Examples
    --------
    >>> from rotrbm.datasets import load_digits_rot
    >>> images = load_digits_rot(copies=1).test.images[:100]
    >>> InvariantClustering(3, random_state=0).fit(images).cluster_images_.shape
    (3, 28, 28)
    """

    n_clusters: int | None = None
    _: KW_ONLY
    encoder: Encoder | str | None = None
    reflections: bool = False
    n_neighbors: int = 10
    max_samples: int = 10_000
    random_state: Seed = None
    verbose: bool = False

    _schema: ClassVar = {
        **ImageEstimator._schema,
        "encoder_": ImageEstimator,
        "labels_": Tensor(("images",)),
        "n_clusters_": int,
        "cluster_images_": Optional(Tensor(())),
        "reference_features_": Tensor(("sample", "features")),
        "reference_labels_": Tensor(("sample",)),
    }

    def fit(self, X: ImagesLike, y: object = None, features: Sliceable | None = None) -> Self:
        """Cluster images ``X``. ``features``, if a fitted ``encoder`` already made them, save that work."""
        with self._fitting():
            images, sample, seed = self._fit_labels(X, features)
            if images.ndim > 2:
                self.cluster_images_ = self._averages(images, sample, seed)
            note_fit(self, "fit", images)
        return self

    def predict(self, X: ImagesLike) -> np.ndarray:
        """The cluster of each new image."""
        images = self._new_rows(X)
        return self._assign(images, np.arange(len(images)), None)

    def _check_settings(self) -> None:
        check_count("n_neighbors", self.n_neighbors)
        check_count("max_samples", self.max_samples, 2)
        if self.n_clusters is not None:
            check_count("n_clusters", self.n_clusters)
        super()._check_settings()

    def _fit_labels(self, X: ImagesLike, features: Sliceable | None) -> tuple[ImageSet, np.ndarray, int]:
        """All of ``fit`` but the pictures. It gives the images, the sample and the seed, which those need."""
        images = self._first_rows(X, features)
        size = min(len(images), self.max_samples)
        if size < max(2, self.n_clusters or 2):
            raise InputError(f"Cannot make {self.n_clusters or 2} clusters of n_samples={size} images.")
        seed = draw_seed(self.random_state)
        sample = np.sort(np.random.default_rng(seed).permutation(len(images))[:size])
        self._fit_encoder(X, images, features, seed)
        self.reference_features_ = encoded(self.encoder_, images, sample, features)
        self.reference_labels_ = self._partition(self.reference_features_, seed)
        self.n_clusters_ = int(self.reference_labels_.max()) + 1
        self.labels_ = np.empty(len(images), self.reference_labels_.dtype)
        self.labels_[sample] = self.reference_labels_
        others = np.setdiff1d(np.arange(len(images)), sample)
        if len(others):
            self.labels_[others] = self._assign(images, others, features)
        return images, sample, seed

    def _partition(self, features: np.ndarray, seed: int) -> np.ndarray:
        graph = _neighbours.neighbour_graph(features, self.n_neighbors)
        most = _neighbours.most_suggested(len(features))
        counts = [self.n_clusters] if self.n_clusters else list(range(2, most + 1))
        vectors = _neighbours.spectrum(graph, max(counts) + _MOST_SPARE, seed)[1]

        def split(count: int, restarts: int) -> np.ndarray:
            kmeans = KMeans(count, n_init=restarts, random_state=seed)
            return kmeans.fit_predict(unit_length(vectors[:, :count]))

        with progress("Clustering", len(counts), bool(self.verbose)) as advance:
            scores = []
            for count in counts:
                scores.append(_neighbours.modularity(graph, split(count, 1)))
                advance()
        # The leading eigenvectors may cut one long class in two before they part two close ones. So a few
        # more clusters are tried too, and joined again.
        count = counts[np.argmax(scores)]
        finer = range(count, min(count + _MOST_SPARE, max(count, len(features) // 10)) + 1)
        tries = [_neighbours.settled(graph, _neighbours.merged(graph, split(n, 3), count)) for n in finer]
        best = max(tries, key=partial(_neighbours.modularity, graph))
        _, labels, sizes = np.unique(best, return_inverse=True, return_counts=True)
        return np.argsort(np.argsort(-sizes, kind="stable"))[labels]

    def _assign(self, images: ImageSet, rows: np.ndarray, features: Sliceable | None) -> np.ndarray:
        count = min(self.n_neighbors, len(self.reference_labels_))
        labels = []
        for block in np.split(rows, range(_ROWS_AT_ONCE, len(rows), _ROWS_AT_ONCE)):
            own = encoded(self.encoder_, images, block, features)
            voters, distances = _neighbours.nearest(own, self.reference_features_, count)
            votes = np.zeros((len(block), self.n_clusters_))
            # By inverse squared distance, so that an image of the sample keeps its own cluster.
            ballots = np.arange(len(block))[:, None], self.reference_labels_[voters]
            np.add.at(votes, ballots, 1 / (distances**2 + 1e-9))
            labels.append(votes.argmax(axis=1))
        return np.concatenate(labels)

    def _averages(self, images: ImageSet, sample: np.ndarray, seed: int) -> np.ndarray:
        def average(cluster: int) -> np.ndarray:
            members = np.random.default_rng(seed).permutation(sample[self.labels_[sample] == cluster])
            chosen = images.squares(np.sort(members[:_AVERAGED_MEMBERS]))
            if isinstance(self.encoder_, InvariantEncoder):
                chosen = self.encoder_._superimposed(chosen)
            elif isinstance(self.encoder_, PoseEstimator):
                chosen = self.encoder_.align(chosen)
            return chosen.mean(axis=0)

        averages = []
        side_by_side = isinstance(self.encoder_, InvariantEncoder) and self.encoder_.device is None
        with progress("Averaging clusters", self.n_clusters_, bool(self.verbose)) as advance:
            for picture in ordered_map(average, range(self.n_clusters_), side_by_side):
                averages.append(picture)
                advance()
        pictures = np.stack(averages)
        return pictures[..., 0] if len(self.image_shape_) == 2 else pictures


def cluster_labels(clustering: InvariantClustering, images: ImageSet, features: Sliceable) -> np.ndarray:
    """The ``labels_`` of a fit, without the work of averaging each cluster's images."""
    with clustering._fitting():
        clustering._fit_labels(images, features)
    return clustering.labels_


def cluster_averages(clustering: InvariantClustering, images: ImageSet) -> np.ndarray:
    """``cluster_images_``, also of a clustering that was fitted on the features of ``images`` alone."""
    if "cluster_images_" in vars(clustering):
        return clustering.cluster_images_
    return clustering._averages(images, np.arange(len(images)), 0)
