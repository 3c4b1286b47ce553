"""Sets of images: finding their files, naming them, and turning their pixels into arrays."""

from .features import Features
from .imageset import ImageSet, Rows, as_array, as_image_set
from .opening import open_images, read_images
from .prepare import resized
from .reader import Original
from .settings import Options, Settings
from .shape import ImageShape, Sliceable
