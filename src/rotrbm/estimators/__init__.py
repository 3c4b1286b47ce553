"""The scikit-learn faces of the models: they validate, then delegate."""

from ._clustering import InvariantClustering
from ._encoder import InvariantEncoder
from ._files import load
from ._histogram import DominantRBM, ExplicitRotationRBM, OrientedRBM
from ._invariant import RotationInvariantRBM
from ._likelihood import LogLikelihood
from ._plain import RBM, AugmentedRBM
from ._pooled import TransformationInvariantRBM
from ._pose import Pose

__all__ = [
    "RBM",
    "AugmentedRBM",
    "DominantRBM",
    "ExplicitRotationRBM",
    "InvariantClustering",
    "InvariantEncoder",
    "LogLikelihood",
    "OrientedRBM",
    "Pose",
    "RotationInvariantRBM",
    "TransformationInvariantRBM",
    "load",
]

#: The models by their names on the command line.
MODELS = {
    "encoder": InvariantEncoder,
    "iri": RotationInvariantRBM,
    "ti": TransformationInvariantRBM,
    "eri": ExplicitRotationRBM,
    "oriented": OrientedRBM,
    "dominant": DominantRBM,
    "augmented": AugmentedRBM,
    "rbm": RBM,
}
