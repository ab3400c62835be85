"""The GPU benchmark's peer: smp's U-Net with mixed precision, channels-last and a stock DataLoader."""

import itertools
import math
import os
import time
from collections.abc import Callable

import cv2
import numpy as np
import segmentation_models_pytorch as smp
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils import data
from torchvision import tv_tensors
from torchvision.transforms import v2

from benchmarks.baselines import MEAN, STD, read_all
from segcore.data import Dataset, load_labels
from segcore.metrics import Scorer


class Views(data.Dataset):
    """The stock baseline's transforms, on images that are already decoded."""

    def __init__(self, pairs: list[tuple[np.ndarray, np.ndarray]], side: int) -> None:
        self.pairs = pairs
        self.augment = v2.Compose([v2.RandomResizedCrop(side, scale=(0.8, 1)), v2.RandomHorizontalFlip()])

    def __len__(self) -> int:
        return len(self.pairs)

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        image, mask = self.pairs[index]
        return self.augment(v2.functional.to_image(image), tv_tensors.Mask(mask))


class Peer:
    network: nn.Module

    def __init__(self, dataset: Dataset, encoder: str, side: int, batch: int, device: str) -> None:
        self.dataset, self.encoder, self.side, self.batch = dataset, encoder, side, batch
        self.device, self.on_gpu = torch.device(device), device != "cpu"
        self.mean, self.std = MEAN.to(device), STD.to(device)

    def train(
        self,
        on_step: Callable[[float], None] = lambda _: None,
        *,
        steps: float = math.inf,
        seconds: float = math.inf,
    ) -> None:
        """A new network, for so many steps or seconds. As in our budget, decoding the images counts."""
        deadline = time.monotonic() + seconds
        torch.manual_seed(0)
        torch.backends.cudnn.benchmark = True
        self.network = smp.Unet(f"tu-{self.encoder}", encoder_weights=None, classes=len(self.dataset.classes))
        self.network.to(self.device, memory_format=torch.channels_last)
        optimiser = torch.optim.AdamW(self.network.parameters(), fused=True)
        scaler = torch.amp.GradScaler(self.device.type, enabled=self.on_gpu)
        dice, batches = smp.losses.DiceLoss("multiclass"), iter(self._loader())
        started, progress = time.monotonic(), 0.0
        for step in itertools.count(1):
            optimiser.param_groups[0]["lr"] = 1e-3 * (1 + math.cos(math.pi * progress)) / 2
            images, masks = (tensor.to(self.device, non_blocking=True) for tensor in next(batches))
            logits, masks = self._logits(images).float().contiguous(), masks.long()
            optimiser.zero_grad()
            scaler.scale(F.cross_entropy(logits, masks) + dice(logits, masks)).backward()
            scaler.step(optimiser)
            scaler.update()
            progress = max(step / steps, (time.monotonic() - started) / max(deadline - started, 1e-9))
            on_step(progress)
            if progress >= 1:
                break
        self.network.eval()

    def test_miou(self) -> float:
        scorer = Scorer(self.dataset.classes, overlapping=False)
        for sample in self.dataset.samples:
            if sample.split == "test":
                image = self.dataset.image_path(sample).read_bytes()
                scorer.add(load_labels(self.dataset, sample), self._mask(image))
        return scorer.result().miou or 0

    def segment(self, image: bytes) -> bytes:
        return cv2.imencode(".png", self._mask(image))[1].tobytes()

    def _loader(self) -> data.DataLoader:
        samples = [sample for sample in self.dataset.samples if sample.split != "test"]
        views = Views(read_all(self.dataset, samples, lambda _: (self.side * 5 // 4,) * 2), self.side)
        # One endless epoch, so that the loader never waits at the end of a short one.
        order = data.RandomSampler(views, num_samples=1 << 40)
        workers = min(8, os.cpu_count() or 1) if self.on_gpu else 0
        return data.DataLoader(views, self.batch, sampler=order, num_workers=workers, pin_memory=self.on_gpu)

    def _logits(self, images: Tensor) -> Tensor:
        with torch.autocast(self.device.type, torch.float16, enabled=self.on_gpu):
            return self.network(
                ((images - self.mean) / self.std).contiguous(memory_format=torch.channels_last)
            )

    @torch.inference_mode()
    def _mask(self, image: bytes) -> np.ndarray:
        pixels = cv2.imdecode(np.frombuffer(image, np.uint8), cv2.IMREAD_COLOR_RGB)
        small = torch.from_numpy(cv2.resize(pixels, (self.side, self.side))).to(self.device)
        logits = F.interpolate(self._logits(small.permute(2, 0, 1)[None]), pixels.shape[:2], mode="bilinear")
        return logits[0].argmax(0).byte().cpu().numpy()
