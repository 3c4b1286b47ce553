"""Training on a few cores at once, each with its share of the hidden units.

A mini-batch's products are too small for BLAS to share out well, and it leaves the sigmoids and the update
on one core. Here each thread runs the ordinary trainer on its own rows of W, which stay in its own cache.
"""

import copy
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from .._parallel import available_threads, own_threads
from ..backend import Array, Noise
from ..core.machine import Machine
from ..core.parameters import Parameters
from ..core.shard import Shard
from ..geometry import Action

if TYPE_CHECKING:
    from .loop import Trainer

# With more cores than this, the visible layer's work, which every shard repeats, outweighs the gain.
_MOST_THREADS = 4
# Multiply-adds in one shard's product. Below it, threads spend their time waiting for each other.
_LEAST_WORK = 6_000_000


def thread_count(trainer: "Trainer") -> int:
    """How many shards pay for this trainer; 1 if none do."""
    machine, settings = trainer.machine, trainer.settings
    # These options couple the hidden units in further ways.
    coupled = settings.centred or settings.n_temperatures > 1 or machine.parameters.layout.variances
    if coupled or trainer.backend.lib is not np or trainer.team.size > 1:
        return 1
    count = available_threads()
    work = settings.batch_size * machine.n_pooled * machine.n_hidden * machine.n_visible
    return count if count <= min(_MOST_THREADS, machine.n_hidden) and work >= count * _LEAST_WORK else 1


class Threads:
    """Stands in for ``trainer.run_block``."""

    def __init__(self, trainer: "Trainer", count: int) -> None:
        self._trainer, self._barrier = trainer, threading.Barrier(count)
        posted = [[None] * count for _ in range(2)]
        shards = [
            Shard(index, count, trainer.machine.n_hidden, self._barrier, posted) for index in range(count)
        ]
        self._units = [shard.units for shard in shards]
        self._parts = [type(trainer)(_part_of(trainer.machine, shard), trainer.settings) for shard in shards]

    def run_block(self, block: Array, rows: Array, elements: Array | None, noise: Noise, *rest: Any) -> Array:
        for part in self._parts:
            part.epoch = self._trainer.epoch
        for whole, own in self._shared_state():
            own[...] = whole
        first, *others = self._parts
        with own_threads(), ThreadPoolExecutor(len(others)) as pool:
            # Each shard comes to the same orientations and draws the same noise, so the first one's are kept.
            jobs = [
                pool.submit(
                    self._run, part.run_block, block, rows, copy.copy(elements), copy.deepcopy(noise), *rest
                )
                for part in others
            ]
            error = self._run(first.run_block, block, rows, elements, noise, *rest)
            for job in jobs:
                job.result()
        for whole, own in self._shared_state():
            whole[...] = own
        return error

    def _run(self, work: Callable[..., Array], *arguments: Any) -> Array:
        try:
            with np.errstate(all="ignore"):
                return work(*arguments)
        except threading.BrokenBarrierError:
            return None  # another shard failed, and its error is the one to raise
        except BaseException:
            self._barrier.abort()
            raise

    def _shared_state(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each array of each shard, after the window on the whole trainer's that it stands for."""
        whole = self._trainer
        for part, units in zip(self._parts, self._units, strict=True):
            for big, small in (
                (whole.machine.parameters, part.machine.parameters),
                (whole.optimiser.velocity, part.optimiser.velocity),
            ):
                yield big.weights[:, units], small.weights
                yield big.hidden_bias[:, units], small.hidden_bias
                yield big.visible_bias, small.visible_bias
            if whole.chains is not None and part.chains is not None:
                yield whole.chains.states, part.chains.states


def _part_of(machine: Machine, shard: Shard) -> Machine:
    layout, size = machine.parameters.layout, shard.units.stop - shard.units.start
    slices, _, n_visible = layout.weights
    smaller = replace(layout, weights=(slices, size, n_visible), hidden_bias=(layout.hidden_bias[0], size))
    backend = machine.backend
    part = type(machine)(Action(machine.action.plan, backend), Parameters(smaller, backend), machine.gaussian)
    part.shard = shard
    return part
