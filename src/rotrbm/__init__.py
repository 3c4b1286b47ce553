"""Rotation-invariant features from unlabelled images, with Restricted Boltzmann Machines."""

import importlib
from typing import TYPE_CHECKING, Any

from ._errors import DivergenceError, InputError, ModelFileError

if TYPE_CHECKING:
    from . import datasets, metrics
    from .estimators import (
        RBM,
        AugmentedRBM,
        DominantRBM,
        ExplicitRotationRBM,
        InvariantClustering,
        InvariantEncoder,
        LogLikelihood,
        OrientedRBM,
        Pose,
        RotationInvariantRBM,
        TransformationInvariantRBM,
        load,
    )
    from .io import open_images, read_images

__version__ = "0.1.0"

__all__ = [
    "RBM",
    "AugmentedRBM",
    "DivergenceError",
    "DominantRBM",
    "ExplicitRotationRBM",
    "InputError",
    "InvariantClustering",
    "InvariantEncoder",
    "LogLikelihood",
    "ModelFileError",
    "OrientedRBM",
    "Pose",
    "RotationInvariantRBM",
    "TransformationInvariantRBM",
    "datasets",
    "load",
    "metrics",
    "open_images",
    "read_images",
]

_SUBMODULES = {"analysis", "datasets", "distributed", "io", "metrics", "nn", "plot", "report"}
_READERS = {"open_images", "read_images"}


def __getattr__(name: str) -> Any:
    # Names load on first use, so that `rotrbm --help` does not wait for scikit-learn.
    if name in _SUBMODULES:
        return importlib.import_module(f".{name}", __name__)
    if name in __all__:
        return getattr(importlib.import_module(".io" if name in _READERS else ".estimators", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*__all__, "__version__"})
