"""A small network that shares its filters over turns, and learns from the labelled images' pixels.

1. `views` says how it sees an image, and `model` what it computes: an embedding that no quarter turn changes.
2. `training` fits the filters in torch, to the views that `augmenting` draws. Nothing else needs torch.
3. `head` is a logistic regression on the embeddings. It is fitted again whenever the labels change.
4. `blending` weighs the head's probabilities against the kernel's, on labels that were held out.
"""

from .blending import KERNEL_ALONE, blend, choose_powers, cross_fitted
from .head import fit_head, head_scores
from .model import NETWORK_STATE, Network
from .views import Sources
