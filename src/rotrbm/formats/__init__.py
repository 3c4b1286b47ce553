"""File formats: a file in, its `Field`s out. Each format's reader is a module of `readers`."""

from .annotation_files import find_annotations, read_annotations
from .annotations import Annotation, annotations_on, as_objects, as_regions
from .axes import parse_axes
from .calibration import METRES, unit_of
from .channels import ChannelFiles, Channels, hint_at_channel_files, listed, words
from .field import Batch, Field, Hints, PixelSize, as_stored, opaque, upright
from .files import (
    File,
    Listing,
    Source,
    find_files,
    fold,
    neighbours,
    paths_of,
    warn_of_leaving,
    without_suffix,
)
from .limits import MAX_CHANNELS, MAX_SIZE
from .pages import Pages, open_file
from .polygons import label_image, outlines
from .projection import PROJECTIONS
from .qupath import write_geojson
from .readers.idx import read_idx
from .readers.npy import read_npy
from .sources import as_source, is_array
from .spool import Spool, new_spool, spooling
from .write_image import output_paths, write_image
