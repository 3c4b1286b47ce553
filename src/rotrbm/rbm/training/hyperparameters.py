"""What a training run is told, with every "auto" already resolved."""

from dataclasses import dataclass
from enum import Enum, auto


class Orientation(Enum):
    """Where an image's orientation comes from in training."""

    NONE = auto()  # it has none
    POOLED = auto()  # each hidden unit pools over its own
    GIVEN = auto()  # it comes with the data: known, or from a gradient histogram
    RANDOM = auto()  # it is drawn anew at each visit, which is data augmentation
    INFERRED = auto()  # eq. 18


@dataclass(frozen=True, kw_only=True)
class Hyperparameters:
    """See the estimators for the meaning of each."""

    orientation: Orientation
    n_epochs: int
    batch_size: int
    learning_rate: float
    seed: int
    schedule: str = "constant"
    momentum: float = 0.9
    initial_momentum: float = 0.5
    weight_decay: float = 0.0
    sparsity_target: float = 0.1
    sparsity_weight: float = 0.0
    sparsity_moves_weights: bool = False
    cd_steps: int = 1
    persistent: bool = False
    kl_weight: float = 0.0
    prior: tuple[float, ...] | None = None
    lazy_inference: bool = False
    centred: bool = False
    n_temperatures: int = 1
