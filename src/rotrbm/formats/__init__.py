"""File formats: a file in, its pixels out."""

from .arrays import read_idx, read_npy
from .axes import parse_axes
from .calibration import METRES, unit_of
from .channel_files import ChannelFiles, hint_at_channel_files
from .channels import Channels, listed, shared_names, words
from .decode import open_file
from .files import File, find_files, fold, neighbours, warn_of_leaving, without_suffix
from .limits import MAX_CHANNELS, MAX_SIZE
from .pages import Batch, Hints, Pages, PixelSize, as_stored, opaque, upright
from .write_image import output_paths, write_image
