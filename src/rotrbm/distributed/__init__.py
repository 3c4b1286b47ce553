"""Work on more than one machine: training on ``torch.distributed``, and the long commands on Dask."""

from ._training import fit

__all__ = ["fit"]
