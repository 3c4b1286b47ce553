"""The finder's network: a U-Net that shares each filter over quarter turns."""

from ...backend import Array
from ...convnet import Layers, to_quadrants

#: The sides of the input must be multiples of this, or a pooling's grid would not be symmetric.
GRID = 16
#: How many filters each level has, from half the input's resolution down.
_WIDTHS = (8, 16, 24, 32)


def unet(planes: Array, layers: Layers) -> Array:
    """Three maps of (n, 4, h, w) ``planes``, as (n, 3, h, w).

    They are the logit of being in a nucleus, the logit of the depth within it (0 at its outline, 1 at its
    middle), and the natural logarithm of its diameter over `WORKING_DIAMETER`.
    """
    maps = layers.convolve("lift", planes, _WIDTHS[0], kernel=4, stride=2, lifting=True)
    maps = layers.convolve("down0", maps, _WIDTHS[0])
    skipped = []
    for level, width in enumerate(_WIDTHS[1:], 1):
        skipped.append(maps)
        maps = layers.convolve(f"widen{level}", layers.pool(maps), width)
        maps = maps + layers.convolve(f"down{level}", maps, width)
    for level, width in reversed(list(enumerate(_WIDTHS[:-1]))):
        maps = layers.convolve(f"narrow{level}", maps, width, kernel=1, activate=False)
        maps = layers.convolve(f"up{level}", layers.enlarge(maps) + skipped[level], width)
    return to_quadrants(layers.convolve("head", maps, 3, activate=False))
