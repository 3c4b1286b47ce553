"""Turning an image as its file holds it."""

import numpy as np
from scipy import ndimage

from ...io import Original


def upright(
    original: Original,
    angle: float,
    mirrored: bool = False,
    *,
    expand: bool = True,
    smooth: bool = True,
    shift: tuple[float, float] = (0, 0),
    side: int | None = None,
) -> np.ndarray:
    """Undo a pose, keeping the image's resolution, dtype and channels. Quarter turns are exact.

    Parameters
    ----------
    original : Original
        From ``ImageSet.original``.
    angle, mirrored : float and bool
        The image's pose, as ``predict_pose`` gives it.
    expand : bool, default=True
        Enlarge the frame with background so that nothing is cut off. Otherwise the frame is a square on
        the image's longer side.
    smooth : bool, default=True
        Interpolate with cubic splines. Otherwise take the nearest pixel, which makes no new values.
    shift : (float, float), default=(0, 0)
        Pixels to move the image right and down by before it is turned, as `superimpose` gives them.
    side : int, optional
        The side of a square frame, whatever ``expand`` says.
    """
    pixels = np.atleast_3d(original.pixels)
    quarters = round(-angle / 90)
    rest = np.radians(-angle - 90 * quarters)
    pixels = np.rot90(pixels, quarters)
    cos, sin = np.cos(rest), np.sin(rest)
    matrix, sides = np.array([[cos, sin], [-sin, cos]]), np.array(pixels.shape[:2])
    shape = np.ceil(np.abs(matrix) @ sides - 1e-6).astype(int) if expand else np.full(2, sides.max())
    shape = shape if side is None else np.full(2, side)
    moved = complex(*shift) * (-1j) ** (quarters % 4)  # after the quarter turns
    background = np.broadcast_to(original.background, pixels.shape[2])

    # In a frame that is asked for, the image lies at the very middle, even if that is between pixels.
    if abs(rest) < 1e-9 and not moved and (side is None or np.all(shape == sides)):
        turned = np.empty((*shape, pixels.shape[2]), pixels.dtype)
        turned[...] = background
        top, left = (shape - sides) // 2
        turned[top : top + sides[0], left : left + sides[1]] = pixels
    else:
        offset = (sides - 1) / 2 - (moved.imag, moved.real) - matrix @ ((shape - 1) / 2)
        order = 3 if smooth and pixels.dtype != bool else 0
        planes = [
            _resample(plane, float(level), matrix, offset, tuple(shape), order)
            for plane, level in zip(pixels.transpose(2, 0, 1), background, strict=True)
        ]
        turned = np.stack(planes, axis=2)
    turned = turned[:, ::-1] if mirrored else turned
    return turned if original.pixels.ndim == 3 else turned[..., 0]


def _resample(
    plane: np.ndarray,
    level: float,
    matrix: np.ndarray,
    offset: np.ndarray,
    shape: tuple[int, ...],
    order: int,
) -> np.ndarray:
    def move(values: np.ndarray, outside: float, order: int) -> np.ndarray:
        return ndimage.affine_transform(
            values, matrix, offset, shape, order=order, mode="grid-constant", cval=outside
        )

    values = plane.astype(np.float64)
    missing = ~np.isfinite(values)
    values[missing] = level  # a spline would spread one NaN over the whole image
    turned = np.clip(move(values, level, order), min(values.min(), level), max(values.max(), level))
    if missing.any():
        turned[move(missing.astype(float), 0, 0) > 0] = np.nan
    return (turned if plane.dtype.kind == "f" else np.rint(turned)).astype(plane.dtype)
