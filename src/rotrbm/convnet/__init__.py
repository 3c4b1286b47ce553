"""Convolutional networks that share each filter over quarter turns.

Only `equivariant` and `trainable` need torch, so they are not imported here.
"""

from .layers import FixedLayers, Layers
from .sharing import QUARTER_TURNS, to_quadrants, turned_filters

__all__ = ["QUARTER_TURNS", "FixedLayers", "Layers", "to_quadrants", "turned_filters"]
