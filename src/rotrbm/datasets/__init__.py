"""The data sets of the papers, and a small one that needs no network.

Files are looked for under the folder named by ``ROTRBM_DATA``, then in the cache (``ROTRBM_CACHE``, or
the system's cache folder), and are downloaded only if neither has them.
"""

from ._loaders import (
    load_digits_rot,
    load_fashion_mnist,
    load_fashion_rot,
    load_mnist,
    load_mnist_rot,
    load_mpeg7,
)
from ._splits import Dataset, Split

__all__ = [
    "Dataset",
    "Split",
    "load_digits_rot",
    "load_fashion_mnist",
    "load_fashion_rot",
    "load_mnist",
    "load_mnist_rot",
    "load_mpeg7",
]
