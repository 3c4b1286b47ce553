"""The steps that commands share: get a model, open the images as it needs them, and fit it if need be."""

import math
from collections.abc import Sequence
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from .._errors import InputError
from .._provenance import running_command
from .._spreading import is_on_cluster
from ..analysis import keep_reference
from ..analysis.encoding import encode
from ..backend import get_backend
from ..distributed import fit as fit_on_all_ranks
from ..estimators import (
    MODELS,
    REFERENCE_SIZE,
    Assay,
    BaseRBM,
    InvariantClassifier,
    InvariantClustering,
    ObjectEncoder,
    OwnModel,
    Precomputed,
    Remembered,
    check_settings,
    fit_remembering,
    load,
    provenance_of,
    reference_of,
)
from ..images import ImageSet
from ..images.settings import settings_of
from ._console import counted, say
from ._image_job import ImageJob
from ._options import Fitting, Reading

# A single layer has a weight for every pixel, and gains nothing from more than this.
_SINGLE_LAYER_SIZE = 40
# A set this small is decoded once and kept, where it would otherwise be read several times.
_IN_MEMORY_BYTES = 256_000_000
#: The options that a model's constructor calls otherwise.
_PARAMETERS = {"components": "n_components", "rotations": "n_rotations", "epochs": "n_iter"}
_CHOICES = {"polarity": ("auto", "bright", "dark"), "framing": ("auto", "object", "frame")}


class Job(ImageJob):
    """A model and its images. Making one checks the options; no image is touched before ``stack`` is."""

    #: Whether a saved model may match the colours of images that have drifted, without being asked to.
    judges_colours = True

    def __init__(
        self, paths: Sequence[Path], reading: Reading, fitting: Fitting, seed: int, device: str | None
    ) -> None:
        super().__init__(paths, reading)
        self.model_file = paths[0] if len(paths) == 2 else None
        self._fitting = fitting
        self._seed = seed

        given = {name: value for name, value in asdict(fitting).items() if value is not None}
        model: Any = (
            _new_model(given, seed) if self.model_file is None else _saved_model(self.model_file, given)
        )
        if command := running_command():
            command.earlier = provenance_of(model)
        self.assay = model if isinstance(model, Assay) else None
        model = model if self.assay is None else self.assay.model_
        self.classifier = model if isinstance(model, InvariantClassifier) else None
        self.model: OwnModel = model if self.classifier is None else model.encoder_
        self.model.set_params(verbose=False, device=device)
        get_backend(device)
        #: What `fitted` has encoded on its way.
        self.remembered: Remembered | None = None

        self.will_write(fitting.checkpoint)

    def will_save_to(self, path: Path) -> None:
        """Check the model's future ``path``, and keep the checkpoint beside it unless one was named."""
        self.will_write(path)
        if isinstance(self.model, BaseRBM) and self.model.checkpoint is None:
            self.model.checkpoint = path.with_name(path.name + ".checkpoint")

    @cached_property
    def images(self) -> ImageSet:
        """The same for several passes: in memory if they are few and no workers read them, else spooled."""
        small = 4 * math.prod(self.stack.shape) <= _IN_MEMORY_BYTES
        if small and not is_on_cluster():
            return self.stack.load(verbose=True)
        self.stack.reader.keep_originals()
        return self.stack

    def fitted(self, distributed: bool = False) -> OwnModel:
        """The model, fitted on the images unless it came from a file."""
        model = self.model
        if model.__sklearn_is_fitted__():
            return model
        if len(self.stack) < 2:
            raise InputError(
                f"{self.source} holds one image, and a model needs more; to cut objects out of it, "
                "give --masks or --points, --find for nuclei, or --tiles."
            )
        checkpoint = model.get_params().get("checkpoint")
        if checkpoint is not None and checkpoint.exists():
            say(f"Resuming from {checkpoint}")
        # A single layer keeps its own copy of the images, which one here would double.
        images = self.stack if isinstance(model, BaseRBM) else self.images
        model.set_params(verbose=True)
        if distributed:
            fit_on_all_ranks(model, images)
        else:
            self.remembered = fit_remembering(model, images)
        model.set_params(verbose=False)
        if isinstance(model, ObjectEncoder):
            say(f"Preparation: {model.describe_preparation()}.")
        else:
            model.set_params(checkpoint=None)
        return model

    def encode(self, images: ImageSet, label: str = "Encoding") -> np.ndarray:
        """The features of some of the job's own images."""
        model = self.fitted()
        return encode(self.remembered or model, images, label=label, verbose=True)

    def ensure_reference(self, features: np.ndarray | None = None) -> None:
        """Give the model what outlier scores are measured against, if it lacks that."""
        if reference_of(self.model) is not None:
            return
        if len(self.stack) < 2:
            say(f"{self.model_file} holds no sample of its training images, so there is no outlier score.")
            return
        if self.model_file is not None:
            say(f"{self.model_file} holds no sample of its training images; outlier scores compare these.")
        images = vars(self).get("images", self.stack)  # those in memory, if they have been loaded
        if features is None:
            if len(images) > REFERENCE_SIZE:
                images = images.take(images.sample(REFERENCE_SIZE))
            features = self.encode(images, "Sampling for outlier scores")
        keep_reference(self.model, images, features=features)

    def check_cluster_count(self, count: int | None) -> None:
        if count is not None and count > len(self.stack):
            raise InputError(f"--clusters {count} is more than the {counted(len(self.stack), 'image')}.")

    def clustering(self, features: np.ndarray, count: int | None) -> InvariantClustering:
        clustering = InvariantClustering(count, encoder=self.model, random_state=self._seed, verbose=True)
        clustering.fit(self.images, features=features)
        advice = " (set the number with --clusters)" if count is None else ""
        say(f"Made {counted(clustering.n_clusters_, 'cluster')}{advice}.")
        return clustering

    def _open(self) -> ImageSet:
        if self.assay is not None and "reading_" in vars(self.assay):
            return self._open_like(self.assay)
        if self.model_file is not None:
            return self._open_like(self.model if self.judges_colours else settings_of(self.model))
        images = self._open_like(None)
        return self._for_single_layer(images) if isinstance(self.model, BaseRBM) else images

    def _for_single_layer(self, images: ImageSet) -> ImageSet:
        """Small images of bright objects."""
        settings = images.reader.settings
        invert = self._fitting.polarity == "dark"
        if self._fitting.polarity in (None, "auto") and settings.background is not None:
            invert = float(np.mean(settings.background)) > 0.5
        size = self._reading.size or min(settings.size, _SINGLE_LAYER_SIZE)
        return images.adjusted(size=size, invert=invert)


