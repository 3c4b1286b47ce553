from ._evaluation import write_evaluation as write_evaluation
from ._overlays import write_overlays as write_overlays
from ._page import write_report as write_report
from .comparison import write_comparison as write_comparison
