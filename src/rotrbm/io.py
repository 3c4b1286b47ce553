"""From files to arrays that the models take, and from results back to files."""

from ._messages import ReadingWarning, Skipped
from .formats import output_paths, write_image
from .images import Options, Original, Settings, open_images, read_images
from .tables.writing import TableWriter

__all__ = [
    "Options",
    "Original",
    "ReadingWarning",
    "Settings",
    "Skipped",
    "TableWriter",
    "open_images",
    "output_paths",
    "read_images",
    "write_image",
]
