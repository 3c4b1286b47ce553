"""The recipes of formats 1 and 2, which kept the constants of all branches in one flat dictionary."""

from dataclasses import fields
from typing import Any

from ..branches import Branch, Measurements, Patch, Shape
from ..recipe import Recipe
from .first import Texture
from .second import GrainMeasurements, LumaPatch

#: What shaped the features, but was in a release's code and not in all of its files. It must never change.
_UNSTORED: dict[str, Any] = {
    "branches": ("shape", "texture"),
    "reach": 2.0,
    "least_blur": 0.6,
    "compression": 0.7,
    "n_directions": 16,
    "second_scale": 0.7,
    "levels": (0.03, 0.1, 0.25, 0.45, 0.65, 0.85),
    "pose_steps": 72,
    "pose_temperature": 0.05,
    "rival_degrees": 40,
    "clear_margin": 0.1,
    "shortest_mark": 0.1,
    "bar_elongation": 3,
    "bar_fill": 0.85,
    "bar_surroundings": 0.35,
    "margin": 0.12,
    "roughness_scale": 0.8,
}
_BRANCHES: dict[int, dict[str, type[Branch]]] = {
    1: {"shape": Shape, "texture": Texture},
    2: {"shape": Shape, "patch": LumaPatch, "measurements": GrainMeasurements},
    3: {"shape": Shape, "patch": Patch, "measurements": Measurements},
}


def is_flat(stored: dict[str, Any]) -> bool:
    return "shape_side" in stored


def recipe_from_flat(stored: dict[str, Any]) -> Recipe:
    """No value comes from today's defaults. One that the recipe did not use, or only to fit, may be None."""
    values = _UNSTORED | stored
    if values["version"] == 1:
        values["shares"] = (1 - values["texture_share"], values["texture_share"])
        values["object_side"] = values["texture_side"]
    else:
        values["object_side"] = values["patch_side"]
        values["small_side"] = values["measurements_side"] = values["measurement_side"]
    branches = tuple(_branch(name, values) for name in values["branches"])
    return _filled(Recipe, values | {"branches": branches})


def _branch(name: str, values: dict[str, Any]) -> Branch:
    kind = name.removeprefix("frame_")
    own = values | {key.removeprefix(f"{kind}_"): values[key] for key in values if key.startswith(f"{kind}_")}
    own |= {"kind": kind, "prefix": name.removesuffix(kind), "view": "object"}
    if "shares" in values:  # recipe 3 learns them
        own["weight"] = values["shares"][values["branches"].index(name)]
    if name == "shape":
        own["edges"] = tuple(zip(values["edge_scales"], values["edge_powers"], strict=True))
    elif name == "frame_shape":
        own |= {"view": "frame", "side": 32, "edges": ((0.6, 0.8),)}
    elif name == "patch":
        n_planes = values.get("patch_planes", [None] * 3)
        own["scales"] = tuple(zip(values["patch_scales"], values["patch_grids"], n_planes, strict=True))
    elif name == "frame_patch":
        scales = zip(values["frame_scales"], values["frame_grids"], values["frame_planes"], strict=True)
        own |= {"view": "frame", "side": values["frame_side"], "scales": tuple(scales)}
    elif values["version"] == 3:
        own["view"] = "frame"
    return _filled(_BRANCHES[values["version"]][kind], own)


def _filled(cls: Any, values: dict[str, Any]) -> Any:
    return cls(**{field.name: values.get(field.name) for field in fields(cls)})
