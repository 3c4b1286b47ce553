"""A classifier of images that learns from a few labels."""

import copy
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d

from ..._checks import Seed, check_choice, check_count
from ..._errors import InputError
from ..._provenance import digest_of_labels
from ...backend import Device
from ...classifier import (
    ADDED_STATE,
    FOLDS,
    STATE,
    Assessment,
    Earlier,
    Learned,
    Opinion,
    Predictor,
    Split,
    UntestableError,
    sample_of_labels,
    upgraded,
)
from ...classifier.network import KERNEL_ALONE, NETWORK_STATE, Network, head_scores
from ...images import ImageSet
from ...images.groups import default_groups
from ...tables.spelling import respelt
from .._adapting import Precomputed
from .._base import ImageEstimator, draw_seed, quiet
from .._holding import HoldsEncoder, encoded
from .._origin import note_fit
from .._reference import lend_sample, reference_of
from .._schema import Optional, Tensor
from ..protocols import Encoder, ImagesLike
from .learner import Learner, blocks_of
from .networks import check_trainable, embed

_MOST_UNLABELLED = 20_000
_SUGGESTIONS_KEPT = 200


@dataclass(eq=False, repr=False)
class InvariantClassifier(ClassifierMixin, HoldsEncoder):
    """Classifies images whichever way they point, from as little as one label a class.

    It learns from the unlabelled images too: labels spread along the graph of nearest neighbours. With many
    labels it also learns which blocks of the features matter. Copies of the labelled images with another
    stain, exposure, focus and scale count as more labels. Its confidence falls for images that are unlike the
    training images.

    With ``network``, a small convolutional network that shares its filters over turns learns from the
    labelled images' pixels too. Labels that it has not seen decide how much it counts, down to nothing.

    Parameters
    ----------
    encoder : transformer of images or "precomputed", default=None
        A fitted or frozen one is used as it is, also by ``clone``, and an unfitted one is copied and fitted.
        By default it is an ``InvariantEncoder`` with this estimator's ``reflections``. With "precomputed",
        every method takes a matrix of features in place of images. Only rotrbm's own encoders can be saved.
    reflections : bool, default=False
        Treat mirror images as alike.
    network : bool, default=False
        Also train the network, which pays from a few hundred labels on, where the arrangement of an object's
        parts decides its class. Fitting it needs the ``torch`` extra and 50 labels. Predicting needs neither.
    device : str or torch.device, default=None
        Where the network is trained. By default that is the CPU.
    random_state : int, RandomState, Generator or None, default=None
        Fixes the samples and the default encoder.
    verbose : bool, default=False
        Show progress on stderr.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels that were given, sorted.
    class_order_ : ndarray of str
        If the labels were given in the labelling page, its classes in the order of their number keys.
    encoder_ : fitted model
        The model whose features are classified. Another library's is its ``transformer``.
    reading_ : dict
        How the training images were read, if they came from ``read_images`` or ``open_images``.
    network_weight_ : float
        How much the network counts, from 0 for nothing to 1 for everything.

    References
    ----------
    D. Zhou, O. Bousquet, T. N. Lal, J. Weston and B. Schölkopf, "Learning with Local and Global
    Consistency", NIPS, 2003.

    Examples
    --------
    >>> import numpy as np
    >>> from rotrbm.datasets import load_digits_rot
    >>> digits = load_digits_rot(copies=1).test[:150]
    >>> labels = np.where(np.arange(150) < 40, digits.labels, -1)
    >>> classifier = InvariantClassifier(random_state=0).fit(digits.images, labels)
    >>> bool(classifier.score(digits.images[40:], digits.labels[40:]) > 0.7)
    True
    >>> bool(classifier.suggest(5).min() >= 40)
    True
    """

    encoder: Encoder | str | None = None
    _: KW_ONLY
    reflections: bool = False
    network: bool = False
    device: Device = None
    random_state: Seed = None
    verbose: bool = False

    _schema: ClassVar = {
        **ImageEstimator._schema,
        "encoder_": ImageEstimator,
        "classes_": Tensor(()),
        "class_order_": Optional(Tensor(())),
        "predictor_": {
            **{name: Tensor(axes) for name, axes in STATE.items()},
            **{name: Optional(Tensor(axes)) for name, axes in ADDED_STATE.items()},
        },
        "network_": Optional(
            {"filters": dict, "reflections": bool, **{k: Tensor(axes) for k, axes in NETWORK_STATE.items()}}
        ),
        "suggestions_": Optional(Tensor(())),
    }

    def fit(
        self,
        X: ImagesLike,
        y: ArrayLike | None = None,
        features: np.ndarray | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Learn from images ``X``, of which those with a ``y`` of "" or -1 have no label.

        ``y`` is by default the labels of what ``read_images`` gave. ``features``, if a fitted ``encoder``
        already made them, save that work. Of over 20,000 unlabelled images, a random sample is used.

        ``groups`` has each image's slide or well, so that the network is weighed on groups that it has not
        seen. By default they are the wells, stacks or fields that ``read_images`` found.
        """
        with self._fitting():
            images = self._first_rows(X, features)
            seed = draw_seed(self.random_state)
            labelled, labels = labelled_part(_labels_of(images, y), len(images))
            split = self._split(images, labelled, labels, groups, seed) if self.network else None
            self._fit_encoder(X, images, features, seed)
            self._learn(images, labelled, labels, features, seed, None, split)
            note_fit(self, "fit", images)
        return self

    def grow(self, X: ImagesLike, y: ArrayLike | None = None) -> Self:
        """Keep all that was learned, and add the images ``X`` with their labels ``y``, as `fit` takes them.

        The encoder stays as it is, and so do a network's filters and weight. An image that the classifier
        already holds takes its new label, and ``round`` is its class ``Round``.
        """
        with self._fitting(fresh=False):
            images = self._new_rows(X)
            labelled, labels = labelled_part(_labels_of(images, y), len(images))
            labels = _as_classes_of(self, labels)
            self._learn(images, labelled, labels, None, draw_seed(self.random_state), earlier_of(self))
            note_fit(self, "grow", images)
        return self

    def predict_proba(self, X: ImagesLike) -> np.ndarray:
        """Each class's probability, (n, n_classes).

        They even out for an image unlike the training images, and are all 0 for a blank one.
        """
        images = self._new_rows(X)
        parts = images.walk(label="Classifying", verbose=bool(self.verbose))
        return np.concatenate([assess(self, images, rows)[1].chances for rows in parts])

    def predict(self, X: ImagesLike) -> np.ndarray:
        """Each image's most probable class, or "" or -1 for a blank image, which has none.

        `rotrbm.analysis.classify` also says which images are unfamiliar.
        """
        chances = self.predict_proba(X)
        return most_probable(self.classes_, chances)

    def score(
        self, X: ImagesLike, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """The accuracy on the images that have a label. ``y`` is as for `fit`."""
        predicted = self.predict(X)
        rows, labels = labelled_part(_labels_of(self._new_rows(X), y), len(predicted))
        if not len(rows):
            raise InputError("None of these images has a label, so there is no accuracy.")
        weights = None if sample_weight is None else np.asarray(sample_weight)[rows]
        return float(accuracy_score(labels, predicted[rows], sample_weight=weights))

    def suggest(self, count: int = 20) -> np.ndarray:
        """Row numbers, in the ``X`` that ``fit`` was given, of the images to label next, the best first.

        They are uncertain, varied, and typical of many others, so they also turn up classes that have no
        label yet. A classifier that was loaded from a file knows its first 200.
        """
        check_is_fitted(self)
        check_count("count", count)
        if count > _SUGGESTIONS_KEPT and "_learned" in vars(self):
            return self._used[self._learned.suggest(count)]
        return self.suggestions_[:count].copy()

    @property
    def network_weight_(self) -> float:
        check_is_fitted(self)
        kernel, network = self.network_["powers"] if "network_" in vars(self) else KERNEL_ALONE
        return float(network / (kernel + network)) if network else 0.0

    def __sklearn_is_fitted__(self) -> bool:
        return "predictor_" in vars(self)

    def _check_settings(self) -> None:
        super()._check_settings()
        check_choice("network", self.network, (False, True))
        if self.network and (self.encoder == "precomputed" or isinstance(self.encoder, Precomputed)):
            raise InputError("network=True learns from pixels, which precomputed features do not have.")

    def _validate_state(self, fitted: dict[str, Any]) -> None:
        fitted["predictor_"].pop("typical_gap", None)  # it scaled a second outlier score of earlier releases
        super()._validate_state(fitted)
        if not ADDED_STATE.keys() <= fitted["predictor_"].keys():
            fitted["predictor_"] = upgraded(fitted["predictor_"], blocks_of(fitted["encoder_"]))
        predictor = fitted["predictor_"]
        if reference_of(fitted["encoder_"]) is None:  # earlier releases stored a second sample
            lend_sample(fitted["encoder_"], predictor["nodes"], predictor["mean"])

    def _learn(
        self,
        images: ImageSet,
        labelled: np.ndarray,
        labels: np.ndarray,
        features: np.ndarray | None,
        seed: int,
        earlier: Earlier | None,
        split: Split | None = None,
    ) -> None:
        used = with_unlabelled(labelled, np.setdiff1d(np.arange(len(images)), labelled), seed)
        features = encoded(self.encoder_, images, used, features)
        learner = Learner(features, self.encoder_, seed, earlier, images.take(used))
        learned = None
        if split is not None:
            split = split._replace(rows=np.searchsorted(used, split.rows))
            reflections = bool(self.reflections or vars(self.encoder_).get("reflections"))
            learned = learner.train_network(split, reflections, self.device, bool(self.verbose))[0]
        if learned is None or len(learned.rows) < len(labelled):
            learned = learner.fit_rows(np.searchsorted(used, labelled), labels)
        self._keep(learned, used)

    def _split(
        self, images: ImageSet, labelled: np.ndarray, labels: np.ndarray, groups: ArrayLike | None, seed: int
    ) -> Split:
        check_trainable(len(labelled), self.device)
        chosen = sample_of_labels(labels, seed)
        if groups is not None:
            if np.shape(groups) != (len(images),):
                raise InputError(f"groups has shape {np.shape(groups)} for {len(images)} images.")
            return Split.of(labelled[chosen], labels[chosen], np.asarray(groups), None, FOLDS, seed)
        every_label = np.full(len(images), "", object)
        every_label[labelled] = labels.astype(str)
        if found := default_groups(images.obs, every_label):
            with suppress(UntestableError):
                return Split.of(labelled[chosen], labels[chosen], found.names, None, FOLDS, seed)
        return Split.of(labelled[chosen], labels[chosen], None, None, FOLDS, seed)

    def _keep(self, learned: Learned, used: np.ndarray) -> None:
        if learned.predictor is None:
            found = "1 class" if len(learned.classes) else "0 classes"
            raise InputError(
                f"A classifier needs labels of at least 2 classes, and got {found}. Label more images."
            )
        self.classes_ = learned.classes
        self.predictor_ = learned.predictor.arrays
        assert isinstance(learned.source, Learner)
        if (network := learned.source.network_for(learned)) is not None:
            self.network_ = network
        self.suggestions_ = used[learned.suggest(_SUGGESTIONS_KEPT)]
        self.encoder_ = copy.copy(self.encoder_)
        lend_sample(self.encoder_, self.predictor_["nodes"], self.predictor_["mean"])
        self._learned = learned
        self._used = used
        taught = zip(used[learned.rows], learned.classes[learned.codes], strict=True)
        self._labels_digest = digest_of_labels(taught)
        if reading := vars(self.encoder_).get("reading_"):  # the encoder decides how files are read
            self.reading_ = reading


def classifier_from(
    model: Encoder,
    learned: Learned,
    rows: np.ndarray | None = None,
    order: Sequence[str] = (),
) -> InvariantClassifier:
    """The classifier that has ``learned`` from the features that ``model`` gave of a set's ``rows``.

    ``order`` has the classes in the order of their number keys.
    """
    classifier = InvariantClassifier(random_state=learned.source.seed)
    classifier.encoder_ = model
    classifier.__dict__.update({name: vars(model).get(name) for name in ("image_shape_", "n_features_in_")})
    classifier._keep(learned, np.arange(len(learned.source.points.features)) if rows is None else rows)
    classifier.network = "network_" in vars(classifier)
    if order:
        classifier.class_order_ = np.array(order, object)
    return classifier


def class_order(classifier: InvariantClassifier) -> list[str]:
    """The classes in the order of their number keys, which is the same in every page."""
    names = [*vars(classifier).get("class_order_", ()), *classifier.classes_]
    return list(dict.fromkeys(respelt(np.array(names, str)).tolist()))


def _as_classes_of(classifier: InvariantClassifier, labels: np.ndarray) -> np.ndarray:
    """Text ``labels`` as the classifier spells them. Numbers stay as they are."""
    if all(isinstance(label, str) for label in (*classifier.classes_, *labels)):
        return respelt(labels, class_order(classifier))
    return labels


def earlier_of(classifier: InvariantClassifier | None) -> Earlier | None:
    """What a `Learner` builds on."""
    if classifier is None:
        return None
    classes = _as_classes_of(classifier, classifier.classes_)
    return Earlier(classes, predictor_of(classifier).arrays, vars(classifier).get("network_"))


def opinion_of_network(classifier: InvariantClassifier, images: ImageSet) -> Opinion | None:
    """It reads the ``images`` only if the classifier has a network that counts."""
    if not classifier.network_weight_:
        return None
    state = classifier.network_
    embeddings = embed(Network(state), classifier._rows(images))
    return Opinion(head_scores(state["head"], embeddings), state["powers"])


def predictor_of(classifier: InvariantClassifier) -> Predictor:
    check_is_fitted(classifier)
    return Predictor(classifier.predictor_)


def assess(
    classifier: InvariantClassifier, images: ImageSet, rows: np.ndarray, features: np.ndarray | None = None
) -> tuple[np.ndarray, Assessment]:
    """The features of one chunk of ``rows``, unless they are given, and what the classifier makes of them.

    A blank image is unfamiliar, and all its chances are 0.
    """
    predictor = predictor_of(classifier)
    encoder = quiet(classifier.encoder_)
    if isinstance(encoder, Precomputed) and features is None:
        features = encoder.transform(images.take(rows))
        return features, predictor.assess(features)
    chunk = images.chunk(rows)
    if features is None:
        features = np.asarray(encoder.transform(chunk), np.float32)
    found = predictor.assess(features, opinion_of_network(classifier, chunk))
    blank = blank_rows(chunk.images)
    found.chances[blank] = 0
    found.unfamiliar[blank] = True
    return features, found


def blank_rows(squares: np.ndarray) -> np.ndarray:
    """Which images have one tone throughout, as an empty, a saturated or a one-pixel image has."""

    def has_one_tone(images: np.ndarray) -> np.ndarray:
        # One axis at a time, since NumPy is very slow to reduce two when a short axis follows them.
        brightest = images.max(axis=1).max(axis=1)
        darkest = images.min(axis=1).min(axis=1)
        return (brightest - darkest).max(axis=1) < 1e-6

    is_blank = has_one_tone(squares[:, squares.shape[1] // 2, None])  # the middle row settles nearly all
    is_blank[is_blank] = has_one_tone(squares[is_blank])
    return is_blank


def most_probable(classes: np.ndarray, chances: np.ndarray) -> np.ndarray:
    """Each row's class, or the sign for no label where no class has a chance."""
    predicted = classes[chances.argmax(axis=1)]
    has_none = ~chances.any(axis=1)
    if not has_none.any():
        return predicted
    return np.where(has_none, "" if classes.dtype.kind in "OU" else np.int64(-1), predicted)


def with_unlabelled(labelled: np.ndarray, others: np.ndarray, seed: int) -> np.ndarray:
    """The rows to learn from: the labelled ones, and a sample of the others."""
    return np.union1d(labelled, np.random.default_rng(seed).permutation(others)[:_MOST_UNLABELLED])


def _labels_of(images: ImageSet, y: ArrayLike | None) -> ArrayLike:
    if y is None:
        y = images.labels
    if y is None:
        raise InputError("InvariantClassifier requires y to be passed, but the target y is None.")
    return y


def labelled_part(y: ArrayLike, n_images: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows that have a label, and those labels."""
    labels = column_or_1d(np.asarray(y, object) if isinstance(y, list) else y, warn=True)
    if len(labels) != n_images:
        raise InputError(f'y has {len(labels)} labels for {n_images} images. Give "" or -1 for no label.')
    column = pd.Series(labels)  # a spreadsheet's has NaN or None in its gaps
    # In an array of text, NumPy has turned -1 into text too.
    rows = np.flatnonzero(column.notna() & ~column.isin(["", -1, "-1"]))
    kept = np.array(labels[rows].tolist()) if labels.dtype == object else labels[rows]
    check_classification_targets(kept)
    return rows, kept
