"""Random colour changes, as one matrix product for each image, on the training device."""

import torch
from torch import Tensor

_LUMA = (0.299, 0.587, 0.114)


def jitter_colors(images: Tensor, strength: float) -> Tensor:
    """uint8 [N, H, W, 3] to floats in 0-255. Tint moves least, since colour often tells classes apart."""
    pixels = images.float()
    if not strength:
        return pixels
    count, device = len(images), images.device

    def factor(share: float, columns: int = 1) -> Tensor:
        return ((torch.rand(count, 1, columns, device=device) * 2 - 1) * share * strength).exp()

    brightness, contrast, saturation, tint = factor(0.7), factor(0.7), factor(0.7), factor(0.15, 3)
    grey = torch.tensor(_LUMA, device=device)[:, None]
    matrix = (saturation * torch.eye(3, device=device) + (1 - saturation) * grey) * tint * brightness
    flat = pixels.flatten(1, 2)
    offset = (1 - contrast) * (flat[:, ::17].mean(1, keepdim=True) @ matrix)
    return torch.baddbmm(offset, flat, matrix * contrast).clamp_(0, 255).view_as(pixels)
