"""Results to look at: HTML pages that work offline, and painted fields."""

import lazy_loader

# The names of __init__.pyi load on first use, since only a comparison's page needs Matplotlib.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
