"""The scikit-learn faces of the models: they validate, then delegate."""

from ..geometry import Pose
from ._adapting import Precomputed, as_encoder, as_matrix, is_fitted, rows_for, snapshot
from ._assay import Assay
from ._base import check_settings, quiet
from ._classifying.classifier import (
    InvariantClassifier,
    assess,
    blank_rows,
    class_order,
    classifier_from,
    earlier_of,
    labelled_part,
    most_probable,
    opinion_of_network,
    predictor_of,
    with_unlabelled,
)
from ._classifying.learner import Learner
from ._classifying.networks import LEAST_LABELS, check_trainable
from ._classifying.replacing import save_keeping, with_new_features, without_images
from ._clustering import InvariantClustering, cluster_averages, cluster_labels
from ._encoder import InvariantEncoder, network_of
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
from ._origin import note_step, provenance_of
from ._pretrained import PretrainedEncoder, name_to_show
from ._rbm import BaseRBM, fit_with, layer_of
from ._reference import REFERENCE_SIZE, columns_of, reference_of, scores_against, set_reference
from ._remembering import Remembered, fit_remembering, is_thread_safe
from .protocols import Encoder, ImagesLike, ModelLike, ObjectEncoder, PoseEstimator

#: A model that the commands can fit, save and load.
OwnModel = InvariantEncoder | BaseRBM
#: The models by their names on the command line.
MODELS: dict[str, type[OwnModel]] = {"encoder": InvariantEncoder, **SINGLE_LAYER}
