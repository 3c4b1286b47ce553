"""Model files: safetensors, with the settings as JSON in the header. docs/model-files.md has the format."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save as serialise

from .._atomic import atomic_path
from .._errors import ModelFileError
from ._images import ImageEstimator

FORMAT_VERSION = 1
_OF_ONE_RUN = ("device", "checkpoint")  # settings that mean nothing on another machine


def save(model: ImageEstimator, path: str | os.PathLike[str]) -> None:
    tensors: dict[str, np.ndarray] = {}
    description = json.dumps(_encode(model, "model", tensors))
    metadata = {
        "format": "rotrbm",
        "format_version": str(FORMAT_VERSION),
        "model": description,
        "sha256": _digest(description, tensors),
    }
    with atomic_path(path) as temporary:
        temporary.write_bytes(serialise(tensors, metadata))


def load(path: str | os.PathLike[str], *, device: Any = None) -> Any:
    """Open a model that ``save`` wrote. Nothing in the file is executed.

    Parameters
    ----------
    path : path-like
    device : str or torch.device, default=None
        Where the model is to compute. A file does not remember the device it was fitted on.
    """
    if not Path(path).is_file():
        raise ModelFileError(f"{path} is not a file. Give the model file that `rotrbm fit` or save() wrote.")
    try:
        with safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            _check_format(path, metadata)
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except SafetensorError as error:
        raise ModelFileError(_why_unreadable(Path(path))) from error
    if metadata.get("sha256") != _digest(metadata.get("model", ""), tensors):
        raise ModelFileError(f"{path} is damaged: it fails its checksum. Copy or fit the model again.")
    try:
        model = _decode(json.loads(metadata["model"]), tensors)
    except (KeyError, TypeError) as error:
        raise ModelFileError(
            f"{path} holds a model or a setting that this rotrbm does not know ({error}). Upgrade rotrbm."
        ) from error
    if device is not None:
        model.set_params(
            **{name: device for name in model.get_params() if name.rpartition("__")[2] == "device"}
        )
    return model


def _check_format(path: str | os.PathLike[str], metadata: dict[str, str]) -> None:
    version = metadata.get("format_version", "")
    if metadata.get("format") != "rotrbm" or not version.isdecimal():
        raise ModelFileError(
            f"{path} is a safetensors file, but not a rotrbm model. Give a file that rotrbm saved."
        )
    if int(version) > FORMAT_VERSION:
        raise ModelFileError(
            f"{path} has format version {version}, newer than the {FORMAT_VERSION} that this rotrbm reads. "
            "Upgrade rotrbm."
        )


def _why_unreadable(path: Path) -> str:
    with path.open("rb") as file:
        start = file.read(10)
    if len(start) < 10 or start[8:] == b'{"':
        return f"{path} is truncated or damaged. Copy or fit the model again."
    return f"{path} is not a rotrbm model file. Give a file that `rotrbm fit` or save() wrote."


def _digest(description: str, tensors: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256(description.encode())
    for name in sorted(tensors):
        digest.update(f"{name}{tensors[name].dtype}{tensors[name].shape}".encode())
        digest.update(tensors[name].tobytes())
    return digest.hexdigest()


def _known_classes() -> dict[str, type[ImageEstimator]]:
    from .. import estimators

    exported = {name: getattr(estimators, name) for name in estimators.__all__}
    return {
        name: cls
        for name, cls in exported.items()
        if isinstance(cls, type) and issubclass(cls, ImageEstimator)
    }


def _encode(value: Any, name: str, tensors: dict[str, np.ndarray]) -> Any:
    """JSON for ``value``. Arrays go to ``tensors``; what JSON lacks becomes a tagged object."""
    if isinstance(value, ImageEstimator):
        known = _known_classes()
        cls = next(base for base in type(value).__mro__ if known.get(base.__name__) is base)
        settings = {
            key: getattr(value, key) for key in cls().get_params(deep=False) if key not in _OF_ONE_RUN
        }
        if isinstance(settings.get("random_state"), np.random.RandomState | np.random.Generator):
            settings["random_state"] = None  # seed_ records what was drawn from it
        fitted = {key: item for key, item in vars(value).items() if key.endswith("_")}
        return {
            "$class": cls.__name__,
            "settings": _encode(settings, f"{name}.settings", tensors),
            "fitted": _encode(fitted, name, tensors),
        }
    if isinstance(value, np.ndarray):
        if value.dtype.kind in "OU":
            return {"$strings": value.tolist()}
        tensors[name] = np.array(value, order="C")
        return {"$tensor": name}
    if isinstance(value, dict):
        return {key: _encode(item, f"{name}.{key}", tensors) for key, item in value.items()}
    if isinstance(value, list | tuple):
        items = [_encode(item, f"{name}.{i}", tensors) for i, item in enumerate(value)]
        return {"$tuple": items} if isinstance(value, tuple) else items
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.item() if isinstance(value, np.generic) else value


def _decode(value: Any, tensors: dict[str, np.ndarray]) -> Any:
    if isinstance(value, list):
        return [_decode(item, tensors) for item in value]
    if not isinstance(value, dict):
        return value
    if "$tensor" in value:
        return tensors[value["$tensor"]]
    if "$strings" in value:
        return np.array(value["$strings"], object)
    if "$tuple" in value:
        return tuple(_decode(value["$tuple"], tensors))
    if "$class" in value:
        model = _known_classes()[value["$class"]](**_decode(value["settings"], tensors))
        model.__dict__.update(_decode(value["fitted"], tensors))
        return model
    return {key: _decode(item, tensors) for key, item in value.items()}
