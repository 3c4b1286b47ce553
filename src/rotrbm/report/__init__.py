"""One HTML file that shows what is in a set of images, and works offline."""

from ._page import write_report

__all__ = ["write_report"]
