"""From the fitting options to a model, and from a model file to one."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from .._errors import InputError
from ..backend import get_backend
from ..estimators import MODELS, BaseRBM, InvariantClassifier, InvariantEncoder, check_settings, load
from ._options import Fitting

_PARAMETERS = {
    "components": "n_components",
    "rotations": "n_rotations",
    "epochs": "n_iter",
    "recipe": "version",
}
_CHOICES = {"polarity": ("auto", "bright", "dark"), "framing": ("auto", "object", "frame")}


def new_model(fitting: Fitting, seed: int, device: str | None) -> InvariantEncoder | BaseRBM:
    """An unfitted model. An option that it has no use for is refused."""
    given = _given(fitting)
    name = given.pop("model", "encoder")
    if name not in MODELS:
        hint = "; a model file goes before IMAGES, without --model" if name.endswith(".rotrbm") else ""
        raise InputError(f"--model takes one of {', '.join(MODELS)}, not {name}{hint}.")
    for option, value in given.items():
        if not _applies(option, MODELS[name]):
            others = ", ".join(other for other, cls in MODELS.items() if _applies(option, cls))
            raise InputError(f"{_flag(option, value)} does not apply to --model {name}, only to {others}.")
        if option in _CHOICES and value not in _CHOICES[option]:
            raise InputError(f"--{option} takes one of {', '.join(_CHOICES[option])}, not {value}.")
    cls: Any = MODELS[name]
    model = cls.paper() if given.pop("paper", False) else cls()
    if cls is not InvariantEncoder:
        given.pop("polarity", None)  # the reader inverts dark objects for these
    model.set_params(**{_PARAMETERS.get(option, option): value for option, value in given.items()})
    check_settings(model.set_params(random_state=seed, device=device))
    get_backend(device)
    return model


def saved_model(
    path: Path, fitting: Fitting, device: str | None
) -> tuple[InvariantEncoder | BaseRBM, InvariantClassifier | None]:
    """The file's encoder, and the classifier that holds it if there is one."""
    for option, value in _given(fitting).items():
        raise InputError(f"{_flag(option, value)} is for fitting, and {path} is fitted; leave one out.")
    model = load(path)
    classifier = model if isinstance(model, InvariantClassifier) else None
    model = model if classifier is None else classifier.encoder_
    if not isinstance(model, InvariantEncoder | BaseRBM):
        raise InputError(f"{path} holds a clustering, which gives no features; save its encoder_ instead.")
    get_backend(device)
    return model.set_params(verbose=False, device=device), classifier


def _given(fitting: Fitting) -> dict[str, Any]:
    return {option: value for option, value in asdict(fitting).items() if value is not None}


def _applies(option: str, cls: Any) -> bool:
    if option == "paper":
        return issubclass(cls, BaseRBM)
    return option == "polarity" or _PARAMETERS.get(option, option) in cls().get_params()


def _flag(option: str, value: Any) -> str:
    return f"--no-{option}" if value is False else f"--{option}"
