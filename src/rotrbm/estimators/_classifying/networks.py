"""Between a set of images and a classifier's network: training it, and asking it."""

import math
from typing import NamedTuple

import numpy as np

from ..._errors import InputError, require
from ..._progress import progress
from ...backend import Device, get_backend
from ...classifier import Learned, Split
from ...classifier.network import Network, Sources, choose_powers, cross_fitted, fit_head, head_scores
from ...classifier.network.views import SOURCE_SIDE
from ...images import ImageSet

#: With fewer labels, too few can be held out to tell whether a network helps.
LEAST_LABELS = 50
_HELD_OUT = 0.2
# The training images wait in memory, and of more than this many values a sample is taken.
_MOST_VALUES = 2**28


class Trained(NamedTuple):
    """A network without its head, and the test of it."""

    state: dict
    #: Which of the split's rows the test held out.
    is_held_out: np.ndarray
    #: Their probabilities by the kernel and the network together.
    chances: np.ndarray


def check_trainable(n_labels: int, device: Device) -> None:
    """Refuse now what would fail once the images are encoded."""
    require("torch", "torch", "Training a network")
    get_backend(device)
    if n_labels < LEAST_LABELS:
        raise InputError(f"A network needs at least {LEAST_LABELS} labels, and there are {n_labels}.")


def train_network(
    images: ImageSet,
    learned: Learned,
    split: Split,
    chances: np.ndarray,
    reflections: bool,
    device: Device,
    verbose: bool,
) -> Trained:
    """``learned`` and ``chances`` are what the kernel's cross-validation of the ``split`` gave."""
    from ...classifier.network.training import Trainer, steps_for

    assert learned.predictor is not None
    seed = learned.source.seed
    codes = learned.codes
    is_held_out = _held_out(split)
    most = _MOST_VALUES // (images.shape[3] * min(images.side, SOURCE_SIDE) ** 2)
    used = np.sort(np.random.default_rng(seed).permutation(len(codes))[:most])
    # The kernel has found out whether disturbances take away a nuisance or the signal.
    is_disturbed = bool(learned.predictor.arrays["is_copy"].any())
    sources = _gathered(images.take(split.rows[used]))
    trainer = Trainer(sources, codes[used], len(learned.classes), reflections, is_disturbed, seed, device)

    with progress("Training the network", steps_for(len(used)), verbose) as advance:
        first = trainer.first_stage(np.flatnonzero(~is_held_out[used]), advance)
        state = trainer.second_stage(advance)
    embeddings = embed(Network(first), images.take(split.rows))
    head = fit_head(embeddings[~is_held_out], codes[~is_held_out], len(learned.classes))
    is_tested = is_held_out & split.tested
    test = chances[is_tested], head_scores(head, embeddings[is_tested]), codes[is_tested]
    return Trained(state | {"powers": choose_powers(*test)}, is_tested, cross_fitted(*test))


def embed(network: Network, images: ImageSet) -> np.ndarray:
    """``images`` are as a model takes them."""

    def on_chunk(place: slice, chunk: np.ndarray) -> list[np.ndarray]:
        return [network.embed(_sources(images, place, chunk))]

    return images.map_each(on_chunk, images.chunk_size, parallel=True)[0]


def _held_out(split: Split) -> np.ndarray:
    """The fold that is nearest to the wanted size. With groups, their sizes may differ much."""
    folds, sizes = np.unique(split.folds[split.folds >= 0], return_counts=True)
    misfits = np.abs(np.log(sizes) - math.log(_HELD_OUT * len(split.folds)))
    return split.folds == folds[misfits.argmin()]


def _gathered(images: ImageSet) -> Sources:
    return Sources(*images.map_each(lambda place, chunk: _sources(images, place, chunk)))


def _sources(images: ImageSet, place: slice, chunk: np.ndarray) -> Sources:
    return Sources.of(chunk, None if images.settings is None else images.model_scales(place))
