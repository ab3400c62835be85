"""Peak backpropagation: which pixels a peak of a class map rests on."""

import copy
from collections.abc import Callable
from itertools import pairwise
from typing import Any, TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.grad import conv2d_input
from torch.nn.utils.fusion import fuse_conv_bn_eval

_Module = TypeVar("_Module", bound=nn.Module)
_LEAST_EXCITATION = 1e-10
_PEAKS_AT_ONCE = 2


class _Redirect(torch.autograd.Function):
    """Passes a convolution's output on, and hands its gradient to the input by the relevance rule."""

    generate_vmap_rule = True

    @staticmethod
    def forward(inputs: Tensor, output: Tensor, shifted: Tensor, inverse: Tensor, layer: nn.Module) -> Tensor:
        return output.clone()

    @staticmethod
    def setup_context(ctx: Any, arguments: tuple[Any, ...], output: Tensor) -> None:
        *_, shifted, inverse, ctx.layer = arguments
        ctx.save_for_backward(shifted, inverse)

    @staticmethod
    def backward(ctx: Any, relevance: Tensor) -> tuple[Tensor | None, ...]:
        shifted, inverse = ctx.saved_tensors
        spread = conv2d_input(  # type: ignore[no-untyped-call]
            shifted.shape, ctx.layer.positive, relevance * inverse, **ctx.layer.geometry
        )
        return shifted * spread, None, None, None, None


class RelevanceConv(nn.Module):
    """A convolution that shares out relevance among its inputs by what each adds through positive weights."""

    positive: Tensor

    def __init__(self, convolution: nn.Conv2d) -> None:
        super().__init__()
        self.convolution = convolution
        self.register_buffer("positive", convolution.weight.detach().clamp_min(0))
        self.geometry = {
            name: getattr(convolution, name) for name in ("stride", "padding", "dilation", "groups")
        }

    def forward(self, inputs: Tensor) -> Tensor:
        plain = inputs.detach()
        shifted = plain - plain.min()
        excitation = F.conv2d(shifted, self.positive, **self.geometry)
        inverse = F.threshold(excitation, _LEAST_EXCITATION, torch.inf, inplace=True).reciprocal_()
        output: Tensor = _Redirect.apply(inputs, self.convolution(plain), shifted, inverse, self)
        return output


def for_relevance(network: _Module) -> _Module:
    """A copy with the same outputs, whose gradient is relevance.

    Each BatchNorm is folded into the convolution before it. Left apart, the uneven scales of some ResNets
    would draw all relevance into a dot.
    """
    network = copy.deepcopy(network).eval().requires_grad_(False)
    for parent in list(network.modules()):
        for (name, layer), (next_name, following) in pairwise(list(parent.named_children())):
            if isinstance(layer, nn.Conv2d) and type(following) is nn.BatchNorm2d:
                setattr(parent, name, fuse_conv_bn_eval(layer, following))
                setattr(parent, next_name, nn.Identity())
        for name, layer in list(parent.named_children()):
            if isinstance(layer, nn.Conv2d):
                setattr(parent, name, RelevanceConv(layer))
    return network


def response_maps(pull_back: Callable[[Tensor], tuple[Tensor]], starts: Tensor) -> Tensor:
    """[peaks, H, W], each summing to 1, over one stored forward pass of one image.

    `pull_back` is from `torch.func.vjp`. Each of `starts` is shaped like its output, with a 1 at one peak.
    """
    (relevance,) = torch.func.vmap(pull_back, chunk_size=_PEAKS_AT_ONCE)(starts)
    maps: Tensor = relevance[:, 0].sum(1).clamp_min(0)
    return maps / maps.sum((1, 2), keepdim=True).clamp_min(torch.finfo(maps.dtype).tiny)
