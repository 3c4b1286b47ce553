"""Results to look at: HTML pages that work offline, and painted fields."""

from ._overlays import write_overlays
from ._page import write_report
from .comparison import write_comparison

__all__ = ["write_comparison", "write_overlays", "write_report"]
