"""The encoder's branches. A recipe lists the ones that it uses by their names here."""

from .base import Branch, Described, Fitting
from .measurements import Measurements
from .patch import Patch
from .shape import Shape
from .texture import Texture

BRANCHES: dict[str, type[Branch]] = {branch.name: branch for branch in (Shape, Texture, Patch, Measurements)}
