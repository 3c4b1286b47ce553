"""The encoder's branches."""

from .base import Axes, Branch, Described, Fitting
from .measurements import Measurements
from .patch import Patch
from .shape import Shape

BRANCHES: dict[str, type[Branch]] = {branch.kind: branch for branch in (Shape, Patch, Measurements)}