def _new_model(given: dict[str, Any], seed: int) -> Any:
    """An unfitted model. An option that it has no use for is refused."""
    name = given.pop("model", "encoder")
    if name not in MODELS:
        hint = "; a model file goes before IMAGES, without --model" if name.endswith(".rotrbm") else ""
        raise InputError(f"--model takes one of {', '.join(MODELS)}, not {name}{hint}.")
    for option, value in given.items():
        takers = [other for other, cls in MODELS.items() if _applies(option, cls)]
        if name not in takers:
            raise InputError(
                f"{_flag(option, value)} does not apply to --model {name}, only to {', '.join(takers)}."
            )
        if option in _CHOICES and value not in _CHOICES[option]:
            raise InputError(f"--{option} takes one of {', '.join(_CHOICES[option])}, not {value}.")
    cls: Any = MODELS[name]
    model = cls.paper() if given.pop("paper", False) else cls()
    if isinstance(model, BaseRBM):
        given.pop("polarity", None)  # the reader inverts dark objects for these
    model.set_params(**{_PARAMETERS.get(option, option): value for option, value in given.items()})
    check_settings(model.set_params(random_state=seed))
    return model


def _saved_model(path: Path, given: dict[str, Any]) -> Any:
    for option, value in given.items():
        raise InputError(f"{_flag(option, value)} is for fitting, and {path} is fitted; leave one out.")
    model = load(path)
    if isinstance(model, InvariantClustering):
        raise InputError(f"{path} holds a clustering, which gives no features; save its encoder_ instead.")
    if isinstance(vars(model).get("encoder_"), Precomputed):
        raise InputError(f"{path} classifies precomputed features, not images; use it from Python.")
    return model


def _applies(option: str, cls: Any) -> bool:
    if option == "paper":
        return issubclass(cls, BaseRBM)
    return option == "polarity" or _PARAMETERS.get(option, option) in cls().get_params()


def _flag(option: str, value: Any) -> str:
    return f"--no-{option}" if value is False else f"--{option}"
