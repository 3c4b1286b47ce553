"""The steps of ``InvariantEncoder.fit`` that read images."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from .._errors import InputError
from .._progress import progress
from ..backend import get_backend
from ..encoding import fitting, survey
from ..encoding.harmonics import orbit
from ..encoding.network import Network
from ..encoding.orbits import unit_length
from ..encoding.orientation import best_poses
from ..encoding.preparation import Preparation
from ..encoding.recipe import Recipe
from ..geometry import Group
from ..geometry.frame import centred_grid
from ._pose import Pose

if TYPE_CHECKING:
    from ._encoder import InvariantEncoder

_SURVEY_VALUES = 2**22
_PAIR_CHUNK = 8
_N_PICTURES, _PICTURE_POOL, _PICTURE_MEMBERS = 32, 3_000, 6


def decide(
    model: "InvariantEncoder", X: Any, shuffled: np.ndarray
) -> tuple[Preparation, Recipe, list[float]]:
    """How to prepare the images and how large to make the layers, from the first few of ``shuffled``.

    The median and the widest span of an image's values come last.
    """
    count = min(1_000, max(64, _SURVEY_VALUES // math.prod(model._frame)))
    sample = model._load(X, np.sort(shuffled[:count]))
    if sample.min() == sample.max():
        raise InputError(f"The images are blank: every pixel sampled is {sample.max():g}.")
    preparation = survey.survey(
        sample, framing=model.framing, polarity=model.polarity, centre=model.centre, rescale=model.rescale
    )
    recipe = fitting.adapt(
        preparation,
        survey.typical_width(preparation, sample),
        min(len(X), model.max_samples),
        None if model.n_components == "auto" else int(model.n_components),
        bool(model.reflections),
    )
    return preparation, recipe, np.percentile(np.ptp(sample, axis=(1, 2, 3)), [50, 100]).tolist()


def learn(model: "InvariantEncoder", X: Any, shuffled: np.ndarray) -> dict[str, np.ndarray]:
    """The layers, from the images at ``shuffled``."""
    network, sample = model._network(fitted=False), np.sort(shuffled)

    def pair_up(place: slice, images: np.ndarray) -> np.ndarray:
        rng = np.random.default_rng([model.seed_, place.start])
        return fitting.resampled_pairs(images, rng, order=1 if place.start // _PAIR_CHUNK % 2 else 3)

    described = _describe(model, X, sample, lambda place, images: images, "Describing", model._chunk_size())
    paired = np.sort(shuffled[: 1_500 if network.recipe.shape_side <= 32 else 600])
    pairs = _describe(model, X, paired, pair_up, "Turning", _PAIR_CHUNK)
    with progress("Learning", fitting.N_STAGES, bool(model.verbose)) as advance:
        backend = get_backend(model.device)
        layers = fitting.learn(
            network,
            described,
            pairs,
            cd_epochs=model.cd_epochs,
            seed=model.seed_,
            backend=backend,
            done=advance,
        )
    learned = Network.build(network.preparation, network.recipe, layers)
    pictures = _unit_pictures(
        learned, described.shapes[:_PICTURE_POOL], lambda rows: model._load(X, sample[rows])
    )
    return layers | {"pictures": pictures}


def _describe(
    model: "InvariantEncoder",
    X: Any,
    subset: np.ndarray,
    expand: Callable[[slice, np.ndarray], np.ndarray],
    label: str,
    size: int,
) -> fitting.Descriptions:
    """The fixed layers' output for what ``expand`` makes of each chunk: the same number per image."""
    backend = get_backend(model.device)
    network = model._network(fitted=False).on(backend)
    second_moment = centred_grid(network.recipe.shape_side).ravel() ** 2
    width = 0

    def on_chunk(place: slice, images: np.ndarray) -> np.ndarray:
        nonlocal width
        planes, shapes, textures = map(
            backend.to_numpy, network.first_layers(backend.asarray(expand(place, images)))
        )
        elongation = np.abs(planes).sum(axis=1).reshape(len(planes), -1) @ second_moment
        width = shapes.shape[1]
        rows = np.column_stack([shapes, textures, elongation.real, elongation.imag]).astype(np.float32)
        return rows.reshape(len(images), -1, rows.shape[1])

    table = model._map(X, on_chunk, size, label, subset=subset, parallel=model.device is None)
    table = table.reshape(-1, table.shape[2])
    return fitting.Descriptions(table[:, :width], table[:, width:-2], table[:, -2] + 1j * table[:, -1])


def _unit_pictures(
    network: Network, shapes: np.ndarray, load: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """For some pooled units, the average of the images that excite each most, aligned to its weights."""
    codes, frequencies, reflections = (
        network.code(shapes),
        network.arrays["frequencies"],
        network.recipe.reflections,
    )
    pictures = []
    for template in unit_length(network.arrays["weights"][:_N_PICTURES, None]):
        fit = codes @ orbit(template, frequencies, Group(24, reflections))[0].T
        best = np.sort(np.argsort(-fit.max(axis=1))[:_PICTURE_MEMBERS])
        planes = network.prepare(load(best), 32)[0][:, 0, :, :, None]
        pose = Pose(*best_poses(codes[best], template, frequencies, reflections))
        pictures.append(pose.undo(slice(None), planes).mean(axis=0)[..., 0])
    return np.stack(pictures)
