"""Continuous angles: the turn at which a mixture of templates best explains an image's code."""

import numpy as np
from scipy.special import logsumexp

from ..backend import Backend
from ..geometry import Group, Pose
from .orbits import mirror_codes, orbit, orbit_kmeans, turn_codes, unit_length
from .recipe import Recipe


def best_poses(codes: np.ndarray, templates: np.ndarray, frequencies: np.ndarray, recipe: Recipe) -> Pose:
    """Each code's angle, the confidence in it, and whether it is mirrored, relative to ``templates``."""
    steps = recipe.pose_steps
    moved = orbit(templates, frequencies, Group(steps, recipe.reflections)).reshape(-1, codes.shape[1])
    similarity = (codes @ moved.T).reshape(len(codes), len(templates), -1, steps)
    by_mirror = np.log(np.exp((similarity - 1) / recipe.pose_temperature, dtype=np.float64).sum(axis=1))
    # The angle is chosen with the mirror summed out, so that it is steady where the mirror is a toss-up.
    evidence = recipe.pose_temperature * logsumexp(by_mirror, axis=1)

    rows = np.arange(len(codes))
    best = evidence.argmax(axis=1)
    before, peak, after = (evidence[rows, (best + shift) % steps] for shift in (-1, 0, 1))
    between = (after - before) / (2 * (2 * peak - before - after) + 1e-12)  # a parabola's vertex
    away = np.abs((np.arange(steps) - best[:, None] + steps // 2) % steps - steps // 2) * (360 / steps)
    margin = peak - np.where(away >= recipe.rival_degrees, evidence, -np.inf).max(axis=1)
    angles = np.round((best + between) * (360 / steps), 3) % 360
    mirrored = by_mirror[rows, :, best].argmax(axis=1) == 1
    return Pose(angles, -np.expm1(-margin / recipe.clear_margin), mirrored)


def undo_poses(codes: np.ndarray, frequencies: np.ndarray, pose: Pose) -> np.ndarray:
    upright = turn_codes(codes, frequencies, -pose.angle)
    return np.where(pose.mirrored[:, None], mirror_codes(upright), upright)


def common_template(
    codes: np.ndarray, start: np.ndarray, frequencies: np.ndarray, recipe: Recipe
) -> np.ndarray:
    """The mean of ``codes``, each turned to fit it, found from a first guess of shape (1, size)."""
    template = start
    for _ in range(4):
        upright = undo_poses(codes, frequencies, best_poses(codes, template, frequencies, recipe))
        template = unit_length(upright.mean(axis=0, keepdims=True))
    return template


def fit_templates(
    codes: np.ndarray,
    elongations: np.ndarray,
    frequencies: np.ndarray,
    recipe: Recipe,
    rng: np.random.Generator,
    backend: Backend,
) -> np.ndarray:
    """Templates that agree on an upright, in which long objects tend to stand rather than lie.

    ``elongations`` are the second circular moments of the images that ``codes`` describe.
    """
    count = min(recipe.n_templates, max(1, len(codes) // 20))
    coarse = Group(recipe.pose_steps // 2, recipe.reflections)
    centres = orbit_kmeans(codes, frequencies, coarse, count, 8, rng, backend)
    templates = _agree(centres, frequencies, recipe)
    pose = best_poses(codes, templates, frequencies, recipe)
    moments = elongations * np.exp(-2j * np.radians(pose.angle))
    lying = np.degrees(np.angle(np.where(pose.mirrored, moments.conj(), moments).sum())) / 2
    templates = turn_codes(templates, frequencies, np.array(90 - lying))
    return _straighten(templates, frequencies, recipe.symmetric_above) if recipe.reflections else templates


def _agree(centres: np.ndarray, frequencies: np.ndarray, recipe: Recipe) -> np.ndarray:
    """Turn the centres one by one to fit those already placed, the most alike first."""
    moved = orbit(centres, frequencies, Group(recipe.pose_steps, recipe.reflections))
    likeness = (moved @ centres.T).max(axis=1)
    placed = [int(likeness.sum(axis=1).argmax())]
    templates = centres.copy()
    while len(placed) < len(centres):
        closest = likeness[placed].max(axis=0)
        closest[placed] = -np.inf
        new = int(closest.argmax())
        code = centres[[new]]
        pose = best_poses(code, templates[placed], frequencies, recipe)
        templates[new] = undo_poses(code, frequencies, pose)
        placed.append(new)
    return templates


def _straighten(templates: np.ndarray, frequencies: np.ndarray, least: float) -> np.ndarray:
    """Make symmetric templates' mirror axes vertical, or a template and its mirror would give two angles."""
    candidates = turn_codes(templates[:, None], frequencies, np.arange(-45, 45, 0.5))
    symmetry = (candidates * mirror_codes(candidates)).sum(axis=2)
    straight = candidates[np.arange(len(templates)), symmetry.argmax(axis=1)]
    return np.where(symmetry.max(axis=1, keepdims=True) > least, straight, templates)
