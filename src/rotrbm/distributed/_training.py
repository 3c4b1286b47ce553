"""Data-parallel training, one process per rank."""

import atexit
import os

from numpy.typing import ArrayLike

from .._errors import InputError, require
from ..backend import Array, Device
from ..estimators import BaseRBM, ImagesLike, fit_with
from ..rbm.batches import ProcessGroup


class TorchProcessGroup(ProcessGroup):
    """The ranks of torch's default process group."""

    def __init__(self) -> None:
        self._torch = require("torch", "torch", "Distributed training")
        self.rank = self._torch.distributed.get_rank()
        self.size = self._torch.distributed.get_world_size()
        backends = self._torch.distributed.get_backend_config()  # such as "cpu:gloo,cuda:nccl"
        self._devices = [pair.partition(":")[0] for pair in backends.split(",")]

    def all_reduce(self, array: Array) -> None:
        tensor = self._torch.as_tensor(array)  # shares a NumPy array's memory
        carried = tensor if tensor.device.type in self._devices else tensor.to(self._devices[0])
        self._torch.distributed.all_reduce(carried)
        if carried is not tensor:
            tensor.copy_(carried)


def fit(model: BaseRBM, X: ImagesLike, angles: ArrayLike | None = None) -> BaseRBM:
    """Fit a single-layer model on all ranks together, and return it. Every rank must make this call.

    ``batch_size`` is the global one. On CPUs the result is, up to rounding, the one that ``model.fit(X)``
    gives in one process. Unless a process group is already open, the one that ``torchrun`` describes is
    opened, and stays open until the process ends.

    Parameters
    ----------
    model : a single-layer rotrbm model
        With ``device="cuda"``, each process computes on the GPU numbered by its ``LOCAL_RANK``.
    X : images
        The same on every rank. Of a memory map or an ``open_images`` stack too large to keep, a rank reads
        only its own rows.
    angles : array of shape (n,), default=None
        Known angles, for the models that take them.
    """
    if not isinstance(model, BaseRBM):
        raise InputError(
            f"Only the single-layer models train data-parallel. {type(model).__name__} learns from a bounded "
            "sample, so fit it in one process, and spread the extraction with Dask."
        )
    _join(model.device)
    fit_with(model, X, angles, ranks=TorchProcessGroup())
    return model


def _join(device: Device) -> None:
    """Open the process group once: the ranks cannot meet a second time at torchrun's store."""
    torch = require("torch", "torch", "Distributed training")
    if str(device) == "cuda" and torch.cuda.is_available() and "LOCAL_RANK" in os.environ:
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
    if torch.distributed.is_initialized():
        return
    if "WORLD_SIZE" not in os.environ:
        raise InputError("Distributed training must be started by torchrun: torchrun --nproc-per-node 2 ...")
    on_gpu = str(device).startswith("cuda") and torch.cuda.is_available()
    torch.distributed.init_process_group("cpu:gloo,cuda:nccl" if on_gpu else "gloo")
    atexit.register(lambda: torch.distributed.is_initialized() and torch.distributed.destroy_process_group())
