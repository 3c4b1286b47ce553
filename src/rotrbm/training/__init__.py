"""The one training loop, its optimiser and its schedules."""

from .batches import TrainingData
from .loop import Trainer
from .settings import Orientation, Settings

__all__ = ["Orientation", "Settings", "Trainer", "TrainingData"]
