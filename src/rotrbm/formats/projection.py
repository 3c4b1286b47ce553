"""Turn each z-stack of a field into one image."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial, reduce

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
    places = np.arange(math.prod(field.page_shape)).reshape(field.page_shape)
    places = np.moveaxis(places, letters.index("Z"), -1)
    stacks = places.reshape(-1, places.shape[-1])
    every = replace(field, taken=None)  # its pages are the places
    taken = np.ones((places.size, 1), bool) if field.taken is None else field.taken
    stacks_taken = np.asarray(taken[stacks].any(axis=1))
    kept = stacks[stacks_taken.all(axis=1)]

    def project(stack: np.ndarray, window: Window, channels: slice) -> np.ndarray:
        def planes() -> Iterator[np.ndarray]:
            return (plane[..., channels] for batch in every.read(stack, window) for plane in batch.pixels)

        return _REDUCERS[how](planes)

    def decode(page: int, window: Window) -> Batch:
        stack = kept[page]
        own = taken[stack].T
        if (own == own[0]).all():
            pixels = project(stack[own[0]], window, slice(None))
        else:  # as where transmitted light is taken only in the middle of a stack
            pixels = np.dstack([project(stack[has], window, slice(n, n + 1)) for n, has in enumerate(own)])
        return Batch(pixels[None], field.alpha, field.orientation)

    return replace(
        field,
        projected=True,
        decode=decode,
        finish=None,
        numbered=False,
        taken=None if field.taken is None else stacks_taken,
        areas=field.areas and partial(_areas_of_stack, field.areas, stacks),
    )


def _areas_of_stack(
    areas: Callable[[int], np.ndarray | None], stacks: np.ndarray, number: int
) -> np.ndarray | None:
    """What any plane of a stack covers."""
    found = []
    for place in stacks[number].tolist():
        boxes = areas(place)
        if boxes is None:
            return None
        found.append(boxes)
    return np.concatenate(found)
