"""Fitted models as modules."""

import torch
from sklearn.utils.validation import check_is_fitted
from torch import nn

from .._errors import InputError
from ..estimators import BaseRBM, Encoder, ObjectEncoder, OwnModel, columns_of, layer_of
from ..rbm.training import Orientation
from ._encoder import EncoderModule
from ._input import ImageInput
from ._layers import RotationInvariantLinear, SlicedLinear


def to_module(model: Encoder) -> nn.Module:
    """A module whose output is ``model.transform``'s, with the weights as trainable copies on the CPU.

    It has torch's default dtype, and takes a batch of the model's images: channels-first,
    (n, channels, h, w), or in any layout that ``transform`` takes. uint8 is divided by 255. Values are
    not checked.

    Parameters
    ----------
    model : a fitted rotrbm transformer
    """
    if isinstance(model, OwnModel):
        check_is_fitted(model)
    if isinstance(model, ObjectEncoder):
        if "pretrained" in columns_of(model):
            raise InputError("to_module cannot include a pretrained network. Fit the encoder without one.")
        return EncoderModule(model).to(torch.get_default_dtype())
    if not isinstance(model, BaseRBM):
        raise InputError(f"to_module takes a fitted rotrbm transformer; got {type(model).__name__}.")
    variant = layer_of(model).variant
    invariant = variant.orientation in (Orientation.INFERRED, Orientation.POOLED) and variant.tied
    layer = RotationInvariantLinear.from_model(model) if invariant else SlicedLinear(model)
    return nn.Sequential(ImageInput(model.image_shape_), layer, nn.Sigmoid()).to(torch.get_default_dtype())
