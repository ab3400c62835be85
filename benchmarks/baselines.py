"""The two training peers, written as their users would: they share only our file reading and our scorer.

Both train on every image outside the test split, since neither needs validation.
"""

import math
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import segmentation_models_pytorch as smp
import timm
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchvision import tv_tensors
from torchvision.transforms import v2

from segcore.classes import IGNORE
from segcore.data import Dataset, Sample, load_labels
from segcore.images import decode_image
from segcore.metrics import Metrics, Scorer

Batches = Iterator[tuple[Tensor, Tensor]]
Sizing = Callable[[Sample], tuple[int, int]]
MEAN, STD = 255 * torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
LEAN_PIXELS, LEAN_CROP = 640 * 352, 192


class LeanNetwork(nn.Module):
    def __init__(self, classes: int) -> None:
        super().__init__()
        self.encoder = timm.create_model(
            "mobilenetv3_large_100.ra_in1k", pretrained=True, features_only=True, out_indices=(1, 2, 3, 4)
        )
        channels = self.encoder.feature_info.channels()
        self.project = nn.ModuleList(nn.Conv2d(count, 64, 1) for count in channels)
        self.mix = nn.ModuleList(
            nn.Sequential(nn.Conv2d(64, 64, 3, padding=1, bias=False), nn.BatchNorm2d(64), nn.ReLU(True))
            for _ in channels
        )
        self.head = nn.Conv2d(64, classes, 1)

    def forward(self, images: Tensor) -> Tensor:
        merged = None
        for features, project, mix in reversed(
            [*zip(self.encoder(images), self.project, self.mix, strict=True)]
        ):
            above = 0 if merged is None else F.interpolate(merged, scale_factor=2.0, mode="bilinear")
            merged = mix(project(features) + above)
        return self.head(merged)


