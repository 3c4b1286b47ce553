"""Model files: safetensors, with the settings as JSON in the header. docs/model-files.md has the format."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save as serialise

from .._atomic import write_file
from .._errors import ModelFileError

FORMAT_VERSION = 3


class Record(NamedTuple):
    """One model in a file. ``fitted`` follows its class's schema, and ``extra`` is what a user attached."""

    kind: str
    settings: dict[str, Any]
    fitted: dict[str, Any]
    extra: dict[str, Any]


def write(path: str | os.PathLike[str], record: Record) -> None:
    tensors: dict[str, np.ndarray] = {}
    description = json.dumps(_encode(record, "model", tensors))
    metadata = {"format": "rotrbm", "format_version": str(FORMAT_VERSION), "model": description}
    write_file(path, serialise(tensors, metadata | {"sha256": _digest(description, tensors)}))


def read(path: str | os.PathLike[str]) -> tuple[Record, int]:
    """The file's model, and its format version."""
    if not Path(path).is_file():
        raise ModelFileError(f"{path} is not a file. Give the model file that `rotrbm fit` or save() wrote.")
    try:
        metadata, tensors = read_tensors(path, "rotrbm")
    except SafetensorError as error:
        raise ModelFileError(_why_unreadable(Path(path))) from error
    _check_format(path, metadata)
    if metadata.get("sha256") != _digest(metadata.get("model", ""), tensors):
        raise ModelFileError(f"{path} is damaged: it fails its checksum. Copy or fit the model again.")
    return _decode(json.loads(metadata["model"]), tensors), int(metadata["format_version"])


def read_tensors(path: str | os.PathLike[str], kind: str) -> tuple[dict[str, str], dict[str, np.ndarray]]:
    """A safetensors file's metadata and, if that says it is of this ``kind``, its arrays."""
    with safe_open(path, "numpy") as file:
        metadata = file.metadata() or {}
        names = file.keys() if metadata.get("format") == kind else []
        return metadata, {name: file.get_tensor(name) for name in names}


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


def _encode(value: Any, name: str, tensors: dict[str, np.ndarray]) -> Any:
    """JSON for ``value``. Arrays go to ``tensors``; what JSON lacks becomes a tagged object."""
    if isinstance(value, Record):
        parts = {key: _encode(item, f"{name}.{key}", tensors) for key, item in value._asdict().items()}
        return {"$class": parts.pop("kind"), **parts}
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
        parts = (_decode(value.get(key, {}), tensors) for key in Record._fields[1:])
        return Record(value["$class"], *parts)
    return {key: _decode(item, tensors) for key, item in value.items()}
