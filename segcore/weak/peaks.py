"""Peak stimulation and erasing, on class maps [N, classes, h, w]."""

import torch
import torch.nn.functional as F
from torch import Tensor

_ERASED_FROM = 0.6
_LEAST_PEAK_SHARE = 0.5
_PEAKS_OF_A_MAP = 8


def find_peaks(maps: Tensor, kept: Tensor | None = None) -> Tensor:
    """True where a cell wins its 3x3 window and reaches its map's median. Only `kept` cells take part."""
    maps = maps.detach()
    kept = torch.ones_like(maps[:, :1], dtype=torch.bool) if kept is None else kept
    # Indices rather than values, or every cell of a plateau would be a peak.
    _, winners = F.max_pool2d(maps.masked_fill(~kept, -torch.inf), 3, 1, 1, return_indices=True)
    places = torch.arange(maps[0, 0].numel(), device=maps.device).view_as(maps[0, 0])
    medians = maps.masked_fill(~kept, torch.nan).flatten(2).nanmedian(2).values
    peaks: Tensor = (winners == places) & (maps >= medians[..., None, None]) & kept
    return peaks


def stimulate(maps: Tensor, kept: Tensor | None = None) -> Tensor:
    """[N, classes] logits: each map's mean over its peaks."""
    peaks = find_peaks(maps, kept)
    return (maps * peaks).sum((2, 3)) / peaks.sum((2, 3)).clamp_min(1)


def scaled(maps: Tensor, kept: Tensor | None = None) -> Tensor:
    """Each map stretched to run from 0 to 1 over the kept cells. The others are 0."""
    erased = torch.zeros_like(maps, dtype=torch.bool) if kept is None else ~kept
    low = maps.masked_fill(erased, torch.inf).amin((-2, -1), keepdim=True)
    high = maps.masked_fill(erased, -torch.inf).amax((-2, -1), keepdim=True)
    return ((maps - low) / (high - low).clamp_min(1e-6)).masked_fill(erased, 0)


def left_by(maps: Tensor, tags: Tensor) -> Tensor:
    """[N, 1, h, w]: the cells where no map of the image's `tags` [N, classes] responds strongly."""
    strongest = (scaled(maps.detach().float()) * tags[..., None, None]).amax(1, keepdim=True)
    return strongest < _ERASED_FROM


def strong_peaks(class_map: Tensor, kept: Tensor | None = None) -> list[tuple[int, int]]:
    """Rows and columns of the positive peaks of one map [h, w] that reach half its highest, highest first."""
    peaks = find_peaks(class_map[None, None], kept)[0, 0] & (class_map > 0)
    heights = class_map.detach() * peaks
    places = (peaks & (heights >= _LEAST_PEAK_SHARE * heights.max())).nonzero().tolist()
    ranked = sorted(((row, column) for row, column in places), key=lambda place: -float(heights[place]))
    return ranked[:_PEAKS_OF_A_MAP]
