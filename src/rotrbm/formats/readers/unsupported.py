"""Formats that hold images and have no reader. They are refused by name, so that none goes missing unseen."""

from contextlib import ExitStack

from ..._errors import InputError
from ..._messages import option
from ..field import Field, Hints
from ..files import File


def read(file: File, hints: Hints, resources: ExitStack) -> list[Field]:
    raise InputError(
        f"{file.name} is in a format that rotrbm does not read; export it as TIFF or OME-TIFF, "
        f"or pass {option('skip_bad', True)}."
    )
