"""How an estimator declares what its model file holds."""

from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np

Kind: TypeAlias = "type | Tensor | Optional | Schema"
Schema: TypeAlias = Mapping[str, Kind]


class Tensor(NamedTuple):
    """An array with these last axes. Axes of one name have one length throughout a schema."""

    axes: tuple[str, ...]


class Optional(NamedTuple):
    kind: Kind


def validate(schema: Schema, values: Mapping[str, Any], lengths: dict[str, int] | None = None) -> None:
    """Raise a ValueError that names the first entry which is missing, unknown or of another kind."""
    lengths = {} if lengths is None else lengths
    for name in values.keys() - schema.keys():
        raise ValueError(f"{name} is unknown")
    for name, kind in schema.items():
        if name in values:
            if not _fits(kind.kind if isinstance(kind, Optional) else kind, values[name], lengths):
                raise ValueError(f"{name} has the wrong type or shape")
        elif not isinstance(kind, Optional):
            raise ValueError(f"{name} is missing")


def _fits(kind: Kind, value: Any, lengths: dict[str, int]) -> bool:
    if isinstance(kind, Tensor):
        if not isinstance(value, np.ndarray) or value.ndim < len(kind.axes):
            return False
        pairs = zip(reversed(kind.axes), reversed(value.shape), strict=False)
        return all(lengths.setdefault(axis, length) == length for axis, length in pairs)
    if isinstance(kind, Mapping) and isinstance(value, dict):
        validate(kind, value, lengths)
        return True
    return isinstance(kind, type) and isinstance(value, kind)
