"""The one training loop, its optimiser and its schedules."""

from .batches import TrainingData
from .hyperparameters import Hyperparameters, Orientation
from .loop import Trainer
from .ranks import ProcessGroup
