"""From features and a few labels to a classifier. docs/classifier.md has the method."""

from .learner import Learned, SemiSupervised
from .predictor import STATE, Predictor
