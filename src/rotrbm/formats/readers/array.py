"""An array that the user holds, which is read as the same array in a .npy file would be."""

from contextlib import ExitStack

from ..axes import array_field
from ..field import Field, Hints
from ..files import File


def read(file: File, hints: Hints, resources: ExitStack) -> list[Field]:
    return [array_field(file.name, file.pixels, hints)]