def lean(dataset: Dataset, train: list[Sample], test: list[Sample], seconds: float, seed: int) -> Metrics:
    """MobileNetV3 with a small pyramid, on class-balanced crops."""
    deadline = time.monotonic() + seconds
    torch.manual_seed(seed)
    random = np.random.default_rng(seed)

    def sizing(sample: Sample) -> tuple[int, int]:
        width, height = sample.size
        factor = min(1, math.sqrt(LEAN_PIXELS / (width * height)))
        return max(1, round(width * factor / 32)) * 32, max(1, round(height * factor / 32)) * 32

    pairs = read_all(dataset, train, sizing)
    places: dict[int, list[tuple[int, np.ndarray]]] = {}
    for index, (_, mask) in enumerate(pairs):
        for label in set(np.unique(mask).tolist()) - {IGNORE}:
            places.setdefault(label, []).append((index, random.choice(np.argwhere(mask == label), 200)))

    def crop() -> tuple[np.ndarray, np.ndarray]:
        scale = math.exp(random.uniform(math.log(0.67), math.log(1.65)))
        side = round(LEAN_CROP / scale)
        if random.random() < 0.6:
            holders = places[random.choice(list(places))]
            index, points = holders[random.integers(len(holders))]
            corner = random.choice(points) - side * random.uniform(0.15, 0.85, 2)
        else:
            index = random.integers(len(pairs))
            corner = random.random(2) * (np.array(pairs[index][1].shape) - side)
        image, mask = pairs[index]
        top, left = np.minimum(corner, np.array(mask.shape) - side).clip(0).astype(int)
        window, flip = np.s_[top : top + side, left : left + side], random.choice([1, -1])
        image = cv2.convertScaleAbs(
            cv2.resize(image[window], (LEAN_CROP,) * 2), alpha=random.uniform(0.8, 1.2)
        )
        mask = cv2.resize(mask[window], (LEAN_CROP // 2,) * 2, interpolation=cv2.INTER_NEAREST_EXACT)
        return image[:, ::flip], mask[:, ::flip]

    def batches() -> Batches:
        while True:
            images, masks = (np.stack(part) for part in zip(*(crop() for _ in range(8)), strict=True))
            yield torch.from_numpy(images).permute(0, 3, 1, 2), torch.from_numpy(masks)

    network = LeanNetwork(len(dataset.classes))
    rest = [parameter for name, parameter in network.named_parameters() if not name.startswith("encoder.")]
    fit(network, [(list(network.encoder.parameters()), 1.5e-3), (rest, 6e-3)], batches(), deadline)
    return score(network, dataset, test, sizing)


def stock(dataset: Dataset, train: list[Sample], test: list[Sample], seconds: float, seed: int) -> Metrics:
    """smp's U-Net on a pretrained ResNet-34, with the walk-through's transforms."""
    deadline = time.monotonic() + seconds
    torch.manual_seed(seed)
    pairs = read_all(dataset, train, lambda _: (640, 640))
    augment = v2.Compose([v2.RandomResizedCrop(512, scale=(0.8, 1)), v2.RandomHorizontalFlip()])

    def batches() -> Batches:
        while True:
            for indices in torch.randperm(len(pairs)).split(4):
                chosen = (pairs[index] for index in indices)
                views = [
                    augment(v2.functional.to_image(image), tv_tensors.Mask(mask)) for image, mask in chosen
                ]
                images, masks = zip(*views, strict=True)
                yield torch.stack(images), torch.stack(masks)

    network = smp.Unet("resnet34", encoder_weights=None, classes=len(dataset.classes))
    network.encoder.load_state_dict(timm.create_model("resnet34.tv_in1k", pretrained=True).state_dict())
    fit(network, [(list(network.parameters()), 5e-4)], batches(), deadline)
    return score(network, dataset, test, lambda _: (512, 512))


def read_image(dataset: Dataset, sample: Sample, size: tuple[int, int]) -> np.ndarray:
    pixels = decode_image(dataset.image_path(sample), at_least=size).pixels
    return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)


def read_all(dataset: Dataset, samples: list[Sample], sizing: Sizing) -> list[tuple[np.ndarray, np.ndarray]]:
    output_of_id = np.full(256, IGNORE, np.uint8)
    output_of_id[[info.id for info in dataset.classes]] = range(len(dataset.classes))

    def read(sample: Sample) -> tuple[np.ndarray, np.ndarray]:
        size = sizing(sample)
        mask = cv2.resize(load_labels(dataset, sample), size, interpolation=cv2.INTER_NEAREST_EXACT)
        return read_image(dataset, sample, size), output_of_id[mask]

    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        return list(pool.map(read, samples))


def fit(network: nn.Module, rates: list[tuple[list, float]], batches: Batches, deadline: float) -> None:
    """Cross-entropy + Dice under AdamW, with a cosine schedule that ends at the deadline."""
    network.to(memory_format=torch.channels_last).train()
    optimiser = torch.optim.AdamW([{"params": group, "peak": rate} for group, rate in rates], fused=True)
    dice = smp.losses.DiceLoss("multiclass", ignore_index=IGNORE)
    started = time.monotonic()
    while (progress := (time.monotonic() - started) / (deadline - started)) < 1:
        for group in optimiser.param_groups:
            group["lr"] = group["peak"] * (1 + math.cos(math.pi * progress)) / 2
        images, masks = next(batches)
        logits = network(((images - MEAN) / STD).contiguous(memory_format=torch.channels_last))
        logits = F.interpolate(logits, masks.shape[1:], mode="bilinear").contiguous()
        optimiser.zero_grad()
        (F.cross_entropy(logits, masks.long(), ignore_index=IGNORE) + dice(logits, masks.long())).backward()
        optimiser.step()


@torch.no_grad()
def score(network: nn.Module, dataset: Dataset, samples: list[Sample], sizing: Sizing) -> Metrics:
    scorer = Scorer(dataset.classes, overlapping=False)
    ids = np.array([info.id for info in dataset.classes], np.uint8)
    for sample in samples:
        image = torch.from_numpy(read_image(dataset, sample, sizing(sample))).permute(2, 0, 1)[None]
        logits = F.interpolate(network.eval()((image - MEAN) / STD), sample.size[::-1], mode="bilinear")
        scorer.add(load_labels(dataset, sample), ids[logits[0].max(0).indices.numpy()])
    return scorer.result()
