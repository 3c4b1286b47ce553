"""Decode with Pillow, around the places where it drops bits."""

import threading
from typing import IO, Any

import numpy as np
from PIL import ImageFile, ImageMode
from PIL.ExifTags import Base as Tag

from ..._errors import InputError
from ..field import WHOLE, Batch, Window, as_stored
from ..files import File
from ..limits import check_image

_TAGGED = {"exif", "Raw profile type exif", "xmp", "XML:com.adobe.xmp"}
_SHALLOW_PNG = {"1": 1, "L;2": 3, "L;4": 15}  # the largest value of each raw mode


class Frames:
    """The frames of a file. The shape and dtype are those of the stored samples, as the header gives them."""

    def __init__(self, file: File, stream: IO[bytes], plugin: type[ImageFile.ImageFile], indices: bool):
        self._file = file
        self._plugin = plugin
        self._indices = indices
        self._lock = threading.RLock()
        self._last: tuple[int, Batch] | None = None
        self._orientations: dict[int, int] = {}
        # The plugin is called directly: Image.open has a pixel limit of its own, which is global state.
        stream.seek(0)
        image: Any = plugin(stream)
        self._image = image
        # What Pillow's decoder is told: a raw mode, alone or followed by the format's own settings.
        told = image.tile[0].args if image.tile else None
        self._stored, *self._settings = told if isinstance(told, tuple) and told else (told,)
        self._deep_png = image.format == "PNG" and self._stored in ("RGB;16B", "RGBA;16B", "LA;16B")
        self._maxval = self._settings[0] if image.format == "PPM" and self._settings else 0
        mode = ImageMode.getmode(image.mode)
        self.shape = (getattr(image, "n_frames", 1), image.height, image.width, len(mode.bands))
        self.dtype = np.dtype("u2" if self._deep_png else mode.typestr)
        self.encoding = f"{image.format} {image.mode}"

    def decode(self, frame: int, window: Window) -> Batch:
        if window is WHOLE:
            return self._decode(frame)
        with self._lock:  # these formats decode only whole, so the frame is kept for the next window
            if self._last is None or self._last[0] != frame:
                self._last = frame, self._decode(frame)
            batch = self._last[1]
        return batch._replace(pixels=batch.pixels[:, window.rows, window.columns])

    def _decode(self, frame: int) -> Batch:
        image = self._image
        with self._lock:
            if self.shape[0] > 1:
                image.seek(frame)
            check_image(self._file.name, image.height, image.width)
            if image.format == "TIFF":  # which Pillow turns as it loads it, and then drops the tag
                self._orientations.setdefault(frame, image.getexif().get(Tag.Orientation, 1))
            pixels = np.atleast_3d(self._pixels())
            if self._indices:
                pixels = self._as_numbers(pixels)
            elif "transparency" in image.info and image.mode != "P" and pixels.shape[2] in (1, 3):
                pixels = self._with_colour_key(pixels)
            applied = self._orientations.get(frame)
            orientation = applied or 1
            # Asking for absent tags is slow. Once Pillow has loaded a file, its info shows if it has any.
            if not applied and (self._deep_png or not _TAGGED.isdisjoint(image.info)):
                orientation = image.getexif().get(Tag.Orientation, 1)
        return Batch(as_stored(pixels[None], applied or 1), pixels.shape[2] in (2, 4), orientation)

    def _pixels(self) -> np.ndarray:
        image = self._image
        if self._deep_png:
            return self._png16()
        if image.mode == "RGB" and self._maxval > 255:
            return self._ppm16()
        if image.mode == "P" and (not self._indices or _is_packed_grey(image)):
            if image.has_transparency_data:
                return np.asarray(image.convert("RGBA"))
            palette = np.zeros((256, 3), np.uint8)
            colours = np.reshape(image.getpalette("RGB"), (-1, 3))
            palette[: len(colours)] = colours
            return look_up(np.asarray(image), palette)
        if image.mode == "1":
            return np.asarray(image.convert("L")) > 0  # Pillow's own booleans hold the byte 255
        if image.mode in ("CMYK", "YCbCr", "LAB", "RGBX", "PA"):
            return np.asarray(image.convert("RGBA" if image.mode == "PA" else "RGB"))
        pixels = np.asarray(image)
        if image.mode == "I" and image.format in ("PPM", "PNG"):
            return pixels.astype(np.uint16)
        return pixels.astype(pixels.dtype.newbyteorder("="), copy=False)

    def _as_numbers(self, pixels: np.ndarray) -> np.ndarray:
        """Undo what Pillow does for the eye: it widens shallow samples, and turns white-is-zero round."""
        image = self._image
        if image.format == "TIFF" and image.mode in ("1", "L"):
            pixels = ~pixels if image.tag_v2.get(Tag.PhotometricInterpretation) == 0 else pixels
            most = 2 ** image.tag_v2.get(Tag.BitsPerSample, (1,))[0] - 1
        else:
            most = self._maxval or _SHALLOW_PNG.get(str(self._stored))
        if not most or pixels.dtype.kind in "bf":
            return pixels
        return np.rint(pixels * (most / np.iinfo(pixels.dtype).max)).astype(pixels.dtype)

    def _png16(self) -> np.ndarray:
        """Pillow keeps the first byte of a 16-bit colour sample; told the other order, the second."""
        if self.shape[0] > 1:
            raise InputError(f"{self._file.name} is an animated PNG with 16-bit colour; save it as a TIFF.")

        def unpack(rawmode: str) -> np.ndarray:
            with self._file.open() as stream:
                image = self._plugin(stream)
                image.tile = [tile._replace(args=(rawmode, *self._settings)) for tile in image.tile]
                return np.asarray(image)

        if self._stored == "LA;16B":
            return unpack("RGBA").view(">u2").astype(np.uint16)
        return unpack(str(self._stored)).astype(np.uint16) << 8 | unpack(f"{self._image.mode};16L")

    def _ppm16(self) -> np.ndarray:
        (tile,) = self._image.tile
        with self._file.open() as stream:
            stream.seek(tile.offset)
            body = stream.read()
        plain = tile.codec_name == "ppm_plain"
        values = np.array(body.split(), np.uint16) if plain else np.frombuffer(body, ">u2", len(body) // 2)
        values = values[: np.prod(self.shape)].reshape(self.shape[1:])
        return np.rint(values * (65535 / self._maxval)).astype(np.uint16)

    def _with_colour_key(self, pixels: np.ndarray) -> np.ndarray:
        """Turn "this one colour is transparent" into an alpha channel."""
        if pixels.dtype == bool:
            pixels = pixels * np.uint8(255)
        key = np.array(self._image.info["transparency"])
        levels = _SHALLOW_PNG.get(str(self._stored), 255)
        if key.max() <= levels:  # Pillow widens the pixels of a shallow PNG, and leaves the key as it was
            key = key * (255 // levels)
        visible = (pixels != key).any(axis=2, keepdims=True)
        return np.concatenate([pixels, visible.astype(pixels.dtype) * np.iinfo(pixels.dtype).max], axis=2)


def _is_packed_grey(image: Any) -> bool:
    """GIF has no grey, so its writers keep a grey picture's values in a palette of just those."""
    colours = np.reshape(image.getpalette("RGB"), (-1, 3))
    return bool(image.format == "GIF" and len(colours) < 256 and (colours == colours[:, :1]).all())


def look_up(indices: np.ndarray, palette: np.ndarray) -> np.ndarray:
    """The colours of palette indices, in one channel if the palette is grey."""
    return (palette[:, :1] if (palette == palette[:, :1]).all() else palette).take(indices, axis=0)
