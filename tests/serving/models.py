"""Small models for the serving tests, and ways to look at their answers."""

import io
from functools import cache

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image

from segcore.classes import ClassInfo
from segcore.data.synthetic import draw_shapes
from segcore.inference.bundle import write_bundle
from segcore.inference.manifest import Manifest
from segcore.inference.predictor import Predictor
from segcore.networks import NetworkSpec, build_network
from segcore.preprocessing import Preprocessing

SPEC = NetworkSpec(encoder="mobilenetv3_small_050", decoder="pyramid", width=16, depth=3, output_stride=2)
# The ids have gaps, so that an output's number cannot pass for its id.
CLASSES = [
    ClassInfo(id=0, name="background", color="#000000"),
    ClassInfo(id=2, name="disc", color="#ff0000"),
    ClassInfo(id=5, name="box", color="#0000ff"),
]
IDS = np.array([0, 2, 5], np.uint8)


def manifest(preprocessing=None, **fields):
    preprocessing = Preprocessing(**preprocessing or {"pixels": 96 * 96})
    return Manifest(
        network=SPEC, preprocessing=preprocessing, **{"classes": CLASSES, "typical_size": (96, 96)} | fields
    )


@cache
def trained_network(seed=0):
    torch.manual_seed(seed)
    images, masks = map(np.stack, zip(*(draw_shapes((64, 64), (99, n)) for n in range(32)), strict=True))
    images, masks = torch.from_numpy(images).permute(0, 3, 1, 2).float(), torch.from_numpy(masks).long()
    network = build_network(SPEC, 3)
    optimiser = torch.optim.Adam(network.parameters(), 2e-2)
    for _ in range(60):
        batch = torch.randint(32, (8,))
        optimiser.zero_grad()
        logits = F.interpolate(network(images[batch]), (64, 64), mode="bilinear")
        F.cross_entropy(logits, masks[batch]).backward()
        optimiser.step()
    return network.eval()


def write_model(path, *, members=1, **fields):
    write_bundle(path, manifest(**fields), [trained_network(seed).state_dict() for seed in range(members)])
    return path


class Colours(torch.nn.Module):
    """A network whose answer is known: a logit is one colour channel, averaged over `stride` pixels."""

    def __init__(self, outputs, stride=1):
        super().__init__()
        self.outputs, self.stride = outputs, stride
        self.gain = torch.nn.Parameter(torch.tensor(1 / 16))

    def forward(self, images):
        return F.avg_pool2d(images[:, : self.outputs] - 127.5, self.stride) * self.gain


def colour_predictor(preprocessing=None, *, stride=1, overlapping=False, **fields):
    described = manifest(preprocessing or {"scale": 1, "multiple": 1}, overlapping=overlapping, **fields)
    return Predictor.from_network(Colours(len(described.output_classes), stride), described)


def as_file(pixels, format="PNG", **options):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, format, **options)
    return file.getvalue()


def as_array(content):
    return np.array(Image.open(io.BytesIO(content)))


def scene(size=(96, 96), seed=0):
    """An image, and its true mask in the ids of CLASSES."""
    pixels, mask = draw_shapes(size, seed)
    return pixels, IDS[mask]


IMAGE = as_file(scene((120, 80))[0])


def segment(service, ref, image=IMAGE, **query):
    return service.http.post(f"/v1/models/{ref}/segment", content=image, params=query)
