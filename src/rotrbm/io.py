"""From files to arrays that the models take, and from results back to files."""

from ._messages import ReadingWarning, Skipped
from .formats import output_paths, write_image
from .images.imageset import Images, ImageStack, Original
from .images.imageset import keep_originals as keep_originals
from .images.imageset import longest_side as longest_side
from .images.imageset import originals_of as originals_of
from .images.imageset import scales_of as scales_of
from .images.imageset import stack_of as stack_of
from .images.opening import open_images, read_images
from .images.settings import Settings
from .images.write_stack import check_stackable as check_stackable
from .images.write_stack import write_stack as write_stack
from .tables.writing import TableWriter

__all__ = [
    "ImageStack",
    "Images",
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
