"""What learns for a classifier: from a set's features, and for its network from the pixels."""

import copy
import warnings
from collections.abc import Sequence
from functools import cached_property, partial
from typing import Self

import numpy as np

from ..._errors import InputError
from ..._messages import counted
from ..._neighbours import nearest, same_as
from ...backend import Device
from ...classifier import Earlier, Learned, SemiSupervised, Split
from ...classifier.network import Network, fit_head
from ...encoder.disturbing import disturbed
from ...images import ImageSet, as_image_set
from .._base import ImageEstimator, quiet
from .._reference import columns_of
from ..protocols import BlockEncoder, Encoder, ImagesLike
from .networks import Trained, embed, train_network

# Copies must reach beyond the next laboratory to cover it. At 2, the labels often reject them.
_COPY_STRENGTH = 1.4


class Learner(SemiSupervised):
    """Learns from the ``features`` that ``model`` gave of a set, and so knows their blocks.

    Every fit keeps what an ``earlier`` classifier of the same model has learned, with its network. With the
    set's ``images``, it learns from disturbed copies of the labelled ones too, if it ``disturbs``.
    """

    def __init__(
        self,
        features: np.ndarray,
        model: Encoder | None,
        seed: int,
        earlier: Earlier | None = None,
        images: ImagesLike | None = None,
        originals: np.ndarray | None = None,
        disturbs: bool = True,
    ) -> None:
        self._model = model
        self._given = images
        self._network = None if earlier is None else earlier.network
        self._embeddings: dict[int, np.ndarray] = {}
        disturb = None
        is_own = isinstance(model, ImageEstimator) and isinstance(model, BlockEncoder)
        if disturbs and is_own and model is not None and images is not None:
            disturb = partial(_encode_copies, model, self._images, seed)
        super().__init__(features, blocks_of(model), seed, earlier, disturb, originals)

    @cached_property
    def _images(self) -> ImageSet:
        """As the model takes them."""
        assert self._given is not None
        if isinstance(self._model, ImageEstimator):
            return self._model._rows(self._given)
        return as_image_set(self._given)

    @property
    def has_network(self) -> bool:
        return self._network is not None

    def without(self, rows: Sequence[int]) -> Self:
        """A learner that has forgotten the labels which the earlier classifier has for ``rows``."""
        if self._kept is None or not len(rows):
            return self
        learner = copy.copy(self)
        learner._kept = self._kept.take(~np.isin(self._kept.origins, self._originals[list(rows)]))
        return learner

    def n_elsewhere(self, split: Split) -> int:
        """How many of the earlier classifier's labels are of images that the ``split`` lacks."""
        if self._kept is None:
            return 0
        is_here = np.isin(self._kept.origins, self._originals[split.rows])
        return int(np.sum(~self._kept.is_copy & ~is_here))

    def train_network(
        self, split: Split, reflections: bool, device: Device, verbose: bool
    ) -> tuple[Learned, np.ndarray, Trained]:
        """What `cross_validate` gives, and a new network, which every later classifier of this one has."""
        if count := self.n_elsewhere(split):
            raise InputError(
                f"A network learns from the pixels of all labelled images, and {counted(count, 'label')} of "
                "this classifier came from others. Train a new classifier on all of them in one folder."
            )
        learned, chances = self.cross_validate(split.rows, split.labels, split.folds)
        trained = train_network(self._images, learned, split, chances, reflections, device, verbose)
        self._network = trained.state
        self._embeddings = {}
        return learned, chances, trained

    def network_for(self, learned: Learned) -> dict | None:
        """The network, if there is one, with a head for the classes and labels that were ``learned``."""
        if self._network is None or learned.predictor is None:
            return None
        arrays = learned.predictor.arrays
        features = _labelled_features(arrays)
        rows = same_as(features, self.points.features + self.mean)
        found = dict(zip(np.flatnonzero(rows >= 0), self._embedded(rows[rows >= 0]), strict=True))
        if self._earlier is not None and np.any(rows < 0):
            places = nearest(features[rows < 0], _labelled_features(self._earlier.arrays), 1)[0][:, 0]
            found |= zip(np.flatnonzero(rows < 0), self._network["embeddings"][places], strict=True)
        embeddings = np.array([found[number] for number in range(len(rows))])
        head = fit_head(embeddings, arrays["codes"][~arrays["is_copy"]], len(learned.classes))
        return self._network | {"embeddings": embeddings, "head": head}

    def _embedded(self, rows: np.ndarray) -> list[np.ndarray]:
        """The labelling page asks after each label, so an image is embedded only once."""
        assert self._network is not None
        new = np.setdiff1d(rows, list(self._embeddings)).astype(int)
        if len(new):
            embeddings = embed(Network(self._network), self._images.take(new))
            self._embeddings |= zip(new.tolist(), embeddings, strict=True)
        return [self._embeddings[row] for row in rows.tolist()]


def _labelled_features(arrays: dict[str, np.ndarray]) -> np.ndarray:
    examples = np.concatenate([arrays["centre_features"], arrays["other_features"]])
    return examples[~arrays["is_copy"]] + arrays["mean"]


def _encode_copies(model: Encoder, images: ImageSet, seed: int, rows: np.ndarray) -> np.ndarray:
    """The features of a disturbed copy of each of ``rows``."""
    chosen = images.take(rows)

    def on_chunk(place: slice, chunk: np.ndarray) -> np.ndarray:
        copies = disturbed(chunk, np.random.default_rng([seed, place.start]), _COPY_STRENGTH)
        return np.asarray(quiet(model).transform(chosen.chunk(place, copies)))

    with warnings.catch_warnings(action="ignore"):  # that the copies are unlike the training images
        return chosen.map(on_chunk)


def blocks_of(model: Encoder | None) -> list[slice]:
    return [part for part in columns_of(model).values() if part.start is None or part.stop > part.start]
