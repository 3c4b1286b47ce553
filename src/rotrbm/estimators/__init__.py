"""The scikit-learn faces of the models: they validate, then delegate."""

from ..geometry import Pose
from ._base import check_settings, reference_of, set_reference
from ._classifier import (
    InvariantClassifier,
    Learner,
    class_order,
    classifier_from,
    labelled_part,
    predictor_of,
    with_unlabelled,
)
from ._clustering import InvariantClustering
from ._encoder import InvariantEncoder, columns_of, network_of
from ._generative import LogLikelihood
from ._loading import load
from ._models import (
    RBM,
    SINGLE_LAYER,
    AugmentedRBM,
    DominantRBM,
    ExplicitRotationRBM,
    OrientedRBM,
    RotationInvariantRBM,
    TransformationInvariantRBM,
)
from ._rbm import BaseRBM, fit_with, layer_of
from ._replacing import save_keeping, without_images
from .protocols import Encoder, ImagesLike, PoseEstimator

#: The models by their names on the command line.
MODELS: dict[str, type[InvariantEncoder | BaseRBM]] = {"encoder": InvariantEncoder, **SINGLE_LAYER}
