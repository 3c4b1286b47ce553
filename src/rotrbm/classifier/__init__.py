"""From features and a few labels to a classifier. docs/classifier.md has the method."""

from .learner import Earlier, Learned, SemiSupervised
from .predictor import ADDED_STATE, STATE, Assessment, Predictor, upgraded
