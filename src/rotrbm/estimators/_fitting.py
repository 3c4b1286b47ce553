"""The steps of a single-layer model's fit, from checking its settings to its last epoch."""

import math
import os
import warnings
import zlib
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._checks import check_choice, check_count, check_number
from .._errors import DivergenceError, InputError
from .._messages import counted
from .._progress import progress
from ..geometry import gradient_histogram
from ..geometry.frame import disc
from ..images import ImageSet
from ..rbm.batches import TrainingData
from ..rbm.machine import Machine
from ..rbm.parameters import Parameters, glorot
from ..rbm.training import SCHEDULES, EarlyStopping, Hyperparameters, Orientation, Trainer
from ._checkpoint import Checkpoint
from ._single_layer import SingleLayer

PAPER = {
    "n_components": 500,
    "n_iter": 100,
    "batch_size": 200,  # not given; chosen on validation data
    "learning_rate": 0.003,
    "schedule": "constant",
    "momentum": 0.9,
    "initial_momentum": 0.5,
    "weight_decay": 0.0,
    "sparsity": "bias",
    "sparsity_target": 0.1,
    "sparsity_weight": 0.003,
    "n_rotations": 4,
    "kl_weight": 100.0,
    "inference": "every_step",
    "corners": "keep",
}
_SWITCHES = ("persistent", "centred", "learn_variance", "early_stopping", "reflections", "share_gradients")
_CHOICES = {
    "visible": ("bernoulli", "gaussian"),
    "schedule": tuple(SCHEDULES),
    "sparsity": ("auto", "weights", "bias"),
    "inference": ("lazy", "every_step"),
    "corners": ("auto", "keep"),
}
# Corners count as blank if they hold less than this share of all intensity.
_MOST_IN_CORNERS = 2e-3
# A short fit has learned little if its filters moved by less than this share of their random start.
_LEAST_MOVED = 0.5
_FEW_UPDATES = 1_000


def check_settings(settings: dict[str, Any]) -> None:
    for name, value in settings.items():
        if name in _SWITCHES:
            check_choice(name, value, (False, True))
        elif name in _CHOICES:
            check_choice(name, value, _CHOICES[name])
        elif name.startswith("n_") or name in ("cd_steps", "batch_size"):
            check_count(name, value, 0 if name == "n_iter" else 1, auto=name == "batch_size")
        elif name in ("momentum", "initial_momentum", "sparsity_target", "validation_fraction"):
            check_number(name, value, below=1)
        elif name in ("learning_rate", "weight_decay", "sparsity_weight", "kl_weight"):
            check_number(name, value, auto=name == "learning_rate")
    if settings["learn_variance"] and settings["visible"] != "gaussian":
        raise InputError('learn_variance is for Gaussian units. Set visible="gaussian", or leave it out.')
    if settings["early_stopping"] and not settings["validation_fraction"]:
        raise InputError("early_stopping needs images to hold out. Set validation_fraction, say to 0.1.")
    if not isinstance(settings["checkpoint"], str | os.PathLike | None):
        raise InputError(f"checkpoint must be the path of a file, or None; got {settings['checkpoint']!r}.")
    if settings["centred"] and not settings.get("share_gradients", True):
        raise InputError(
            "centred needs share_gradients=True: one pair of biases cannot centre separate slices. "
            "Leave one of the two settings out."
        )


