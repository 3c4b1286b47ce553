"""The steps of a single-layer model's fit."""

import zlib

import numpy as np

from .._errors import DivergenceError, InputError
from .._progress import progress
from .._rows import ImageRows
from ..geometry import gradient_histogram
from ..rbm.parameters import glorot
from ..rbm.training import Orientation, TrainingData
from ..rbm.training.run import Run
from ._checkpoint import Checkpoint
from ._single_layer import SingleLayer


def standardisation(images: ImageRows, gaussian: bool) -> tuple[np.ndarray, np.ndarray]:
    """The offset and scale per channel that give Gaussian units unit variance."""
    channels = images.shape[3]
    if not gaussian:
        return np.zeros(channels, np.float32), np.ones(channels, np.float32)
    pixels = images.spread_sample().reshape(-1, channels)
    mean, deviation = pixels.mean(axis=0, dtype=np.float64), pixels.std(axis=0, dtype=np.float64)
    return mean.astype(np.float32), np.where(deviation > 0, deviation, 1).astype(np.float32)


def initialise(layer: SingleLayer, images: ImageRows, seed: int) -> None:
    machine, backend, parameters = layer.machine, layer.machine.backend, layer.machine.parameters
    parameters.weights[...] = backend.asarray(glorot(np.random.default_rng(seed), parameters.layout.weights))
    if layer.variant.turns:
        parameters.weights[1:] = parameters.weights[0]  # Lemma 1's base case
    if machine.gaussian:  # from c = 0, hidden units would learn the mean image first, and stay on for good
        mean = backend.asarray(layer.to_rows(images.spread_sample()).mean(axis=0, keepdims=True))
        parameters.visible_bias[...] = mean if machine.pools else machine.action.views(mean).mean(1)


def training_data(
    layer: SingleLayer, images: ImageRows, angles: np.ndarray | None, pixels: slice | np.ndarray
) -> TrainingData:
    group, orientations = layer.variant.group, None
    if angles is not None:
        orientations = group.nearest(angles)
    elif layer.variant.orientation is Orientation.GIVEN:
        orientations = images.map(lambda place, chunk: gradient_histogram(chunk, group).argmax(axis=1))
    return TrainingData(len(images), lambda rows: layer.to_rows(images[rows])[:, pixels], orientations)


def train(run: Run, n_epochs: int, checkpoint: Checkpoint | None, verbose: bool) -> None:
    ranks = run.trainer.ranks
    if checkpoint is not None:
        checkpoint.resume(run)
    if ranks.size > 1:
        _check_ranks(run)
        checkpoint = checkpoint if ranks.rank == 0 else None  # every rank reads it; one writes it
    with progress("Training", n_epochs - len(run.history), verbose and ranks.rank == 0) as advance:
        try:
            for record in run.until(n_epochs):
                if checkpoint is not None:
                    checkpoint.write_if_due(run)
                advance(note=f"error {record['error']:.4f}")
        except DivergenceError:
            if checkpoint is not None:
                checkpoint.remove()  # resuming would only diverge again
            raise
    if checkpoint is not None:
        checkpoint.remove()


def _check_ranks(run: Run) -> None:
    sample = run.data.load(np.unique(np.linspace(0, run.data.n_rows - 1, 16).astype(int)))
    settings = zlib.crc32(repr((run.trainer.settings, run.trainer.machine.parameters.layout)).encode())
    if not run.trainer.ranks.agrees(
        [run.data.n_rows, zlib.crc32(sample.tobytes()), settings, len(run.history)]
    ):
        raise InputError(
            "The ranks differ in their images, settings or checkpoint. Give every rank the same, "
            "on a file system that they share."
        )
