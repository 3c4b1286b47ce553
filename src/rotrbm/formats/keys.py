"""Which of a file's arrays holds the images."""

from collections.abc import Mapping

from .._errors import InputError
from .._messages import option, some
from .axes import FEW
from .pages import Hints

Shape = tuple[int, ...]


def choose_key(
    name: str, shapes: Mapping[str, Shape | None], hints: Hints, default: str | None = None
) -> str:
    """The user's array, the format's ``default``, or the only one that could be images.

    A shape is None for a link that leads nowhere, which may have led to anything.
    """
    for key in shapes:
        if hints.key is not None and key.strip("/") == hints.key.strip("/"):
            return key
    arrays = {key: shape for key, shape in shapes.items() if shape is None or len(shape) >= 2}
    if not arrays:
        raise InputError(f"{name} holds no array with two or more axes; give a file of images.")
    stacks = [shape for shape in arrays.values() if shape and len(shape) > 2]
    images = [key for key, shape in arrays.items() if shape is None or not _is_table(shape, stacks)]
    images = images or list(arrays)
    if not hints.key_required and (default in arrays or len(images) == 1):
        return default if default in arrays and default else images[0]
    listed = some([f"{key} {arrays[key] or '(a broken link)'}" for key in images], limit=8)
    missing = f"has no array {hints.key!r}, but " if hints.key_required else ""
    raise InputError(f"{name} {missing}holds {listed}; choose with {option('key', images[0])}.")


def _is_table(shape: Shape, stacks: list[Shape]) -> bool:
    """Too narrow for a picture, or a row for each image of a stack, as labels and positions are."""
    if len(shape) > 2:
        return False
    return min(shape) <= FEW or any(
        shape[0] == stack[0] and min(stack[1:3]) > FEW and shape not in (stack[:2], stack[1:3])
        for stack in stacks
    )
