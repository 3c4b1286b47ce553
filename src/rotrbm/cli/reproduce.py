"""``rotrbm reproduce``."""

from .._errors import InputError


def reproduce() -> None:
    """Rerun the papers' experiments."""
    raise InputError("This build of rotrbm cannot rerun the papers' experiments.")
