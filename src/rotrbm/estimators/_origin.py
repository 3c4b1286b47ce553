"""What a model records of how it was made. ``provenance_`` has a step for each fit that it builds on."""

import hashlib
import math
from numbers import Integral

import numpy as np

from .._provenance import Digest, Step, digest_of_files, new_step, running_command
from ..images import ImageSet
from ..images.fields import files_read

# A fit may look at only a sample of a huge array, and should not have to read all of it for this.
_MOST_VALUES = 2**24


def note_fit(model: object, method: str, images: ImageSet) -> None:
    """Record a call of ``model``'s ``method``. ``images`` are as the model takes them."""
    state = vars(model)
    call = f"{type(model).__name__}.{method}"
    earlier = provenance_of(model) or provenance_of(state.get("encoder_", model))
    if method == "partial_fit":  # it is called thousands of times, so only the last call is kept
        earlier = [step for step in earlier if step["command"] != call]
    given = state.get("random_state")
    note_step(model, call, images, int(given) if isinstance(given, Integral) else None, earlier)


def note_step(model: object, call: str, images: ImageSet, seed: int | None, earlier: list[Step]) -> None:
    """Record a ``call`` from Python, after the ``earlier`` steps.

    A command records itself when it saves, so that one which saves nothing spends no time on digests.
    """
    if running_command() is None:
        state = vars(model)
        step = new_step(call, seed, {"images": _digest(images)}, state.get("_labels_digest"))
        state["provenance_"] = [*earlier, step]


def provenance_of(model: object) -> list[Step]:
    """It is empty for a model of an earlier release, and for another library's."""
    return list(vars(model).get("provenance_", ()))


def steps_to_save(model: object) -> list[Step]:
    if command := running_command():
        return [*command.earlier, command.step(vars(model).get("_labels_digest"))]
    return provenance_of(model)


def _digest(images: ImageSet) -> Digest:
    """Of the files that are still to be read, or else of the values in memory."""
    source = images if images.source is None else images.source
    if isinstance(source, ImageSet) and source.lazy and source.has_files:
        return digest_of_files(files_read(source)) | {"n_images": len(images)}
    count = min(len(images), max(1, _MOST_VALUES // math.prod(source.shape[1:])))
    rows = np.linspace(0, len(images) - 1, count).round().astype(int)
    digest = hashlib.sha256(str(tuple(source.shape)).encode())
    for start in range(0, count, images.chunk_size):
        digest.update(np.ascontiguousarray(source[rows[start : start + images.chunk_size]]).data)
    sampled = {"n_digested": count} if count < len(images) else {}
    return {"n_images": len(images), **sampled, "sha256": digest.hexdigest()}
