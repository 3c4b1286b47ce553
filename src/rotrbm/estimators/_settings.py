"""The checks of the single-layer models' settings, and what "auto" resolves to."""

import math
import os
from dataclasses import fields
from typing import Any

import numpy as np

from .._checks import check_choice, check_count, check_number
from .._errors import InputError
from ..rbm.training import Hyperparameters, Orientation
from ..rbm.training.schedules import SCHEDULES

PAPER = {
    "n_components": 500,
    "n_iter": 100,
    "batch_size": 200,  # not given; chosen on validation data
    "learning_rate": 0.003,
    "schedule": "constant",
    "momentum": 0.9,
    "initial_momentum": 0.5,
    "weight_decay": 0.0,
    "sparsity_target": 0.1,
    "sparsity_weight": 0.003,
    "n_rotations": 4,
    "kl_weight": 100.0,
    "inference": "every_step",
    "corners": "keep",
}
_CHOICES = dict.fromkeys(
    ("persistent", "centred", "learn_variance", "early_stopping", "reflections", "share_gradients"),
    (False, True),
) | {
    "visible": ("bernoulli", "gaussian"),
    "schedule": tuple(SCHEDULES),
    "sparsity": ("bias", "weights"),
    "inference": ("lazy", "every_step"),
    "corners": ("auto", "keep"),
}


def check(settings: dict[str, Any]) -> None:
    for name, value in settings.items():
        if name in _CHOICES:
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
    return rate * (min(1.0, math.sqrt(784 / n_visible)) * (0.1 if settings["visible"] == "gaussian" else 1))


def resolve(
    settings: dict[str, Any], orientation: Orientation, n_views: int, **decided: Any
) -> Hyperparameters:
    """The trainer's settings, as plain Python values: a NumPy float64 would widen float32 arrays."""
    names = settings.keys() & {field.name for field in fields(Hyperparameters)}
    same = {name: np.asarray(settings[name]).item() for name in names}
    return Hyperparameters(
        orientation=orientation,
        n_epochs=settings["n_iter"],
        sparsity_moves_weights=settings.get("sparsity") == "weights",
        lazy_inference=settings.get("inference") == "lazy",
        prior=_prior(settings, n_views),
        **same | decided,
    )


def _prior(settings: dict[str, Any], size: int) -> tuple[float, ...] | None:
    if settings.get("orientation_prior") is None:
        return None
    prior = np.asarray(settings["orientation_prior"], float)
    if prior.shape != (size,) or not (prior.min() >= 0 and 0 < prior.sum() < np.inf):
        raise InputError(f"orientation_prior must be {size} weights, none negative and not all zero.")
    if not settings["kl_weight"]:
        raise InputError("orientation_prior has no effect while kl_weight is 0. Set kl_weight, say to 10.")
    return tuple(prior / prior.sum())
