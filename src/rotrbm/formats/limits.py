"""Sizes past which a file is refused from its header, before anything is decoded."""

from .._errors import InputError
from .._messages import option
from .field import Field

MAX_PIXELS = 250_000_000
MAX_IMAGES = 100_000_000
MAX_CHANNELS = 1024
MAX_SIZE = 4096
MAX_UNPACKED_BYTES = 8 * 10**9
MAX_ARCHIVE_BYTES = 200 * 10**9


def check_field(name: str, field: Field, regions: bool = False) -> None:
    if field.pixels.dtype.kind not in "biuf":
        raise InputError(f"{name} holds {field.pixels.dtype} values; save the images as integers or floats.")
    if 0 in field.pixels.shape:
        raise InputError(f"{name} has shape {field.pixels.shape}, so it holds no images; remove it.")
    if field.count > MAX_IMAGES:
        raise InputError(f"{name} holds {field.count:,} images, over the limit of {MAX_IMAGES:,}; split it.")
    if field.channels > MAX_CHANNELS:
        raise InputError(
            f"{name}, read as {field.axes}, has {field.channels:,} channels, over the limit of "
            f"{MAX_CHANNELS:,}; say which axis counts images with {option('axes')}."
        )
    if not (regions and field.decode is None):  # what is sliced can be read in parts
        check_image(name, field.height, field.width, field.channels)


def check_image(name: str, height: int, width: int, channels: int = 1) -> None:
    if height * width > MAX_PIXELS or height * width * channels > 4 * MAX_PIXELS:
        raise InputError(
            f"{name} is {width:,} × {height:,} × {channels}, over the limit of {MAX_PIXELS:,} pixels "
            f"({4 * MAX_PIXELS:,} values) in one image; read it with {option('tiles')}, "
            "for which it must be a TIFF, a microscope's own file or an array."
        )


def check_unpacked(name: str, size: int) -> None:
    if size > MAX_UNPACKED_BYTES:
        raise InputError(
            f"{name} unpacks to {size / 1e9:,.1f} GB, over the limit of {MAX_UNPACKED_BYTES / 1e9:g} GB "
            "for a file that is unpacked in memory; store it uncompressed, outside any archive."
        )


def check_archive(name: str, size: int) -> None:
    if size > MAX_ARCHIVE_BYTES:
        raise InputError(
            f"{name} unpacks to {size / 1e9:,.0f} GB, over the limit of {MAX_ARCHIVE_BYTES / 1e9:g} GB "
            "for an archive; unpack it and give the folder."
        )
