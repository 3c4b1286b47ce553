"""PyTorch modules: a fully connected layer extended over rotations, and fitted models as modules."""

from .._errors import require

require("torch", "torch", "rotrbm.nn")

from ._convert import to_module  # noqa: E402
from ._layers import RotationInvariantLinear  # noqa: E402

__all__ = ["RotationInvariantLinear", "to_module"]
