"""Features from a network that others have trained."""

import os
from dataclasses import KW_ONLY, dataclass, replace
from pathlib import Path
from typing import ClassVar, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags, TransformerTags

from .._checks import check_choice, check_count
from .._errors import InputError
from .._provenance import last_part
from ..backend import Device, get_backend
from ._base import ImageEstimator, keeps_dask_lazy
from ._hub import Backbone, open_backbone
from ._origin import note_fit
from ._schema import Tensor
from .protocols import ImagesLike

# The network is given about this many pixels at a time, over all views.
_BATCH_PIXELS = 32 * 224**2


@keeps_dask_lazy
@dataclass(eq=False, repr=False)
class PretrainedEncoder(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ImageEstimator):
    """The features of a pretrained vision model, averaged over quarter turns and mirrors.

    It takes the vision transformers and convolutional networks that ``transformers`` knows, and needs the
    extra ``pretrained``. It loads only safetensors, and runs no code from the hub. Three channels are taken
    for red, green and blue. Of any other number, each is described as a grey image, and the results are
    joined. The features are invariant to quarter turns, and not to other angles.

    ``fit`` trains nothing. It notes the images' shape and range, and the weights' digest. A saved model holds
    no weights: it fetches them by name again, and refuses others.

    Parameters
    ----------
    name : str or path-like, default="facebook/dinov2-small"
        The model's name on the Hugging Face hub, or a folder that ``save_pretrained`` wrote.
    size : int or "auto", default="auto"
        The side that images are resized to. "auto" is the one that the network was trained on. The time
        grows with its square.
    reflections : bool, default=True
        Also average over mirror images, which takes twice the time.
    device : str or torch.device, default=None
        Where the network runs. ``None`` is the CPU.
    verbose : bool, default=False
        Show progress on stderr.

    Attributes
    ----------
    source_ : str
        The hub name, or the folder's absolute path. Set it if the folder has moved.
    digest_ : str
        A SHA-256 digest of the weights.
    range_ : ndarray of shape (2, channels)
        The values that the network sees as black and white: 0 and 1, unless the images reach beyond those.

    References
    ----------
    M. Oquab and others, "DINOv2: Learning Robust Visual Features without Supervision", TMLR, 2024.

    Examples
    --------
    >>> features = PretrainedEncoder("facebook/dinov2-small").fit_transform(images)  # doctest: +SKIP
    """

    name: str | os.PathLike[str] = "facebook/dinov2-small"
    _: KW_ONLY
    size: int | str = "auto"
    reflections: bool = True
    device: Device = None
    verbose: bool = False

    _schema: ClassVar = {
        **ImageEstimator._schema,
        "source_": str,
        "digest_": str,
        "range_": Tensor(("channels",)),
        "inputs_": {"side": int, "mirrors": bool, "mean": Tensor(("colours",)), "std": Tensor(("colours",))},
        "n_features_out_": int,
    }

    def fit(self, X: ImagesLike, y: object = None) -> Self:
        """Fetch the network, and note the shape and the range of the images ``X``. ``y`` is ignored."""
        with self._fitting():
            images = self._rows(X, reset=True)
            sample = images.spread_sample()
            folder = Path(self.name).expanduser()
            is_folder = folder.is_dir() or isinstance(self.name, os.PathLike)
            self.source_ = str(folder.absolute() if is_folder else self.name)
            backbone = open_backbone(self.source_, str(self.device or "cpu"))
            self.digest_ = backbone.digest
            self.inputs_ = backbone.inputs() | {"mirrors": bool(self.reflections)}
            if self.size != "auto":
                self.inputs_["side"] = int(self.size)
            self.range_ = _range_of(sample)
            try:
                self.n_features_out_ = self._describe(backbone, sample[:1]).shape[1]
            except (AttributeError, RuntimeError, TypeError, ValueError) as error:
                side = self.inputs_["side"]
                raise InputError(f"{self.name} cannot describe images of {side} px ({error}).") from error
            note_fit(self, "fit", images)
        return self

    def transform(self, X: ImagesLike) -> np.ndarray:
        """The features, float32 (n, n_features). Of a Dask array they are a Dask array, not yet computed."""
        images = self._rows(X)
        backbone = open_backbone(self.source_, str(self.device or "cpu"), self.digest_)
        count = max(1, _BATCH_PIXELS // (8 * self.inputs_["side"] ** 2))
        return images.map(lambda place, chunk: self._describe(backbone, chunk), count, "Running the network")

    def __sklearn_tags__(self) -> Tags:
        return replace(super().__sklearn_tags__(), transformer_tags=TransformerTags(["float32"]))

    @property
    def _n_features_out(self) -> int:
        return self.n_features_out_

    def _check_settings(self) -> None:
        if not isinstance(self.name, str | os.PathLike) or not self.name:
            raise InputError(f"A pretrained model is given by its hub name or its folder; got {self.name!r}.")
        check_count("size", self.size, 8, auto=True)
        check_choice("reflections", self.reflections, (False, True))
        get_backend(self.device)

    def _describe(self, backbone: Backbone, squares: np.ndarray) -> np.ndarray:
        import torch

        device = backbone.network.device
        side = self.inputs_["side"]
        mean = torch.tensor(self.inputs_["mean"], device=device)[:, None, None]
        std = torch.tensor(self.inputs_["std"], device=device)[:, None, None]
        black, white = self.range_
        planes = torch.tensor((squares - black) / (white - black), device=device).movedim(3, 1)
        planes = torch.nn.functional.interpolate(planes, (side, side), mode="bicubic", antialias=True)
        planes = planes.clamp(0, 1)
        # Channels that are not the network's colours go one at a time, as grey.
        pictures = [planes] if planes.shape[1] == len(mean) else planes.split(1, dim=1)
        parts = []
        with torch.inference_mode():
            for picture in pictures:
                pixels = (picture - mean) / std
                views = [pixels.rot90(turns, (2, 3)) for turns in range(4)]
                if self.inputs_["mirrors"]:
                    views += [view.flip(3) for view in views]
                described = backbone.describe(torch.cat(views))
                parts.append(described.unflatten(0, (len(views), -1)).mean(dim=0))
        return torch.cat(parts, dim=1).cpu().numpy()


def _range_of(sample: np.ndarray) -> np.ndarray:
    channels = sample.shape[3]
    if sample.min() > -0.5 and sample.max() < 1.5:  # interpolation and noise overshoot a little
        return np.array([[0] * channels, [1] * channels], np.float32)
    black, white = np.percentile(sample, [0.01, 99.99], axis=(0, 1, 2))
    if channels == 3:  # one range for all three keeps the hues
        black, white = np.full(3, black.min()), np.full(3, white.max())
    return np.array([black, np.where(white > black, white, black + 1)], np.float32)


def name_to_show(encoder: PretrainedEncoder) -> str:
    """The hub's name for the network, or its folder's own name, which tells nothing of the machine."""
    return last_part(encoder.source_) if Path(encoder.source_).is_absolute() else encoder.source_
