"""Find the files that show one image: copied, turned by any angle, mirrored or saved again.

Two images of like objects agree in outline. Only copies agree in their fine detail too, so that is what is
compared, on rings about the centre, where turning an image only shifts each ring.
"""

import numpy as np
import pandas as pd
from scipy import fft, ndimage, sparse
from scipy.interpolate import RegularGridInterpolator
from scipy.sparse.csgraph import connected_components

from ..._neighbours import nearest
from ...images import ImageSet

_SIDE = 48
_N_RINGS = 16
_N_HARMONICS = 40
_N_ANGLES = 1024
_N_CANDIDATES = 17
# A mismatch is 1 less the correlation. A copy saved as JPEG, or turned off the pixel grid, has about 0.01,
# and distinct photographs have over 0.09.
_MOST_MISMATCH = 0.05
_EXACT = 1e-4
# Smooth or drawn objects can be as alike as that, but then their mismatches rise without a gap.
_GAP = 8


def find_originals(
    images: ImageSet, rows: np.ndarray, labels: np.ndarray, verbose: bool = False
) -> np.ndarray:
    """For each image the first of the labelled ``rows`` that it is a copy of, or else its own row."""
    originals = np.arange(len(images))
    if images.side < 12:
        return originals
    parts = images.walk(rows, "Looking for copies", verbose)
    spectra = np.concatenate([_ring_spectra(images.squares(part)) for part in parts])
    first, second, mismatch, angle = _candidates(spectra)
    ordered = np.sort(mismatch, axis=1)
    before_gap = (ordered[:, :-1] < _MOST_MISMATCH) & (ordered[:, 1:] > _GAP * ordered[:, :-1])
    same = mismatch <= np.max(ordered[:, :-1], axis=1, keepdims=True, where=before_gap, initial=_EXACT)
    if images.cutouts:
        fields = pd.factorize(images.obs["field"].iloc[rows])[0]
        same = (mismatch <= _EXACT) | _of_copied_fields(same, first, second, fields)
    groups = _linked(first[same], second[same], len(rows))

    # If most of a class passes for one image, its members are alike by nature, as simulated shapes are.
    # There, only a quarter turn of the very same pixels is a copy.
    table = pd.DataFrame({"label": labels, "group": groups})
    share = table.groupby(["label", "group"]).transform("size") / table.groupby("label").transform("size")
    too_large = np.isin(groups, groups[share.to_numpy() > 0.5])
    exact = (mismatch <= _EXACT) & (angle % (_N_ANGLES // 4) == 0)
    same &= exact | ~too_large[first]
    originals[rows] = rows[_linked(first[same], second[same], len(rows))]
    return originals


def _of_copied_fields(
    same: np.ndarray, first: np.ndarray, second: np.ndarray, fields: np.ndarray
) -> np.ndarray:
    """Two masks can be alike by chance, so cut-outs are copies only where most of two fields' objects are."""
    pairs = pd.DataFrame({"object": first[same], "field": fields[first[same]], "other": fields[second[same]]})
    n_matched = pairs.groupby(["field", "other"])["object"].transform("nunique")
    result = np.zeros_like(same)
    result[same] = (pairs["field"] != pairs["other"]) & (
        n_matched > 0.75 * np.bincount(fields)[pairs["field"]]
    )
    return result


def _linked(first: np.ndarray, second: np.ndarray, count: int) -> np.ndarray:
    """For each of ``count`` items, the lowest one that the pairs ``first``, ``second`` lead to."""
    edges = sparse.coo_matrix((np.ones(len(first)), (first, second)), shape=(count, count))
    components = connected_components(edges, directed=False)[1]
    return np.unique(components, return_index=True)[1][components]


def _ring_spectra(squares: np.ndarray) -> np.ndarray:
    """The circular harmonics of each image's fine detail, (n, rings, harmonics), of unit length."""
    grey = squares.mean(axis=3)
    grey -= grey.mean(axis=(1, 2), keepdims=True)
    side = grey.shape[1]
    small = min(side, _SIDE)

    def blurred(width: float) -> np.ndarray:
        """At the small size. Each row of the matrix is one Gaussian, which acts on both axes in turn."""
        blur = ndimage.gaussian_filter1d(np.eye(side, dtype=np.float32), width * side / small, axis=0)
        matrix = ndimage.zoom(blur, (small / side, 1), order=1, grid_mode=True, mode="nearest")
        return matrix @ grey @ matrix.T

    detail = blurred(0.7) - blurred(1.5)
    radii = np.linspace(1, small / 2 - 3, _N_RINGS)[:, None]
    points = radii * np.exp(2j * np.pi * np.arange(128) / 128)
    axis = np.arange(small) - (small - 1) / 2
    rings = RegularGridInterpolator((axis, axis), detail.transpose(1, 2, 0))((points.imag, points.real))
    weighted = (rings.transpose(2, 0, 1) * np.sqrt(radii)).astype(np.float32)  # by each ring's area
    # A ring's mean is left out, since all round objects have much the same.
    spectra = fft.rfft(weighted)[:, :, 1 : _N_HARMONICS + 1]
    return spectra / (np.linalg.norm(spectra, axis=(1, 2), keepdims=True) + np.float32(1e-6))


def _candidates(spectra: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Pairs of images, with their mismatch at the best pose and its angle in steps: each (m, candidates)."""
    magnitudes = np.abs(spectra).reshape(len(spectra), -1)
    found, distances = nearest(magnitudes, magnitudes, min(_N_CANDIDATES + 1, len(spectra)))
    # No pose can match better than the magnitudes do, and that spares most images the search.
    suspects = np.flatnonzero(distances[:, 1] ** 2 / 2 < _MOST_MISMATCH)
    second = found[suspects]
    mismatch = np.ones(second.shape)
    angle = np.zeros(second.shape, int)
    for start in range(0, len(suspects), 200):
        batch = slice(start, start + 200)
        own = spectra[suspects[batch], None]
        theirs = spectra[second[batch]]
        products = np.stack([np.sum(own * theirs.conj(), axis=2), np.sum(own * theirs, axis=2)], axis=2)
        padded = np.pad(products, [(0, 0), (0, 0), (0, 0), (1, 0)])
        correlations = (fft.irfft(padded, _N_ANGLES) * (_N_ANGLES / 2)).max(axis=2)  # as it is, or mirrored
        mismatch[batch] = 1 - correlations.max(axis=2)
        angle[batch] = correlations.argmax(axis=2)
    return np.broadcast_to(suspects[:, None], second.shape), second, mismatch, angle
