"""Questions about a set of images, answered with a fitted model: the library side of the commands.

Wherever a function takes ``images``, they may be an array or what ``read_images`` or ``open_images`` gives.
"""

from ._invariance import Invariance, measure_invariance
from ._outliers import keep_reference, outlier_scores
from ._prediction import Counts, classify
from ._search import search
from ._upright import upright
from .evaluation import Evaluation, evaluate, pixel_features
from .layout import embed
from .table import Table, chunks, tabulate

__all__ = [
    "Counts",
    "Evaluation",
    "Invariance",
    "Table",
    "chunks",
    "classify",
    "embed",
    "evaluate",
    "keep_reference",
    "measure_invariance",
    "outlier_scores",
    "pixel_features",
    "search",
    "tabulate",
    "upright",
]
