"""Drawing images, and repairing them."""

from typing import Any

import numpy as np

from .._errors import InputError
from ..backend import Array
from ..core.annealing import draw
from ..core.machine import Machine
from ..core.repair import Evidence, denoise, flipped, inpaint, jittered
from ..geometry import pad_to_square, turn
from ._checks import check_angles, check_choice, check_count, check_number, draw_seed
from ._machines import MachineRBM

_CHAINS_AT_ONCE = 4096


def spread_angles(angles: Any, n_images: int) -> np.ndarray:
    """One angle per image, from that or from one for all."""
    try:
        degrees = np.asarray(angles, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"angles must be degrees, one number or one per image; got {angles!r}.") from error
    return check_angles(np.full(n_images, degrees) if degrees.ndim == 0 else degrees, n_images)


class GenerativeRBM(MachineRBM):
    """``sample``, ``denoise`` and ``inpaint``."""

    def sample(
        self,
        n_samples: int = 1,
        angles: Any = None,
        *,
        n_steps: int = 1000,
        mean: bool = False,
        random_state: Any = None,
    ) -> np.ndarray:
        """Draw images from the model, each from a Gibbs chain of its own.

        Parameters
        ----------
        n_samples : int, default=1
        angles : float or array of shape (n_samples,), default=None
            Any degrees from the model's own upright. By default each image gets one of the model's
            orientations at random. Only for models that give an image one orientation.
        n_steps : int, default=1000
            The length of each chain. It starts from independent pixels and cools for the first half.
        mean : bool, default=False
            Return the pixels' means given the last hidden state, which are easier on the eye.
        random_state : int, RandomState, Generator or None, default=None
            By default the noise follows from the model's seed, and is new at each call.

        Returns
        -------
        ndarray of shape (n_samples, *image_shape_)
        """
        self._require_fit()
        check_count("n_samples", n_samples)
        check_count("n_steps", n_steps)
        check_choice("mean", mean, (False, True))
        machine, elements = self._machine(), self._elements()
        backend, group = machine.backend, self._group()
        noise = self._fresh_noise() if random_state is None else backend.noise(draw_seed(random_state))
        if angles is None:
            chosen = (backend.to_numpy(noise.uniform(backend.zeros(n_samples))) * len(elements)).astype(
                np.int64
            )
            degrees = group.angles[chosen]
        else:
            self._require_orientation()
            degrees = spread_angles(angles, n_samples)
            chosen = group.nearest(degrees)

        visible = np.empty((n_samples, machine.n_units), np.float32)
        sources = np.zeros_like(chosen) if machine.parameters.layout.tied else chosen
        for source in np.unique(sources):
            mine = np.flatnonzero(sources == source)
            for rows in np.split(mine, range(_CHAINS_AT_ONCE, len(mine), _CHAINS_AT_ONCE)):
                means = draw(machine, elements[source], len(rows), n_steps, noise)
                visible[rows] = backend.to_numpy(means if mean else machine.sample_visible(means, noise))
        flat = visible if elements == [None] else self._posed(machine, visible, chosen, degrees)
        return self._as_images(flat, np.empty((0, *self.image_shape_)))

    def denoise(self, X: Any, noise: float | None = None, *, n_steps: int = 10) -> np.ndarray:
        """Estimate the clean images behind noisy ones.

        Parameters
        ----------
        X : array of images
        noise : float, default=None
            For Bernoulli units, the chance that a pixel was flipped: below 0.5, and 0.1 by default. For
            Gaussian units, the noise's standard deviation, on the scale of the result: by default
            ``pixel_scale_``.
        n_steps : int, default=10
            The number of mean-field passes.

        Returns
        -------
        ndarray
            Each pixel's mean, float32, in the shape and orientation of ``X``. uint8 comes back in [0, 1].
        """
        X = self._check_images(X)
        check_count("n_steps", n_steps)
        machine = self._machine()
        backend = machine.backend
        if noise is not None:
            check_number("noise", noise, below=np.inf if machine.gaussian else 0.5)

        def evidence(observed: Array) -> Evidence:
            if not machine.gaussian:
                return flipped(observed, 0.1 if noise is None else float(noise))
            deviation = 1 if noise is None else noise / self.pixel_scale_
            return jittered(observed, backend.asarray(np.broadcast_to(deviation**2, self._frame).ravel()))

        def on_chunk(place: slice, images: np.ndarray) -> np.ndarray:
            observed = backend.asarray(self._to_rows(images))
            if not machine.gaussian:
                observed = backend.lib.clip(observed, 0, 1)
            return backend.to_numpy(denoise(machine, observed, evidence(observed), self._elements(), n_steps))

        return self._as_images(self._map(X, on_chunk, self._chunk_size(machine), "Denoising"), X)

    def inpaint(self, X: Any, mask: Any = None, *, n_steps: int = 100) -> np.ndarray:
        """Fill in missing pixels. Their values in ``X`` are never used, not even for the orientation.

        Parameters
        ----------
        X : array of images
        mask : array of bool, default=None
            True where a pixel is missing. It has the shape of ``X`` or of one image, with or without the
            channels' axis. By default the missing pixels are those that are NaN.
        n_steps : int, default=100
            The length of the Gibbs chain that is averaged. Its noise is fixed by the model's seed.

        Returns
        -------
        ndarray
            Float32, in the shape of ``X``: the given pixels as they were, and the means of the missing ones.
            uint8 comes back in [0, 1].
        """
        X = self._check_images(X)
        check_count("n_steps", n_steps)
        masks = None if mask is None else self._spread_mask(mask, X)
        machine, frame = self._machine(), self._frame_of(X.shape[1:])
        backend, size = machine.backend, self._chunk_size(machine)
        result = np.empty(X.shape, np.float32)
        for start in range(0, len(X), size):
            place = slice(start, start + size)
            given = np.asarray(X[place])
            missing = np.isnan(given) if masks is None else masks[place]
            filled = self._fill_neutrally(given.reshape(-1, *frame), missing.reshape(-1, *frame))
            filled = filled.reshape(given.shape)
            observed = backend.asarray(self._to_rows(self._conform(filled)))
            unknown = missing.reshape(-1, *frame).astype(np.float32)
            unknown = pad_to_square(unknown) if len(self.image_shape_) > 1 else unknown
            seen = backend.asarray(unknown.reshape(len(given), -1) == 0)
            rows = inpaint(machine, observed, seen, self._elements(), n_steps, self.seed_)
            result[place] = np.where(
                missing, self._as_images(backend.to_numpy(rows), X).reshape(given.shape), filled
            )
        return result

    def _spread_mask(self, mask: Any, X: Any) -> np.ndarray:
        mask = np.asarray(mask)
        if mask.dtype != bool and not np.isin(mask, (0, 1)).all():
            raise InputError("mask must be True or 1 where a pixel is missing, and False or 0 elsewhere.")
        if (
            X.ndim == 4
            and mask.shape not in (X.shape, X.shape[1:])
            and mask.shape in (X.shape[:3], X.shape[1:3])
        ):
            mask = mask[..., None]
        elif mask.shape not in (X.shape, X.shape[1:]):
            raise InputError(
                f"mask has shape {mask.shape}. Give it the shape of X, {X.shape}, "
                f"or of one image, {X.shape[1:]}."
            )
        return np.broadcast_to(mask.astype(bool, copy=False), X.shape)

    def _fill_neutrally(self, images: np.ndarray, missing: np.ndarray) -> np.ndarray:
        """Float32 (n, h, w, channels), with each missing pixel at the mean of its channel's given ones."""
        pixels = np.where(missing, 0, images / np.float32(255) if images.dtype == np.uint8 else images)
        if not np.isfinite(pixels).all():
            raise InputError("The images contain NaN or infinity outside the mask. Add those pixels to it.")
        count = np.sum(~missing, axis=(1, 2), keepdims=True)
        average = pixels.sum(axis=(1, 2), keepdims=True, dtype=np.float64) / np.maximum(count, 1)
        return np.where(missing, np.where(count > 0, average, self.pixel_mean_), pixels).astype(np.float32)

    def _posed(
        self, machine: Machine, visible: np.ndarray, elements: np.ndarray, angles: np.ndarray
    ) -> np.ndarray:
        """Flat images of upright visible vectors: mirrored as ``elements`` are, then turned by ``angles``."""
        images = np.zeros((len(visible), *self._frame), np.float32)
        images.reshape(len(visible), -1)[:, machine.action.plan.support] = visible
        mirrored = self._group().mirrored[elements]
        images[mirrored] = images[mirrored][:, :, ::-1]
        return self._turned(images, angles)

    def _turned(self, images: np.ndarray, angles: np.ndarray) -> np.ndarray:
        return turn(images.reshape(-1, *self._frame), angles).reshape(len(images), -1)
