"""Sets of images: finding their files, naming them, and turning their pixels into arrays."""

from .imageset import Features, ImageSet, Rows, as_array, as_columns, as_image_set
from .opening import open_images, read_images
from .prepare import resized
from .reader import Original
from .settings import Options, Settings
