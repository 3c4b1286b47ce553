"""Rotation and reflection groups, and how they act on pixels.

Angles are in degrees, counter-clockwise as displayed, so ``np.rot90`` adds 90.
"""

from .action import Action, Group, pixel_action, stationary_action
from .frame import border_value, pad_to_square, undo_padding
from .pose import Pose, gradient_histogram, turn