def batch_size(settings: dict[str, Any], n_images: int) -> int:
    given = settings["batch_size"]
    return min(100, max(10, n_images // 50)) if given == "auto" else int(given)


def automatic_rate(settings: dict[str, Any], n_images: int, n_visible: int) -> float:
    # Features classify best well before reconstruction stops improving, so longer runs step more gently.
    steps = max(settings["n_iter"], 1) * math.ceil(n_images / batch_size(settings, n_images))
    rate = min(0.03, max(0.0015, 1500 / (steps * math.sqrt(n_images))))
    # A step moves a unit's input further the more pixels there are, and the wider their range.
    for_size = min(1.0, math.sqrt(784 / n_visible))
    return rate * (for_size * (0.1 if settings["visible"] == "gaussian" else 1))


def resolve(settings: dict[str, Any], n_views: int, **decided: Any) -> Hyperparameters:
    """The trainer's settings, as plain Python values: a NumPy float64 would widen float32 arrays."""
    names = settings.keys() & {field.name for field in fields(Hyperparameters)}
    same = {name: np.asarray(settings[name]).item() for name in names}
    if same.get("sparsity") == "auto":
        same["sparsity"] = "weights"
    return Hyperparameters(n_epochs=settings["n_iter"], prior=_prior(settings, n_views), **same | decided)


def _prior(settings: dict[str, Any], size: int) -> tuple[float, ...] | None:
    if settings.get("orientation_prior") is None:
        return None
    prior = np.asarray(settings["orientation_prior"], float)
    if prior.shape != (size,) or not (prior.min() >= 0 and 0 < prior.sum() < np.inf):
        raise InputError(f"orientation_prior must be {size} weights, none negative and not all zero.")
    if not settings["kl_weight"]:
        raise InputError("orientation_prior has no effect while kl_weight is 0. Set kl_weight, say to 10.")
    return tuple(prior / prior.sum())


def standardisation(images: ImageSet, gaussian: bool) -> tuple[np.ndarray, np.ndarray]:
    """The offset and scale per channel that give Gaussian units unit variance."""
    channels = images.shape[3]
    if not gaussian:
        return np.zeros(channels, np.float32), np.ones(channels, np.float32)
    pixels = images.spread_sample().reshape(-1, channels)
    mean = pixels.mean(axis=0, dtype=np.float64)
    deviation = pixels.std(axis=0, dtype=np.float64)
    return mean.astype(np.float32), np.where(deviation > 0, deviation, 1).astype(np.float32)


def initialise(layer: SingleLayer, images: ImageSet, seed: int) -> None:
    machine = layer.machine
    parameters = machine.parameters
    weights = glorot(np.random.default_rng(seed), parameters.layout.weights)
    parameters.weights[...] = machine.backend.asarray(weights)
    if layer.variant.turns:
        parameters.weights[1:] = parameters.weights[0]  # Lemma 1's base case
    if machine.gaussian:  # from c = 0, hidden units would learn the mean image first, and stay on for good
        mean = machine.backend.asarray(layer.to_rows(images.spread_sample()).mean(axis=0, keepdims=True))
        parameters.visible_bias[...] = mean if machine.pools else machine.action.views(mean).mean(1)


def training_data(
    layer: SingleLayer, images: ImageSet, angles: np.ndarray | None, pixels: slice | np.ndarray
) -> TrainingData:
    group = layer.variant.group
    orientations = None
    if angles is not None:
        orientations = group.nearest(angles)
    elif layer.variant.orientation is Orientation.GIVEN:
        orientations = images.map(lambda place, chunk: gradient_histogram(chunk, group).argmax(axis=1))
    return TrainingData(len(images), lambda rows: layer.to_rows(images[rows])[:, pixels], orientations)


@dataclass(frozen=True)
class BlankCorners:
    """Training without the pixels outside the inscribed disc, which are a fifth of the work.

    ``kept`` lists the other entries of a flat image. The fitted machine still covers the whole frame: at the
    corners it has no weights, and the ``bias`` that gives their mean.
    """

    kept: np.ndarray
    bias: float

    @classmethod
    def of(cls, images: np.ndarray) -> "BlankCorners | None":
        """The corners of (n, side, side, channels) images in [0, 1], unless something is there."""
        inside = disc(images.shape[1])
        corners = images[:, ~inside]
        lit = float(corners.sum())
        if not corners.size or lit >= _MOST_IN_CORNERS * float(images.sum()):
            return None
        kept = np.flatnonzero(np.repeat(inside, images.shape[3]))
        return cls(kept, math.log((max(lit, 0) + 1) / (corners.size - lit + 1)))

    def cut_from(self, whole: Machine) -> Machine:
        """A copy of ``whole`` that takes only the kept entries. Its views must be permutations."""
        old = whole.parameters
        kept = whole.backend.indices(self.kept)
        weights = old.weights[..., kept]
        bias = old.visible_bias[..., kept]
        new = Parameters(replace(old.layout, weights=weights.shape, visible_bias=bias.shape), whole.backend)
        new.weights[...] = weights
        new.hidden_bias[...] = old.hidden_bias
        new.visible_bias[...] = bias
        return Machine(whole.action.restricted(self.kept), new, gaussian=False)

    def put_back(self, cut: Parameters, whole: Parameters) -> None:
        """Overwrite ``whole`` with what ``cut`` has learned."""
        kept = whole.backend.indices(self.kept)
        whole.weights[...] = 0
        whole.weights[..., kept] = cut.weights
        whole.hidden_bias[...] = cut.hidden_bias
        whole.visible_bias[...] = self.bias
        whole.visible_bias[..., kept] = cut.visible_bias


def train(
    trainer: Trainer,
    data: TrainingData,
    n_epochs: int,
    stopping: EarlyStopping | None,
    checkpoint: Checkpoint | None,
    verbose: bool,
) -> list[dict[str, Any]]:
    """Train for ``n_epochs`` in all, less those that the checkpoint has. Return the record of each."""
    history = checkpoint.resume(trainer, stopping) if checkpoint else []
    if trainer.ranks.size > 1:
        _check_ranks(trainer, data, len(history))
    if trainer.ranks.rank > 0:  # every rank reads the checkpoint, but only one writes it or shows progress
        checkpoint = None
        verbose = False
    with progress("Training", n_epochs - len(history), verbose) as advance:
        try:
            for record in trainer.epochs(data, n_epochs - len(history)):
                history.append(record)
                if stopping:
                    record["validation_error"] = stopping.validate()
                    if stopping.exhausted:
                        break
                if checkpoint:
                    checkpoint.write_if_due(trainer, stopping, history)
                advance(note=f"error {record['error']:.4f}")
        except DivergenceError:
            if checkpoint:
                checkpoint.remove()  # resuming would only diverge again
            raise
    if stopping:
        trainer.machine.parameters.flat[...] = trainer.backend.asarray(stopping.best)
    if checkpoint:
        checkpoint.remove()
    return history


def warn_if_untrained(first: np.ndarray, last: np.ndarray, n_updates: int) -> None:
    """``first`` and ``last`` are the weights before and after the fit, with a row for each filter."""
    if not 0 < n_updates < _FEW_UPDATES or first.shape[-2] < 2:
        return
    change = last - first
    change -= change.mean(axis=-2, keepdims=True)  # all filters take on the mean image first, and alike
    if np.linalg.norm(change) < _LEAST_MOVED * np.linalg.norm(first):
        warnings.warn(
            f"After only {counted(n_updates, 'update')}, the filters are still mostly the noise that they "
            "started as. Train for more epochs (n_iter, or --epochs), in smaller batches, or on more images.",
            ConvergenceWarning,
            stacklevel=4,
        )


def _check_ranks(trainer: Trainer, data: TrainingData, n_epochs_done: int) -> None:
    sample = data.load(np.unique(np.linspace(0, data.n_rows - 1, 16).astype(int)))
    settings = repr((trainer.settings, trainer.machine.parameters.layout)).encode()
    summary = [data.n_rows, zlib.crc32(sample.tobytes()), zlib.crc32(settings), n_epochs_done]
    if not trainer.ranks.agrees(summary):
        raise InputError(
            "The ranks differ in their images, settings or checkpoint. Give every rank the same, "
            "on a file system that they share."
        )
