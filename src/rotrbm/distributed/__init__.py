"""Work on more than one machine: training on ``torch.distributed``, and extraction on Dask."""

from ._training import fit

__all__ = ["fit"]
