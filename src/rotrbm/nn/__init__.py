"""PyTorch modules: layers that share their weights over rotations, and fitted models as modules."""

from .._errors import require

require("torch", "torch", "rotrbm.nn")

from ..convnet.equivariant import (  # noqa: E402
    OrientationPool2d,
    RotationEquivariantBatchNorm2d,
    RotationEquivariantConv2d,
)
from ._convert import to_module  # noqa: E402
from ._layers import RotationInvariantLinear  # noqa: E402

__all__ = [
    "OrientationPool2d",
    "RotationEquivariantBatchNorm2d",
    "RotationEquivariantConv2d",
    "RotationInvariantLinear",
    "to_module",
]
