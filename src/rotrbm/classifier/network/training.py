"""Fitting the network's filters, in torch."""

import math
from collections.abc import Iterator
from contextlib import AbstractContextManager

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ..._progress import Advance
from ...backend import Device
from ...convnet.trainable import TrainableLayers
from .augmenting import random_views
from .model import pooled_maps
from .views import Sources, as_input, measure_inputs

BATCH = 32
_EPOCHS = 30
_STEPS = (300, 4_000)
_FILTER_RATE = 0.03
_OTHER_RATE = 0.01
_MOMENTUM = 0.9
_LABEL_SMOOTHING = 0.1
# The share of the steps that come before the held-out images join. All of them also share the rest.
_FIRST_STAGE = 0.6
# The learning rate falls to this by the end of the first stage, and so the filters are nearly settled.
_RATE_BETWEEN = 0.05
_SECOND_PEAK = 0.5
# The strength of the disturbances where size or brightness is the signal.
_MILD = 0.3


def steps_for(n_images: int) -> int:
    return int(np.clip(_EPOCHS * n_images / BATCH, *_STEPS))


class Trainer:
    """Trains on labelled ``sources`` in two stages, so that one run gives a test and a final network."""

    def __init__(
        self,
        sources: Sources,
        codes: np.ndarray,
        n_classes: int,
        reflections: bool,
        is_disturbed: bool,
        seed: int,
        device: Device = None,
    ) -> None:
        self._device = torch.device(device or "cpu")
        statistics = measure_inputs(sources)
        self._fixed = statistics | {"reflections": reflections}
        self._statistics = {name: self._tensor(values) for name, values in statistics.items()}
        self._sources = Sources(*map(self._tensor, sources))
        self._codes = self._tensor(codes)
        self._strength = 1.0 if is_disturbed else _MILD
        self._rng = np.random.default_rng(seed)
        self._layers = TrainableLayers(normalised=True)
        self._make_layers(n_classes)

    def first_stage(self, rows: np.ndarray, advance: Advance) -> dict:
        """The state of a `Network` that has seen only ``rows``."""
        steps = round(_FIRST_STAGE * steps_for(len(self._codes)))
        return self._run(rows, _rates(steps, 1, _RATE_BETWEEN), advance)

    def second_stage(self, advance: Advance) -> dict:
        """The same once it has gone on with all images."""
        total = steps_for(len(self._codes))
        rates = _rates(total - round(_FIRST_STAGE * total), _SECOND_PEAK, 0)
        return self._run(np.arange(len(self._codes)), rates, advance)

    def _tensor(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(np.ascontiguousarray(values)).to(self._device)

    def _make_layers(self, n_classes: int) -> None:
        with torch.no_grad(), torch.random.fork_rng([]):
            width = self._embed(np.zeros(2, int), np.zeros(2, bool)).shape[1]
        self._filters = [weight for weight in self._layers.parameters() if weight.ndim > 1]
        for weight in self._filters:  # drawn again, so that the seed alone decides them on any device
            weight.data = self._tensor(self._rng.standard_normal(weight.shape, np.float32))
            _normalise(weight.data)
        self._velocities = [torch.zeros_like(weight) for weight in self._filters]
        # A mirror image may be of another class, so the head may treat it otherwise. The filters then learn
        # from mirror images in either case.
        self._head = nn.Parameter(torch.zeros(2, n_classes, width, device=self._device))
        self._bias = nn.Parameter(torch.zeros(n_classes, device=self._device))
        others = [weight for weight in self._layers.parameters() if weight.ndim == 1]
        self._optimiser = torch.optim.AdamW([*others, self._head, self._bias], foreach=True)

    def _embed(self, rows: np.ndarray, mirrored: np.ndarray) -> Tensor:
        sources = self._sources.take(self._tensor(rows))
        views = random_views(sources, mirrored, self._strength, self._rng)
        inputs = as_input(views, sources.log_scales, self._statistics)
        with mixed_precision(self._device):
            return pooled_maps(self._layers, inputs.contiguous(memory_format=torch.channels_last))

    def _run(self, rows: np.ndarray, rates: np.ndarray, advance: Advance) -> dict:
        with torch.enable_grad():
            for rate, batch in zip(rates.tolist(), _batches(rows, self._rng), strict=False):
                self._loss(batch).backward()
                self._step(rate)
                advance()
        return self._fixed | {"filters": self._layers.weights()}

    def _loss(self, rows: np.ndarray) -> Tensor:
        mirrored = self._rng.random(len(rows)) < 0.5
        shared, handed = self._embed(rows, mirrored) @ self._head.mT
        logits = shared + self._bias
        if not self._fixed["reflections"]:
            logits = logits + handed * self._tensor(0.5 - mirrored[:, None].astype(np.float32))
        codes = self._codes[self._tensor(rows)]
        return functional.cross_entropy(logits, codes, label_smoothing=_LABEL_SMOOTHING)

    @torch.no_grad()
    def _step(self, rate: float) -> None:
        """AdamW for the gains and the head, and Muon for the filters, which needs far fewer steps."""
        self._optimiser.param_groups[0]["lr"] = rate * _OTHER_RATE
        self._optimiser.step()
        self._optimiser.zero_grad()
        for weight, velocity in zip(self._filters, self._velocities, strict=True):
            assert weight.grad is not None
            velocity.lerp_(weight.grad, 1 - _MOMENTUM)
            direction = _orthogonalised(weight.grad.lerp(velocity, _MOMENTUM).flatten(1))
            weight.sub_(direction.view(weight.shape), alpha=rate * _FILTER_RATE)
            _normalise(weight)
            weight.grad = None


def mixed_precision(device: torch.device) -> AbstractContextManager[object]:
    """bfloat16 where the hardware has it. Elsewhere torch emulates it, which is far slower than float32."""
    if device.type == "cuda":
        is_native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        is_native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.autocast("cuda" if device.type == "cuda" else "cpu", torch.bfloat16, is_native)


def _rates(steps: int, peak: float, last: float) -> np.ndarray:
    """A short rise, a plateau, and a long fall."""
    return np.interp((np.arange(steps) + 0.5) / steps, [0, 0.05, 0.3, 1], [0, peak, peak, last])


def _batches(rows: np.ndarray, rng: np.random.Generator) -> Iterator[np.ndarray]:
    waiting = rows[:0]
    while True:
        while len(waiting) < BATCH:
            waiting = np.append(waiting, rng.permutation(rows))
        yield waiting[:BATCH]
        waiting = waiting[BATCH:]


def _normalise(weight: Tensor) -> None:
    """Batch normalisation ignores the filters' length. Holding it at 1 makes the rate an angle."""
    weight.mul_(math.sqrt(len(weight)) / weight.norm())


def _orthogonalised(matrix: Tensor) -> Tensor:
    """With all singular values near 1, by the Newton-Schulz iteration of K. Jordan's Muon (2024)."""
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(4):
        gram = matrix @ matrix.T
        polynomial = torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        matrix = torch.addmm(matrix, polynomial, matrix, beta=3.4445)
    return matrix
