"""The file that lets a killed fit go on: safetensors, with the history and the fit's identity as JSON."""

import hashlib
import json
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import save as serialise

from .._atomic import write_file
from .._errors import InputError
from ..images import ImageSet
from ..rbm.training import EarlyStopping, Trainer
from ._files import read_tensors

_FORMAT = "rotrbm checkpoint 1"
# Training goes on for this many times as long as a write took before the next is due.
_WORK_PER_WRITE = 50
# These may change between a killed fit and its resumption. The seed is compared once it is drawn.
_FREE = ("checkpoint", "device", "verbose", "random_state")
# Settings newer than the format, with the value that a fit had before it could be chosen.
_IMPLIED = {"corners": "keep", "sparsity": "bias"}


def fingerprint(images: ImageSet, angles: np.ndarray | None) -> str:
    """One digest of all that a fit is given, which any change of a pixel or of the shape alters."""

    def of_each(place: slice, chunk: np.ndarray) -> np.ndarray:
        shape = str(chunk.shape[1:]).encode()
        digests = (hashlib.sha256(shape + image.tobytes()).digest()[:8] for image in chunk)
        return np.frombuffer(b"".join(digests), np.uint64)

    known = b"" if angles is None else angles.tobytes()
    return hashlib.sha256(images.map(of_each).tobytes() + known).hexdigest()


class Checkpoint:
    """The checkpoint of one fit. A file at ``path`` that belongs to any other is refused and left alone."""

    def __init__(self, path: str | os.PathLike[str], settings: dict[str, Any], data: str) -> None:
        self._path = Path(path)
        self._due = 0.0
        plain = {name: np.asarray(value).tolist() for name, value in settings.items() if name not in _FREE}
        self._identity: dict[str, Any] = {"settings": plain, "data": data}
        self._saved: dict[str, Any] = {}
        self._arrays: dict[str, np.ndarray] = {}
        if self._path.is_dir():
            raise InputError(f"checkpoint={path} is a folder; give the name of a file to write.")
        if self._path.exists():
            self._read()
            self._check_identity()

    def settle_seed(self, drawn: int, *, fixed: bool) -> int:
        """The seed to train with: the file's, which must be the ``drawn`` one if the user ``fixed`` that."""
        self._identity["seed"] = seed = self._saved.get("seed", drawn)
        if fixed and seed != drawn:
            raise self._of_another_fit("another random_state")
        return seed

    @property
    def has_bias_sparsity(self) -> bool:
        """Whether the fit is a TI-RBM's that began with ``sparsity="bias"``."""
        return self._identity["settings"].get("sparsity") == "bias"

    def resume(self, trainer: Trainer, stopping: EarlyStopping | None) -> list[dict[str, Any]]:
        """Put both where the saved fit was, if there is one, and return its history."""
        if not self._saved:
            return []
        trainer.restore(self._arrays)
        trainer.machine.parameters.flat[...] = trainer.backend.asarray(self._arrays["parameters"])
        trainer.orientations = self._arrays.get("orientations")
        if stopping:
            stopping.best = self._arrays["best"]
            stopping.standing = self._arrays["standing"]
        return self._saved["history"]

    def write_if_due(self, trainer: Trainer, stopping: EarlyStopping | None, history: list[Any]) -> None:
        start = time.monotonic()
        if start < self._due:
            return
        arrays = trainer.state() | {"parameters": trainer.backend.to_numpy(trainer.machine.parameters.flat)}
        if trainer.orientations is not None:
            arrays["orientations"] = trainer.orientations
        if stopping:
            arrays |= {"best": stopping.best, "standing": stopping.standing}
        description = json.dumps(self._identity | {"history": history})
        metadata = {"format": _FORMAT, "fit": description, "sha256": _digest(description, arrays)}
        write_file(self._path, serialise(arrays, metadata))
        end = time.monotonic()
        self._due = end + _WORK_PER_WRITE * (end - start)

    def remove(self) -> None:
        self._path.resolve().unlink(missing_ok=True)

    def _read(self) -> None:
        metadata: dict[str, str] = {}
        with suppress(SafetensorError):
            metadata, self._arrays = read_tensors(self._path, _FORMAT)
        if not self._arrays or metadata.get("sha256") != _digest(metadata.get("fit", ""), self._arrays):
            raise InputError(
                f"{self._path} is damaged, or is not a checkpoint of this rotrbm. "
                "Delete it to start afresh, or give another checkpoint path."
            )
        self._saved = json.loads(metadata["fit"])

    def _check_identity(self) -> None:
        then = _IMPLIED | self._saved["settings"]
        now = self._identity["settings"]
        if now.get("sparsity") == "auto":  # it used to be "bias" by default
            now["sparsity"] = then["sparsity"]
        changed = [key for key in now if then.get(key) != now[key]]
        changed = ["model"] if "model" in changed else changed
        if changed:
            differences = [f"{key}={then.get(key)!r} (now {now[key]!r})" for key in changed]
            raise self._of_another_fit(", ".join(differences))
        if self._saved["data"] != self._identity["data"]:
            raise self._of_another_fit("other images or angles")

    def _of_another_fit(self, difference: str) -> InputError:
        return InputError(
            f"The checkpoint {self._path} is of a fit with {difference}. Repeat that fit to resume it, "
            "or delete the file to start afresh."
        )


def _digest(description: str, arrays: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256(description.encode())
    for name in sorted(arrays):
        digest.update(arrays[name].tobytes())
    return digest.hexdigest()
