"""From features and a few labels to a classifier.

1. A graph joins the images, labelled or not, to their nearest neighbours. Its leading eigenvectors give each
   a place. Any image is put at the mean place of its neighbours, which fades to zero for an unfamiliar one.
2. Disturbed copies of the labelled images count as more labels. They are dropped if they raise the
   leave-one-out loss on the real images, as they do where brightness or size is the signal.
3. Ridge regression uses a Gaussian kernel on the features, plus a diffusion kernel on the places.
4. With enough labels, the weights of the encoder's blocks and of the graph are tuned on the leave-one-out
   loss. That is how labels weigh an image as it is against the view with size and exposure taken out.
5. Probabilities come from a discriminant analysis of the leave-one-out scores, or with more labels from a
   logistic regression on them.
6. The suggestions are the images whose labels would most reduce the uncertainty about the others.
7. If it is asked for, a small network learns from the labelled images' pixels too (`network/`).
"""

from .folds import FOLDS, MOST_LABELLED, Split, UntestableError, sample_of_labels
from .learner import Earlier, Learned, SemiSupervised
from .predictor import ADDED_STATE, STATE, Assessment, Opinion, Predictor, upgraded
