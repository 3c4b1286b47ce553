"""Rotation-invariant features from unlabelled images, with Restricted Boltzmann Machines."""

import lazy_loader

__version__ = "0.3.0"

# The names of __init__.pyi load on first use, so that `rotrbm --help` does not wait for scikit-learn.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
# `from rotrbm import *` must work without torch, and must not hide the standard library's `io`.
__all__ = [name for name in __all__ if name not in {"analysis", "distributed", "io", "nn", "plot", "report"}]
