"""The steps that commands share: get a model, open the images as it needs them, and fit it if need be."""

import math
from dataclasses import asdict
from functools import cached_property
from pathlib import Path

import numpy as np

from .._errors import InputError
from ..analysis import keep_reference
from ..distributed import fit as fit_on_all_ranks
from ..estimators import BaseRBM, InvariantClustering, InvariantEncoder, reference_of
from ..images import ImageSet
from ..io import open_images
from ._console import counted, say
from ._models import new_model, saved_model
from ._options import Fitting, Reading
from ._outputs import check_file

# A single layer has a weight for every pixel, and gains nothing from more than this.
_SINGLE_LAYER_SIZE = 40
# A set this small is decoded once and kept, where it would otherwise be read several times.
_IN_MEMORY_BYTES = 256_000_000


class Job:
    """A model and its images. Making one checks the options; no image is touched before ``stack`` is."""

    def __init__(
        self, paths: list[Path], reading: Reading, fitting: Fitting, seed: int, device: str | None
    ) -> None:
        if len(paths) > 2:
            raise InputError(
                f"Expected IMAGES, or MODEL and IMAGES, and got {len(paths)} paths; "
                "give the folder that holds the images, not each file."
            )
        if paths[-1].suffix == ".rotrbm":
            raise InputError(f"{paths[-1]} is a model, where IMAGES should be; give MODEL, then IMAGES.")
        self.source, self.model_file = paths[-1], paths[0] if len(paths) == 2 else None
        self.model, self.classifier = (
            (new_model(fitting, seed, device), None)
            if self.model_file is None
            else saved_model(self.model_file, fitting, device)
        )
        self._reading, self._fitting, self._seed = reading, fitting, seed
        named = (*paths, reading.masks, reading.points, reading.labels)
        #: What no output may overwrite.
        self.inputs = [Path(path).expanduser() for path in named if path and _exists(path)]
        if fitting.checkpoint is not None:
            check_file(fitting.checkpoint, self.inputs)

    def will_save_to(self, path: Path) -> None:
        """Check the model's future ``path``, and keep the checkpoint beside it unless one was named."""
        check_file(path, self.inputs)
        if not isinstance(self.model, BaseRBM):
            return
        if self.model.checkpoint is None:
            self.model.checkpoint = path.with_name(path.name + ".checkpoint")
        elif Path(self.model.checkpoint).resolve() == path.resolve():
            raise InputError(f"--checkpoint and the model cannot both be {path}; give another checkpoint.")

    @cached_property
    def stack(self) -> ImageSet:
        like = None if self.model_file is None else self.model
        stack = open_images(self.source, like=like, verbose=True, **asdict(self._reading))
        if like is None and not isinstance(self.model, InvariantEncoder):
            stack = self._for_single_layer(stack)
        for skipped in stack.skipped:
            say(f"Skipped {skipped.id}: {skipped.reason}")
        classes = 0 if stack.labels is None else len(set(stack.labels.tolist()) - {""})
        labels = f", with {counted(classes, 'different label')}" if classes else ""
        left_out = f"; skipped {counted(len(stack.skipped), 'file')}" if stack.skipped else ""
        say(f"Found {counted(len(stack), 'image')} in {self.source}{labels}{left_out}.")
        say(stack.reader.settings.describe())
        return stack

    @cached_property
    def images(self) -> ImageSet:
        """The images for several passes: in memory if they are few, and otherwise the lazy stack."""
        small = 4 * math.prod(self.stack.shape) <= _IN_MEMORY_BYTES
        return self.stack.load(verbose=True) if small else self.stack

    def fitted(self, distributed: bool = False) -> InvariantEncoder | BaseRBM:
        """The model, fitted on the images unless it came from a file."""
        model = self.model
        if model.__sklearn_is_fitted__():
            return model
        if len(self.stack) < 2:
            raise InputError(
                f"{self.source} holds one image, and a model needs more; to cut objects out of it, "
                "give --masks or --points."
            )
        if (checkpoint := model.get_params().get("checkpoint")) is not None and checkpoint.exists():
            say(f"Resuming from {checkpoint}")
        model.set_params(verbose=True)
        # A single layer keeps its own copy of the images, which one here would double.
        source = self.stack if isinstance(model, BaseRBM) else self.images
        if distributed:
            fit_on_all_ranks(model, source)
        else:
            model.fit(source)
        model.set_params(verbose=False, **({} if checkpoint is None else {"checkpoint": None}))
        if isinstance(model, InvariantEncoder):
            say(f"Preparation: {model.describe_preparation()}.")
        return model

    def ensure_reference(self, features: np.ndarray | None = None) -> None:
        """Give the model what outlier scores are measured against, if it lacks that."""
        if reference_of(self.model) is not None:
            return
        if len(self.stack) < 2:
            say(f"{self.model_file} holds no sample of its training images, so there is no outlier score.")
            return
        if self.model_file is not None:
            say(f"{self.model_file} holds no sample of its training images; outlier scores compare these.")
        loaded = self.model_file is None and (not isinstance(self.model, BaseRBM) or "images" in vars(self))
        images = self.images if loaded else self.stack
        keep_reference(self.model, images, features=features, verbose=True)

    def check_cluster_count(self, count: int | None) -> None:
        if count is not None and count > len(self.stack):
            raise InputError(f"--clusters {count} is more than the {counted(len(self.stack), 'image')}.")

    def clustering(self, features: np.ndarray, count: int | None) -> InvariantClustering:
        clustering = InvariantClustering(count, encoder=self.model, random_state=self._seed, verbose=True)
        clustering.fit(self.images, features=features)
        chosen = " (set the number with --clusters)" if count is None else ""
        say(f"Made {counted(clustering.n_clusters_, 'cluster')}{chosen}.")
        return clustering

    def _for_single_layer(self, stack: ImageSet) -> ImageSet:
        """Small images of bright objects."""
        settings, polarity = stack.reader.settings, self._fitting.polarity or "auto"
        on_light = settings.background is not None and float(np.mean(settings.background)) > 0.5
        return stack.adjusted(
            size=self._reading.size or min(settings.size, _SINGLE_LAYER_SIZE),
            invert=on_light if polarity == "auto" else polarity == "dark",
        )


def _exists(path: str | Path) -> bool:
    try:
        return Path(path).expanduser().exists()
    except (OSError, RuntimeError):  # --labels may be a pattern that is no possible name
        return False
