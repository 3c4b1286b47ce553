"""Questions about a set of images, answered with a fitted model: the library side of the commands.

Wherever a function takes ``images``, they may be an array or what ``read_images`` or ``open_images`` gives.
"""

from ._invariance import Invariance, measure_invariance
from ._invariance import invariance_beside_pixels as invariance_beside_pixels
from ._outliers import keep_reference, outlier_scores
from ._prediction import Counts, classify
from ._search import search
from ._superposition import superimpose
from ._upright import upright
from .comparison import Comparison, compare
from .drivers import evaluate_channels
from .evaluation import Evaluation, evaluate, pixel_features
from .layout import embed
from .measurements import measure
from .table import Table, chunks, tabulate

__all__ = [
    "Comparison",
    "Counts",
    "Evaluation",
    "Invariance",
    "Table",
    "chunks",
    "classify",
    "compare",
    "embed",
    "evaluate",
    "evaluate_channels",
    "keep_reference",
    "measure",
    "measure_invariance",
    "outlier_scores",
    "pixel_features",
    "search",
    "superimpose",
    "tabulate",
    "upright",
]
