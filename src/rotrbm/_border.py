"""The outermost pixels of images. The readers use it too, and must not import SciPy."""

from typing import Any

from array_api_compat import array_namespace


def border(pixels: Any) -> Any:
    """The outermost pixels: (n, h, w, c) to (n, k, c)."""
    if min(pixels.shape[1:3]) == 1:
        return pixels.reshape(pixels.shape[0], -1, pixels.shape[3])
    edges = [pixels[:, 0], pixels[:, -1], pixels[:, 1:-1, 0], pixels[:, 1:-1, -1]]
    return array_namespace(pixels).concat(edges, axis=1)
