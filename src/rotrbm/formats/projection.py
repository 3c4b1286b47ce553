"""Turn each z-stack of a field into one image."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import reduce

import numpy as np

from .._errors import InputError
from .._messages import option
from .field import Batch, Field, Window

# Planes of (h, w, c), which are read anew at each call, so that a stack need not fit in memory.
Planes = Callable[[], Iterator[np.ndarray]]


def _brightest(planes: Planes) -> np.ndarray:
    return reduce(np.fmax, planes())


def _mean(planes: Planes) -> np.ndarray:
    total = np.zeros(())
    count = 0
    for plane in planes():
        total = total + plane
        count += 1
    return (total / count if plane.dtype.kind == "f" else np.rint(total / count)).astype(plane.dtype)


def _sharpest(planes: Planes) -> np.ndarray:
    """The plane with the most fine detail. Each channel has an equal say, whatever its brightness."""
    detail = np.array([_detail(plane) for plane in planes()])
    best = int(np.argmax((detail / np.maximum(detail.max(axis=0), np.finfo(float).tiny)).sum(axis=1)))
    return next(plane for number, plane in enumerate(planes()) if number == best)


def _detail(plane: np.ndarray) -> list[float]:
    """Each channel's mean squared Laplacian, after a blur that keeps noise from passing for detail."""
    from scipy.ndimage import gaussian_filter, laplace

    channels = np.moveaxis(np.nan_to_num(plane.astype(np.float32), posinf=0, neginf=0), 2, 0)
    return [
        float(np.square(laplace(gaussian_filter(channel, 1)), dtype=float).mean()) for channel in channels
    ]


_REDUCERS = {"max": _brightest, "mean": _mean, "sharpest": _sharpest}
PROJECTIONS = tuple(_REDUCERS)


def projected(name: str, field: Field, how: str) -> Field:
    """The field with one page in place of each z-stack."""
    if how not in _REDUCERS:
        raise InputError(f"{option('project', how)} is not understood; give one of {', '.join(PROJECTIONS)}.")
    letters = [field.axes[axis] for axis in field.page_axes]
    if "Z" not in letters:
        if field.count > 1 and set(letters) <= set("NIQ") and not field.used_axes and field.decode is None:
            depth = "Z" + field.axes[1:].replace("S", "C")
            raise InputError(
                f"{name} does not say whether its {field.count:,} pages are a z-stack; to project them, "
                f"pass {option('axes', depth)}, and otherwise {option('axes', 'N' + depth[1:])}."
            )
        return field
    pages = np.moveaxis(np.arange(field.count).reshape(field.page_shape), letters.index("Z"), -1)
    stacks = pages.reshape(-1, pages.shape[-1])

    def decode(page: int, window: Window) -> Batch:
        def planes() -> Iterator[np.ndarray]:
            return (plane for batch in field.read(stacks[page], window) for plane in batch.pixels)

        return Batch(_REDUCERS[how](planes)[None], field.alpha, field.orientation)

    return replace(field, projected=True, decode=decode, finish=None, numbered=False)
