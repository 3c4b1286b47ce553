"""Work on more than one machine: training on ``torch.distributed``, and the long commands on Dask."""

import lazy_loader

# The names of __init__.pyi load on first use, since a cluster can be used without a model.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
