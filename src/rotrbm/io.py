"""From files to arrays that the models take, and from results back to files."""

from ._messages import ReadingWarning, Skipped
from .formats import output_paths, write_image
from .images import ImageSet, Options, Original, Settings, open_images, read_images
from .tables.writing import TableWriter

#: What `read_images` and `open_images` give. Both are an `ImageSet`.
Images = ImageStack = ImageSet

__all__ = [
    "ImageStack",
    "Images",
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
