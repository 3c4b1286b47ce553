"""Groups of like images, without labels."""

import copy
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import ClusterMixin, clone
from sklearn.cluster import KMeans

from .._errors import InputError
from .._progress import progress
from ..encoding import clusters
from ..encoding.orbits import unit_length
from ..encoding.orientation import best_poses, common_template
from ._checks import check_count, draw_seed
from ._encoder import InvariantEncoder
from ._images import ImageEstimator
from ._pose import Pose

_AVERAGED_MEMBERS = 80
_ROWS_AT_ONCE = 5_000


@dataclass(eq=False, repr=False)
class InvariantClustering(ClusterMixin, ImageEstimator):
    """Spectral clustering of images, whichever way they point.

    The clusters are found on a graph of nearest neighbours among a sample of the images. Any other image
    joins the cluster that its nearest neighbours in that sample vote for.

    Parameters
    ----------
    n_clusters : int, default=None
        ``None`` picks the number, up to 40, whose clusters divide the graph best (by modularity).
    encoder : rotrbm model, default=None
        A fitted one is used as it is, and an unfitted one is copied and fitted. By default it is an
        ``InvariantEncoder`` with this estimator's ``reflections``.
    reflections : bool, default=False
        Treat mirror images as alike.
    n_neighbors : int, default=10
    max_samples : int, default=10_000
        The most images in the graph.
    random_state : int, RandomState, Generator or None, default=None
    verbose : bool, default=False

    Attributes
    ----------
    labels_ : ndarray of shape (n,)
        Each training image's cluster. Clusters are numbered from the largest.
    n_clusters_ : int
    cluster_images_ : ndarray of shape (n_clusters_, side, side[, channels])
        The average of each cluster's members (80 at most), aligned with one another.
    encoder_ : fitted model
    """

    n_clusters: int | None = None
    _: KW_ONLY
    encoder: Any = None
    reflections: bool = False
    n_neighbors: int = 10
    max_samples: int = 10_000
    random_state: Any = None
    verbose: bool = False

    def fit(self, X: Any, y: Any = None, features: np.ndarray | None = None) -> Self:
        """Cluster images ``X``. ``features``, if a fitted ``encoder`` already made them, save that work."""
        check_count("n_neighbors", self.n_neighbors)
        check_count("max_samples", self.max_samples, 2)
        if self.n_clusters is not None:
            check_count("n_clusters", self.n_clusters)
        with self._all_or_nothing():
            X = self._check_images(X, reset=True)
            size = min(len(X), self.max_samples)
            if size < max(2, self.n_clusters or 2):
                raise InputError(f"Cannot make {self.n_clusters or 2} clusters of n_samples={size} images.")
            if features is not None and len(features) != len(X):
                raise InputError(f"features has {len(features)} rows for {len(X)} images.")
            features = None if features is None else np.asarray(features)
            seed = draw_seed(self.random_state)
            sample = np.sort(np.random.default_rng(seed).permutation(len(X))[:size])
            self.encoder_ = self._fitted_encoder(X, seed)
            encoded = self._encode(_Conformed(self, X, sample)) if features is None else features[sample]
            self.reference_features_ = np.array(encoded, np.float32)
            self.reference_labels_ = self._partition(self.reference_features_, seed)
            self.n_clusters_ = int(self.reference_labels_.max()) + 1
            self.labels_ = self.reference_labels_ if size == len(X) else self._assign(X, features)
            self.labels_[sample] = self.reference_labels_
            averages = []
            with progress("Averaging clusters", self.n_clusters_, bool(self.verbose)) as advance:
                for cluster in range(self.n_clusters_):
                    averages.append(self._average(X, sample, cluster, seed))
                    advance()
            self.cluster_images_ = np.stack(averages)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The cluster of each new image."""
        return self._assign(self._check_images(X), None)

    def _fitted_encoder(self, X: Any, seed: int) -> Any:
        if self.encoder is None:
            encoder = InvariantEncoder(reflections=self.reflections, random_state=seed, verbose=self.verbose)
            return encoder.fit(_Conformed(self, X))
        if not hasattr(self.encoder, "__sklearn_is_fitted__") or not isinstance(self.encoder, ImageEstimator):
            raise InputError(f"encoder must be one of rotrbm's models; got {type(self.encoder).__name__}.")
        if self.reflections and not getattr(self.encoder, "reflections", False):
            raise InputError("reflections=True needs an encoder that has reflections=True itself.")
        return (
            copy.copy(self.encoder)  # so that fitting the original again changes nothing here
            if self.encoder.__sklearn_is_fitted__()
            else clone(self.encoder).fit(_Conformed(self, X))
        )

    def _encode(self, images: Any) -> np.ndarray:
        return np.asarray(self.encoder_.transform(images))

    def _partition(self, features: np.ndarray, seed: int) -> np.ndarray:
        graph = clusters.neighbour_graph(features, self.n_neighbors)
        counts = (
            [self.n_clusters]
            if self.n_clusters
            else list(range(2, clusters.most_suggested(len(features)) + 1))
        )
        vectors = clusters.spectrum(graph, max(counts), seed)[1]

        def split(count: int, restarts: int) -> np.ndarray:
            return KMeans(count, n_init=restarts, random_state=seed).fit_predict(
                unit_length(vectors[:, :count])
            )

        with progress("Clustering", len(counts), bool(self.verbose)) as advance:
            scores = []
            for count in counts:
                scores.append(clusters.modularity(graph, split(count, 1)))
                advance()
        _, labels, sizes = np.unique(
            split(counts[np.argmax(scores)], 10), return_inverse=True, return_counts=True
        )
        return np.argsort(np.argsort(-sizes, kind="stable"))[labels]

    def _assign(self, X: Any, features: np.ndarray | None) -> np.ndarray:
        labels = np.empty(len(X), np.int64)
        count = min(self.n_neighbors, len(self.reference_labels_))
        for start in range(0, len(X), _ROWS_AT_ONCE):
            rows = np.arange(start, min(start + _ROWS_AT_ONCE, len(X)))
            block = self._encode(_Conformed(self, X, rows)) if features is None else features[rows]
            neighbours, distances = clusters.nearest(block, self.reference_features_, count)
            # By inverse squared distance, so that an image of the sample keeps its own cluster.
            votes = np.zeros((len(rows), self.n_clusters_))
            np.add.at(
                votes,
                (np.arange(len(rows))[:, None], self.reference_labels_[neighbours]),
                1 / (distances + 1e-9),
            )
            labels[rows] = votes.argmax(axis=1)
        return labels

    def _average(self, X: Any, sample: np.ndarray, cluster: int, seed: int) -> np.ndarray:
        members = np.random.default_rng(seed).permutation(sample[self.reference_labels_ == cluster])
        images, encoder = self._load(X, np.sort(members[:_AVERAGED_MEMBERS])), self.encoder_
        if isinstance(encoder, InvariantEncoder):
            # Members agree better on a template of their own than on the encoder's common upright.
            codes, layers = encoder._codes(images), encoder.layers_
            template = common_template(
                codes, layers["templates"], layers["frequencies"], encoder.recipe_["reflections"]
            )
            pose = Pose(*best_poses(codes, template, layers["frequencies"], encoder.recipe_["reflections"]))
            images = pose.undo(slice(None), encoder.prepare(images))
        elif hasattr(encoder, "align"):
            images = encoder.align(images)
        average = images.mean(axis=0)
        return average if len(self.image_shape_) == 3 else average[..., 0]


class _Conformed:
    """Some rows of checked images, conformed only as they are read."""

    lazy, ndim, dtype = True, 4, np.dtype(np.float32)

    def __init__(self, owner: ImageEstimator, images: Any, rows: np.ndarray | None = None) -> None:
        self._owner, self._images = owner, images
        self._rows = np.arange(len(images)) if rows is None else rows
        self.shape = (len(self._rows), *owner._frame)

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, rows: slice | np.ndarray) -> np.ndarray:
        return self._owner._load(self._images, self._rows[rows])
