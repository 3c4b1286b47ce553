"""Turning an image as its file holds it."""

from functools import partial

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
    pixels = np.rot90(pixels, quarters)
    rest = np.radians(-angle - 90 * quarters)
    matrix = np.array([[np.cos(rest), np.sin(rest)], [-np.sin(rest), np.cos(rest)]])
    sides = np.array(pixels.shape[:2])
    shape = np.full(2, side or sides.max())
    if expand and side is None:
        shape = np.ceil(np.abs(matrix) @ sides - 1e-6).astype(int)
    moved = complex(*shift) * (-1j) ** (quarters % 4)  # after the quarter turns
    background = np.broadcast_to(original.background, pixels.shape[2])

    # In a frame that is asked for, the image lies at the very middle, even if that is between pixels.
    if abs(rest) < 1e-9 and not moved and (side is None or np.all(shape == sides)):
        turned = np.full((*shape, pixels.shape[2]), background, pixels.dtype)
        top, left = (shape - sides) // 2
        turned[top : top + sides[0], left : left + sides[1]] = pixels
    else:
        offset = (sides - 1) / 2 - (moved.imag, moved.real) - matrix @ ((shape - 1) / 2)
        move = partial(ndimage.affine_transform, matrix=matrix, offset=offset, output_shape=tuple(shape))
        order = 3 if smooth and pixels.dtype != bool else 0
        planes = [_resample(pixels[..., k], float(level), move, order) for k, level in enumerate(background)]
        turned = np.dstack(planes)
    turned = turned[:, ::-1] if mirrored else turned
    return turned if original.pixels.ndim == 3 else turned[..., 0]


def _resample(plane: np.ndarray, level: float, move: partial[np.ndarray], order: int) -> np.ndarray:
    values = plane.astype(np.float64)
    missing = ~np.isfinite(values)
    values[missing] = level  # a spline would spread one NaN over the whole image
    turned = move(values, order=order, mode="grid-constant", cval=level)
    turned = np.clip(turned, min(values.min(), level), max(values.max(), level))
    if missing.any():
        turned[move(missing, order=0, mode="grid-constant")] = np.nan
    return (turned if plane.dtype.kind == "f" else np.rint(turned)).astype(plane.dtype)
