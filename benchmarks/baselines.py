"""What users would pick today: Zernike moments and a pretrained vision transformer."""

from functools import cache

import numpy as np


def zernike(images: np.ndarray, degree: int = 16) -> np.ndarray:
    """Magnitudes of Zernike moments about the frame's centre, from mahotas."""
    from mahotas.features import zernike_moments

    side = images.shape[1]
    centre = ((side - 1) / 2,) * 2
    return np.array([zernike_moments(image, side / 2, degree, cm=centre) for image in images], np.float32)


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
        for batch in torch.tensor(images)[:, None].split(4):
            resized = torch.nn.functional.interpolate(batch, (side, side), mode="bicubic", antialias=True)
            colour = (resized.clamp(0, 1) - mean) / deviation
            views = torch.cat([torch.rot90(colour, k, (2, 3)) for k in range(4)])
            tokens = _dinov2_small()(pixel_values=views).last_hidden_state
            both = torch.cat([tokens[:, 0], tokens[:, 1:].mean(dim=1)], dim=1)
            features.append(both.unflatten(0, (4, -1)).mean(dim=0))
    return torch.cat(features).numpy()
