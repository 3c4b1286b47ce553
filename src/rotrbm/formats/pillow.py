"""PNG, JPEG, GIF, BMP, WebP and Netpbm through Pillow, around the places where it drops bits."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from PIL import ExifTags, ImageFile

from .._errors import InputError
from .files import File
from .limits import check_image
from .pages import Batch, Hints, Pages, as_stored, look_up


class PillowPages(Pages):
    def __init__(self, file: File, plugin: type[ImageFile.ImageFile], hints: Hints) -> None:
        super().__init__()
        self._file, self._plugin, self._indices = file, plugin, hints.indices
        # The plugin is called directly: Image.open has a pixel limit of its own, which is global state.
        self._image: Any = plugin(self.resources.enter_context(file.open()))
        check_image(file.name, self._image.height, self._image.width)
        self.count = getattr(self._image, "n_frames", 1)
        self.stacked = self.count > 1
        self.sides = np.array([max(self._image.size)])
        self._turned: dict[int, int] = {}
        self._stored = self._image.tile[0].args if self._image.tile else None
        self.signature = f"{self._image.format} {self._image.mode} {self._deep_png}"

    @property
    def _deep_png(self) -> bool:
        return self._image.format == "PNG" and self._stored in ("RGB;16B", "RGBA;16B", "LA;16B")

    def read(self, pages: np.ndarray) -> Iterator[Batch]:
        for page in pages.tolist():
            with self.lock:
                batch = self._decode(page)
            yield batch

    def _decode(self, page: int) -> Batch:
        image = self._image
        if self.stacked:
            image.seek(page)
            check_image(self._file.name, image.height, image.width)
        # Pillow turns a TIFF itself as it loads it, and then drops the tag.
        if image.format == "TIFF":
            self._turned.setdefault(page, image.getexif().get(ExifTags.Base.Orientation, 1))
        if self._deep_png:
            pixels = self._png16()
        elif image.format == "PPM" and image.mode == "RGB" and _maxval(self._stored) > 255:
            pixels = self._ppm16()
        else:
            pixels = self._pixels()
        pixels = np.atleast_3d(self._as_numbers(pixels) if self._indices else pixels)
        if "transparency" in image.info and image.mode != "P" and not self._indices:
            pixels = self._with_colour_key(pixels)
        orientation = self._turned.get(page) or image.getexif().get(ExifTags.Base.Orientation, 1)
        return Batch(
            as_stored(pixels[None], self._turned.get(page, 1)), pixels.shape[2] in (2, 4), orientation
        )

    def _pixels(self) -> np.ndarray:
        image = self._image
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
            pixels = ~pixels if image.tag_v2.get(ExifTags.Base.PhotometricInterpretation) == 0 else pixels
            most = 2 ** image.tag_v2.get(ExifTags.Base.BitsPerSample, (1,))[0] - 1
        elif image.format == "PPM" and isinstance(self._stored, tuple) and image.mode != "F":
            most = _maxval(self._stored)
        else:
            most = {"L;2": 3, "L;4": 15}.get(str(self._stored))
        if not most or pixels.dtype == bool:
            return pixels
        return np.rint(pixels * (most / np.iinfo(pixels.dtype).max)).astype(pixels.dtype)

    def _png16(self) -> np.ndarray:
        """Pillow keeps the first byte of a 16-bit colour sample; told the other order, the second."""
        if self.stacked:
            raise InputError(f"{self._file.name} is an animated PNG with 16-bit colour; save it as a TIFF.")

        def unpack(rawmode: str) -> np.ndarray:
            with self._file.open() as stream:
                image = self._plugin(stream)
                image.tile = [tile._replace(args=rawmode) for tile in image.tile]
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
        shape = (self._image.height, self._image.width, 3)
        values = values[: np.prod(shape)].reshape(shape)
        return np.rint(values * (65535 / _maxval(self._stored))).astype(np.uint16)

    def _with_colour_key(self, pixels: np.ndarray) -> np.ndarray:
        """Turn "this one colour is transparent" into an alpha channel."""
        if pixels.shape[2] not in (1, 3):
            return pixels
        if pixels.dtype == bool:
            pixels = pixels * np.uint8(255)
        key = np.array(self._image.info["transparency"])
        levels = {"1": 1, "L;2": 3, "L;4": 15}.get(str(self._stored), 255)
        if key.max() <= levels:  # Pillow widens the pixels of a shallow PNG, and leaves the key as it was
            key = key * (255 // levels)
        visible = (pixels != key).any(axis=2, keepdims=True)
        return np.concatenate([pixels, visible.astype(pixels.dtype) * np.iinfo(pixels.dtype).max], axis=2)


def _is_packed_grey(image: Any) -> bool:
    """GIF has no grey, so its writers keep a grey picture's values in a palette of just those."""
    colours = np.reshape(image.getpalette("RGB"), (-1, 3))
    return bool(image.format == "GIF" and len(colours) < 256 and (colours == colours[:, :1]).all())


def _maxval(decoder_arguments: Any) -> int:
    return decoder_arguments[1] if isinstance(decoder_arguments, tuple) else 255
