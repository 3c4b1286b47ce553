"""From files to arrays that the models take, and from results back to files."""

from ._messages import ReadingWarning, Skipped
from ._open import open_images, read_images
from ._settings import Settings
from ._stack import Images, ImageStack, Original
from ._stack import keep_originals as keep_originals
from ._stack import longest_side as longest_side
from ._stack import originals_of as originals_of
from ._stack import scales_of as scales_of
from ._stack import stack_of as stack_of
from ._write_image import output_paths, write_image
from ._write_stack import check_stackable as check_stackable
from ._write_stack import write_stack as write_stack
from ._write_table import TableWriter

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
