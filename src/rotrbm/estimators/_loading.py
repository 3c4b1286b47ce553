"""From a model file of any version to an estimator."""

import os
from typing import Any

from sklearn.base import BaseEstimator

from .._errors import ModelFileError
from ..backend import Device
from . import _files
from ._adapting import Precomputed
from ._assay import Assay
from ._base import ImageEstimator
from ._classifying.classifier import InvariantClassifier
from ._clustering import InvariantClustering
from ._encoder import InvariantEncoder
from ._files import Record
from ._models import SINGLE_LAYER
from ._pretrained import PretrainedEncoder

_OTHERS = (Assay, InvariantClassifier, InvariantClustering, InvariantEncoder, Precomputed, PretrainedEncoder)
_CLASSES: dict[str, type[ImageEstimator]] = {cls.__name__: cls for cls in (*SINGLE_LAYER.values(), *_OTHERS)}


def load(path: str | os.PathLike[str], *, device: Device = None) -> Any:
    """Open a model that ``save`` wrote. Nothing in the file is executed.

    Parameters
    ----------
    path : path-like
    device : str or torch.device, default=None
        Where the model is to compute. A file does not remember the device it was fitted on.
    """
    try:
        model = _restore(*_files.read(path))
    except ModelFileError:
        raise
    except (KeyError, TypeError, ValueError) as error:
        raise ModelFileError(
            f"{path} holds a model that this rotrbm does not know ({error}). Upgrade rotrbm."
        ) from error
    if device is not None:
        _move(model.model_ if isinstance(model, Assay) else model, device)
    return model


def _move(model: BaseEstimator, device: Device) -> None:
    names = [name for name in model.get_params() if name.rpartition("__")[2] == "device"]
    model.set_params(**dict.fromkeys(names, device))
    if "encoder_" in vars(model) and "device" in model.encoder_.get_params():
        model.encoder_.set_params(device=device)


def _restore(value: Any, version: int) -> Any:
    if not isinstance(value, Record):
        return value
    record = _from_version_1(value) if version == 1 else value
    settings, fitted, extra = ({k: _restore(v, version) for k, v in part.items()} for part in record[1:])
    if record.kind == "InvariantEncoder":  # it once chose the recipe to fit; recipe_ has the one that was
        settings.pop("version", None)
    model = _CLASSES[record.kind](**settings)
    if fitted:  # a clustering's or a classifier's settings may hold an unfitted encoder
        model._validate_state(fitted)
    model.__dict__.update(extra | fitted)
    return model


def _from_version_1(record: Record) -> Record:
    """Version 1 mixed users' attributes with the model's, and gave its recipe no number."""
    schema = _CLASSES[record.kind]._schema
    fitted = {name: value for name, value in record.fitted.items() if name in schema}
    extra = {name: value for name, value in record.fitted.items() if name not in schema}
    if "recipe_" in fitted:
        fitted["recipe_"] = {"version": 1} | fitted["recipe_"]
    return Record(record.kind, record.settings, fitted, extra)
