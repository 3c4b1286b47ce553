"""From files to arrays that the models take, and from results back to files."""

from ._messages import ReadingWarning, Skipped
from .formats import output_paths, write_image
from .images import Options, Original, Settings, open_images, read_images
from .images.inventory import Inventory, take_inventory
from .tables.writing import TableWriter

__all__ = [
    "Inventory",
    "Options",
    "Original",
    "ReadingWarning",
    "Settings",
    "Skipped",
    "TableWriter",
    "open_images",
    "output_paths",
    "read_images",
    "take_inventory",
    "write_image",
]
