"""One thread's share of the hidden units.

Given the visible units, hidden units are independent. So threads that each hold some of them can run a
whole step apart, and meet only to add up what their units send down to the visible layer.
"""

import threading

import numpy as np

from ..backend import Backend, Noise, Workspace


class Shard:
    """Hidden units ``units`` of ``n_hidden``, and the way to the other shards."""

    def __init__(
        self, index: int, count: int, n_hidden: int, barrier: threading.Barrier, posted: list
    ) -> None:
        self.index, self._n_hidden, self._barrier, self._posted = index, n_hidden, barrier, posted
        self.units = slice(n_hidden * index // count, n_hidden * (index + 1) // count)
        self._scratch = Workspace(Backend())
        # Two buffers take turns, so that a shard can write its next part while others still read this one.
        self._turn = 0

    def uniform(self, noise: Noise, out: np.ndarray) -> np.ndarray:
        """This shard's columns of what one thread would draw."""
        return noise.uniform(self._scratch("noise", len(out), self._n_hidden))[:, self.units]

    def part(self, *shape: int) -> np.ndarray:
        """Where to write this shard's part of a sum, before ``add_up``."""
        self._turn ^= 1
        part = self._posted[self._turn][self.index] = self._scratch(f"part {self._turn}", *shape)
        return part

    def add_up(self, out: np.ndarray) -> np.ndarray:
        """The sum of all parts. Every shard adds them in one order, and so gets the same bits."""
        self._barrier.wait()
        first, second, *others = self._posted[self._turn]
        np.add(first, second, out=out)
        for part in others:
            out += part
        return out
