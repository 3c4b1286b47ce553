"""Which object lies under each pixel of a field's picture."""

import numpy as np

from ..images.fields import FieldObjects


def object_labels(field: FieldObjects, cutouts: str | None) -> tuple[np.ndarray, int]:
    """The field's objects as a label image, from 1, and the side of its pixel in the field's pixels."""
    from skimage.draw import disk

    if field.labels is not None:
        return field.labels, 1
    if cutouts == "tiles":  # a slide's own size would not fit in memory
        step = int(field.boxes[0, 2])
        grid = np.zeros((field.shape[0] // step, field.shape[1] // step), np.int32)
        grid[tuple(field.boxes[:, :2].T // step)] = np.arange(1, len(field.boxes) + 1)
        return grid, step
    # A point has no outline, and gets a disc half as wide as its box.
    labels = np.zeros(field.shape, np.int32)
    for number, (top, left, side, _) in enumerate(field.boxes.tolist(), 1):
        centre = top + (side - 1) / 2, left + (side - 1) / 2
        labels[disk(centre, max(side / 4, 1), shape=field.shape)] = number
    return labels, 1


def labels_under(field: FieldObjects, labels: np.ndarray, step: int, size: tuple[int, int]) -> np.ndarray:
    """What `object_labels` gave, for an upright picture of the field with this width and height."""
    stored_shape = size if field.image.orientation > 4 else size[::-1]
    if step == 1 and labels.shape == stored_shape:
        return field.upright(labels)
    rows, columns = (
        ((np.arange(shown) + 0.5) * length / shown).astype(int) // step
        for shown, length in zip(stored_shape, field.shape, strict=True)
    )
    # The strips past the last tiles are in none.
    return field.upright(np.pad(labels, (0, 1))[np.ix_(rows, columns)])
