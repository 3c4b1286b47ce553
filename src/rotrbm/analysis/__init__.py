"""Questions about a set of images, answered with a fitted model: the library side of the commands.

Wherever a function takes ``images``, they may be an array or what ``read_images`` or ``open_images`` gives.
"""

from .comparing.comparison import Comparison, compare
from .counting.auditing import audit, draw_sample
from .counting.drift import Drift
from .counting.drivers import describe_drivers, describe_groups
from .counting.evaluation import Evaluation, evaluate, evaluate_channels, pixel_features
from .counting.prediction import Counts, classify, tile_areas
from .exploring.invariance import Invariance, measure_invariance
from .exploring.layout import embed
from .exploring.outliers import keep_reference, outlier_scores
from .exploring.search import search
from .exploring.superposition import superimpose
from .exploring.upright import upright
from .measuring.measurements import measure
from .table import chunks, tabulate

__all__ = [
    "Comparison",
    "Counts",
    "Drift",
    "Evaluation",
    "Invariance",
    "audit",
    "chunks",
    "classify",
    "compare",
    "describe_drivers",
    "describe_groups",
    "draw_sample",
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
    "tile_areas",
    "upright",
]
