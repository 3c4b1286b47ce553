"""Rotation and reflection groups, and how they act on pixels.

Angles are in degrees, counter-clockwise as displayed, so ``np.rot90`` adds 90.
"""

from .action import Action, pixel_action, stationary_action
from .frame import border_value, pad_to_square, undo_padding
from .gradients import gradient_histogram
from .group import Group
from .turning import turn

__all__ = [
    "Action",
    "Group",
    "border_value",
    "gradient_histogram",
    "pad_to_square",
    "pixel_action",
    "stationary_action",
    "turn",
    "undo_padding",
]
