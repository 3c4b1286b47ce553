"""Continuous angles: the turn at which a mixture of templates best explains an image's code."""

import numpy as np
from scipy.special import logsumexp

from ..geometry import Group
from .harmonics import mirror_codes, orbit, turn_codes
from .orbits import orbit_kmeans, unit_length

_STEPS = 72
_N_TEMPLATES = 24
_TEMPERATURE = 0.05
_RIVAL_DEGREES = 40  # a peak this far from the best one is another answer, not the same one
_CLEAR_MARGIN = 0.1  # the lead, in cosine similarity, that gives a confidence of 1 − 1/e
_SYMMETRIC = 0.75

Poses = tuple[np.ndarray, np.ndarray, np.ndarray]


def best_poses(codes: np.ndarray, templates: np.ndarray, frequencies: np.ndarray, reflections: bool) -> Poses:
    """Each code's angle, the confidence in it, and whether it is mirrored, relative to ``templates``."""
    moved = orbit(templates, frequencies, Group(_STEPS, reflections)).reshape(-1, codes.shape[1])
    similarity = (codes @ moved.T).reshape(len(codes), len(templates), -1, _STEPS)
    by_mirror = np.log(np.exp((similarity - 1) / _TEMPERATURE, dtype=np.float64).sum(axis=1))
    # The angle is chosen with the mirror summed out, so that it is steady where the mirror is a toss-up.
    evidence = _TEMPERATURE * logsumexp(by_mirror, axis=1)

    rows, best = np.arange(len(codes)), evidence.argmax(axis=1)
    before, peak, after = (evidence[rows, (best + shift) % _STEPS] for shift in (-1, 0, 1))
    between = (after - before) / (2 * (2 * peak - before - after) + 1e-12)  # a parabola's vertex
    away = np.abs((np.arange(_STEPS) - best[:, None] + _STEPS // 2) % _STEPS - _STEPS // 2) * (360 / _STEPS)
    margin = peak - np.where(away >= _RIVAL_DEGREES, evidence, -np.inf).max(axis=1)
    angles = np.round((best + between) * (360 / _STEPS), 3) % 360
    return angles, -np.expm1(-margin / _CLEAR_MARGIN), by_mirror[rows, :, best].argmax(axis=1) == 1


def undo_poses(codes: np.ndarray, frequencies: np.ndarray, poses: Poses) -> np.ndarray:
    upright = turn_codes(codes, frequencies, -poses[0])
    return np.where(poses[2][:, None], mirror_codes(upright), upright)


def common_template(
    codes: np.ndarray, start: np.ndarray, frequencies: np.ndarray, reflections: bool
) -> np.ndarray:
    """The mean of ``codes``, each turned to fit it, found from a first guess of shape (1, size)."""
    template = start
    for _ in range(4):
        upright = undo_poses(codes, frequencies, best_poses(codes, template, frequencies, reflections))
        template = unit_length(upright.mean(axis=0, keepdims=True))
    return template


def fit_templates(
    codes: np.ndarray,
    elongations: np.ndarray,
    frequencies: np.ndarray,
    reflections: bool,
    rng: np.random.Generator,
) -> np.ndarray:
    """Templates that agree on an upright, in which long objects tend to stand rather than lie.

    ``elongations`` are the second circular moments of the images that ``codes`` describe.
    """
    count = min(_N_TEMPLATES, max(1, len(codes) // 20))
    centres = orbit_kmeans(codes, frequencies, Group(_STEPS // 2, reflections), count, 8, rng)
    templates = _agree(centres, frequencies, reflections)
    angles, _, mirrored = best_poses(codes, templates, frequencies, reflections)
    moments = elongations * np.exp(-2j * np.radians(angles))
    lying = np.degrees(np.angle(np.where(mirrored, moments.conj(), moments).sum())) / 2
    templates = turn_codes(templates, frequencies, np.array(90 - lying))
    return _straighten(templates, frequencies) if reflections else templates


def _agree(centres: np.ndarray, frequencies: np.ndarray, reflections: bool) -> np.ndarray:
    """Turn the centres one by one to fit those already placed, the most alike first."""
    likeness = (orbit(centres, frequencies, Group(_STEPS, reflections)) @ centres.T).max(axis=1)
    placed, templates = [int(likeness.sum(axis=1).argmax())], centres.copy()
    while len(placed) < len(centres):
        closest = likeness[placed].max(axis=0)
        closest[placed] = -np.inf
        code = centres[[new := int(closest.argmax())]]
        templates[new] = undo_poses(
            code, frequencies, best_poses(code, templates[placed], frequencies, reflections)
        )
        placed.append(new)
    return templates


def _straighten(templates: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
    """Make symmetric templates' mirror axes vertical, or a template and its mirror would give two angles."""
    candidates = turn_codes(templates[:, None], frequencies, np.arange(-45, 45, 0.5))
    symmetry = (candidates * mirror_codes(candidates)).sum(axis=2)
    straight = candidates[np.arange(len(templates)), symmetry.argmax(axis=1)]
    return np.where(symmetry.max(axis=1, keepdims=True) > _SYMMETRIC, straight, templates)
