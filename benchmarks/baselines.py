"""What users would pick today: classical measurements, Zernike moments and a pretrained transformer."""

from functools import cache

import numpy as np


def zernike(images: np.ndarray, degree: int = 16) -> np.ndarray:
    """Magnitudes of Zernike moments about the frame's centre: mahotas's, as one matrix product."""
    from scipy.special import eval_jacobi

    side = images.shape[1]
    y, x = (np.indices((side, side)).reshape(2, -1) - (side - 1) / 2) / (side / 2)
    inside = np.hypot(x, y) <= 1
    z = (x + 1j * y)[inside]
    basis = np.transpose(
        [
            (n + 1) / np.pi * z**m * eval_jacobi((n - m) // 2, m, 0, 1 - 2 * np.abs(z) ** 2)
            for n in range(degree + 1)
            for m in range(n % 2, n + 1, 2)
        ]
    )
    planes = np.moveaxis(images.reshape(len(images), side * side, -1), 2, 1)[:, :, inside].clip(0)
    planes = (planes / (planes.sum(axis=2, keepdims=True) + 1e-12)).reshape(-1, len(z))
    return np.float32(np.hypot(planes @ basis.real, planes @ basis.imag)).reshape(len(images), -1)


def classical(images: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """What CellProfiler would measure of each bright object: its shape, intensities and Haralick texture."""
    images = images.reshape(*images.shape[:3], -1)
    low, high = np.percentile(images[::10], [0.1, 99.9], axis=(0, 1, 2))
    stretched = np.clip((images - low) / (high - low), 0, 1)
    return np.nan_to_num(
        np.float32([_measured(image, scale) for image, scale in zip(stretched, scales, strict=True)])
    )


def _measured(image: np.ndarray, scale: float) -> np.ndarray:
    from mahotas.features import haralick
    from scipy import ndimage
    from skimage import filters, measure

    grey = ndimage.gaussian_filter(image.mean(axis=2), 1)
    labels = measure.label(grey >= filters.threshold_otsu(grey))
    rows, columns = np.indices(grey.shape) / len(grey) - 0.5
    radius = np.hypot(rows, columns)
    # The object is the large part near the middle.
    mask = labels == 1 + np.bincount(labels.ravel(), np.exp(-((radius / 0.25) ** 2)).ravel())[1:].argmax()
    region = measure.regionprops(mask.astype(int))[0]
    lengths = [region.area**0.5, region.perimeter, region.axis_major_length, region.axis_minor_length]
    hu = region.moments_hu[:6]
    parts = [np.log1p(np.multiply(lengths, scale)), np.sign(hu) * np.abs(hu) ** 0.25]
    parts.append([region.eccentricity, region.solidity, region.perimeter / region.area**0.5, labels.max()])
    around, rings = ndimage.binary_dilation(mask, iterations=3), np.minimum(radius * 8, 4).astype(int).ravel()
    for plane in np.moveaxis(image, 2, 0):
        parts.append(np.bincount(rings, plane.ravel()) / np.bincount(rings))
        for where in (around, radius < 0.5):  # the object, and everything, for tissue and dim cells
            values, levels = plane[where], np.where(where, 1 + np.rint(31 * plane), 0).astype(np.uint8)
            parts.append([np.log1p(values.sum() * scale**2), values.mean(), values.std()])
            parts.append(np.quantile(values, [0, 0.25, 0.5, 0.75, 1]))
            parts += [haralick(levels, ignore_zeros=True, distance=step, return_mean=True) for step in (1, 3)]
    return np.concatenate(parts)


@cache
def _dinov2_small():
    from transformers import AutoModel

    return AutoModel.from_pretrained("facebook/dinov2-small").eval()


def dinov2(images: np.ndarray, side: int = 112) -> np.ndarray:
    """DINOv2-small's class token, then its mean patch token, each averaged over four quarter turns."""
    import torch

    mean = torch.tensor([0.485, 0.456, 0.406])[:, None, None]
    deviation = torch.tensor([0.229, 0.224, 0.225])[:, None, None]
    features = []
    with torch.inference_mode():
        for batch in torch.tensor(images).reshape(*images.shape[:3], -1).movedim(3, 1).split(4):
            resized = torch.nn.functional.interpolate(batch, (side, side), mode="bicubic", antialias=True)
            colour = (resized.clamp(0, 1) - mean) / deviation
            views = torch.cat([torch.rot90(colour, k, (2, 3)) for k in range(4)])
            tokens = _dinov2_small()(pixel_values=views).last_hidden_state
            both = torch.cat([tokens[:, 0], tokens[:, 1:].mean(dim=1)], dim=1)
            features.append(both.unflatten(0, (4, -1)).mean(dim=0))
    return torch.cat(features).numpy()
