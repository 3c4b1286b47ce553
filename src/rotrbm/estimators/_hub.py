"""A vision model from a folder or the Hugging Face hub. Only safetensors are read, and no code is run."""

import hashlib
import inspect
import json
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from .._errors import InputError, require

_WEIGHTS = "model*.safetensors"
_FILES = ["config.json", "preprocessor_config.json", "model.safetensors.index.json", _WEIGHTS]
_IMAGENET = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}
_USUAL_SIDE = 224


@dataclass(frozen=True)
class Backbone:
    """A torch ``network`` without its head, the ``digest`` of its weights, and its ``preprocessing``."""

    network: Any
    digest: str
    preprocessing: dict[str, Any]

    def inputs(self) -> dict[str, Any]:
        """The ``side`` of the images that it was trained on, and each channel's ``mean`` and ``std``."""
        config = self.network.config
        stated = self.preprocessing
        crop = stated.get("crop_size") if stated.get("do_center_crop", True) else None
        side = crop or stated.get("size") or getattr(config, "image_size", _USUAL_SIDE)
        if isinstance(side, dict):
            side = [length for length in side.values() if length]
        if not stated.get("do_normalize", True):
            stated = {"image_mean": 0.0, "image_std": 1.0}
        channels = getattr(config, "num_channels", 3)
        mean, std = (np.resize(stated.get(name, usual), channels) for name, usual in _IMAGENET.items())
        return {"side": int(np.min(side)), "mean": mean.astype(np.float32), "std": std.astype(np.float32)}

    def describe(self, pixels: Any) -> Any:
        """The mean of the last layer over the image, after the class token if there is one."""
        import torch

        options = {}
        if "interpolate_pos_encoding" in inspect.signature(self.network.forward).parameters:
            options["interpolate_pos_encoding"] = True
        states = self.network(pixel_values=pixels, **options).last_hidden_state
        if states.ndim == 4:  # a convolutional network's maps
            return states.mean(dim=(2, 3))
        names = (name for name, _ in self.network.named_parameters())
        if any(name.endswith(("cls_token", "class_embedding")) for name in names):
            return torch.cat([states[:, 0], states[:, 1:].mean(dim=1)], dim=1)
        return states.mean(dim=1)


def open_backbone(source: str, device: str, digest: str | None = None) -> Backbone:
    """The model at ``source``. With a ``digest``, other weights are refused before they are loaded."""
    require("torch", "pretrained", "A pretrained model")
    require("transformers", "pretrained", "A pretrained model")
    folder = Path(source) if Path(source).is_absolute() else _download(source)
    files = sorted(folder.glob(_WEIGHTS))
    if not folder.is_dir():
        raise InputError(f"The pretrained model's folder {source} does not exist. Put the model there.")
    if not files or not (folder / "config.json").is_file():
        raise InputError(
            f"{source} lacks config.json or model.safetensors. Weights in other formats can run code, so "
            "they are not read; convert them with transformers' save_pretrained."
        )
    found = _digest(tuple((file, file.stat().st_ctime_ns) for file in files))
    if digest not in (None, found):
        raise InputError(
            f"{source} has other weights than the model was fitted with, so its features would not compare. "
            "Restore those weights, or fit the model again."
        )
    return _load(source, folder, found, device)


@lru_cache
def _download(name: str) -> Path:
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(name, allow_patterns=_FILES))
    except Exception as error:  # the hub's client and its HTTP library share no class of error
        raise InputError(
            f"{name} is no folder, and cannot be fetched from the Hugging Face hub ({_first_line(error)})."
        ) from error


@lru_cache
def _digest(stamped_files: tuple[tuple[Path, int], ...]) -> str:
    digest = hashlib.sha256()
    for path, _ in stamped_files:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


# Networks are kept here and not in the estimators, which stay small to copy and to send to a cluster.
@lru_cache(maxsize=2)
def _load(source: str, folder: Path, digest: str, device: str) -> Backbone:
    from transformers import AutoModel
    from transformers.utils import logging

    # It would draw a bar, and list the weights of the head, which is left off on purpose.
    verbosity = logging.get_verbosity()
    had_bars = logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        settings = folder / "preprocessor_config.json"
        preprocessing = json.loads(settings.read_text("utf-8")) if settings.is_file() else {}
        whole, loaded = AutoModel.from_pretrained(
            folder,
            use_safetensors=True,
            trust_remote_code=False,
            local_files_only=True,
            attn_implementation="eager",  # a configuration could otherwise name a kernel on the hub
            output_loading_info=True,
        )
    except Exception as error:  # each architecture has its own ways to fail
        raise InputError(
            f"{source} cannot be loaded by transformers, without code of its own ({_first_line(error)})."
        ) from error
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            logging.enable_progress_bar()
    network = getattr(whole, "vision_model", whole)  # CLIP and its kin also have a text model
    if network.main_input_name != "pixel_values":
        raise InputError(f"{source} is not a model of images.")
    # transformers fills in what a file lacks with random numbers. These parts are never run or read.
    unused = ("pooler", "mask_token", "num_batches_tracked")
    if missing := sorted(key for key in loaded["missing_keys"] if not any(part in key for part in unused)):
        raise InputError(f"{source} lacks some of its network's weights, such as {missing[0]}.")
    if getattr(network.config, "mask_ratio", 0):  # a masked autoencoder would hide patches at random
        network.config.mask_ratio = 0
    return Backbone(network.float().eval().to(device), digest, preprocessing)


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:200] or type(error).__name__
