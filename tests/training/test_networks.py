"""One contract for every decoder."""

from typing import get_args

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import save_file

from segcore.data import load_labels
from segcore.errors import InputError
from segcore.networks import NetworkSpec, build_network
from segcore.networks.spec import DecoderName
from segcore.training.model import build_model
from segcore.training.recipe import Recipe

SPECS = [
    *(
        NetworkSpec(encoder="test_vit" if name in ("tokens", "tags") else "resnet10t", decoder=name)
        for name in get_args(DecoderName)
    ),
    NetworkSpec(encoder="swin_tiny_patch4_window7_224", decoder="smp-upernet"),
    NetworkSpec(encoder="plain", decoder="unet"),
    NetworkSpec(encoder="vgg11", decoder="unet"),
    NetworkSpec(encoder="test_convnext", decoder="unet"),
    NetworkSpec(encoder="mobilenetv3_small_050", decoder="pyramid", depth=3, output_stride=2),
]


def name_of(spec):
    return f"{spec.encoder}-{spec.decoder}"


@pytest.mark.parametrize("spec", SPECS, ids=name_of)
def test_contract(spec):
    torch.manual_seed(0)
    network, images = build_network(spec, 3), torch.rand(2, 3, 64, 96) * 255
    logits = network(images)
    assert logits.shape[:2] == (2, 3)
    # prm's logits are class maps, which its masks are not upsampled from.
    assert 64 / logits.shape[2] == 96 / logits.shape[3] <= (32 if spec.decoder == "prm" else 8)
    logits.square().mean().backward()
    gradients = [parameter.grad for parameter in network.parameters() if parameter.grad is not None]
    assert gradients
    assert all(gradient.isfinite().all() for gradient in gradients)

    copy = build_network(spec, 3)
    copy.load_state_dict(network.state_dict())
    with torch.no_grad():
        torch.testing.assert_close(copy.eval()(images[:1]), network.eval()(images)[:1], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("spec", [one for one in SPECS if not one.learns_from_tags], ids=name_of)
@pytest.mark.parametrize("outputs", ["softmax", "sigmoid"])
def test_a_prior_starts_outputs_at_their_classes_shares(make_task, shapes, spec, outputs):
    def logits(prior):
        recipe = Recipe(**spec.model_dump(), pretrained=False, scale=1, outputs=outputs, prior=prior)
        network, _ = build_model(task, recipe, shapes.classes, None)
        return network.eval()(torch.zeros(1, 3, 64, 64)).mean((0, 2, 3)).detach()

    task = make_task()
    masks = np.stack([load_labels(shapes, sample) for sample in shapes.select(task.fold.train)])
    shares = torch.tensor(np.bincount(masks.ravel()) / masks.size, dtype=torch.float32)
    expected = shares[1:].logit() if outputs == "sigmoid" else shares.log()
    # The bias that it replaces is a small random one.
    torch.testing.assert_close(logits(prior=True) - logits(prior=False), expected, atol=0.26, rtol=0)


@pytest.mark.parametrize(
    ("preset", "parameters"),
    [("unet", 13_326_859), ("unet-resnet34-scratch", 24_453_003), ("unet-resnet34", 24_453_003)],
)
def test_presets_have_the_published_sizes(preset, parameters):
    recipe = Recipe(**Recipe(preset=preset).stated())
    network = build_network(NetworkSpec(encoder=recipe.encoder, decoder=recipe.decoder), 11)
    assert sum(parameter.numel() for parameter in network.parameters()) == parameters


@pytest.mark.parametrize("decoder", ["pyramid", "unet", "smp-fpn"])
def test_local_weights_are_loaded(decoder, tmp_path):
    weights = timm.create_model("resnet10t").state_dict()
    save_file(weights, tmp_path / "resnet10t.c3_in1k.safetensors")
    spec = NetworkSpec(encoder="resnet10t.c3_in1k", decoder=decoder)
    network = build_network(spec, 2, pretrained=True, weights_dir=tmp_path)
    assert torch.equal(next(network.encoder.parameters()), weights["conv1.0.weight"])
    assert network.mean.flatten()[0] == pytest.approx(0.485 * 255)


def test_local_weights_that_are_another_s_or_cut_short_are_refused(tmp_path):
    spec, file = NetworkSpec(encoder="resnet34.tv_in1k"), tmp_path / "resnet34.tv_in1k.safetensors"
    save_file(timm.create_model("resnet18").state_dict(), file)
    with pytest.raises(InputError, match=r"safetensors lacks layer1\.2"):
        build_network(spec, 2, pretrained=True, weights_dir=tmp_path)
    file.write_bytes(file.read_bytes()[:100_000])
    with pytest.raises(InputError, match="safetensors is damaged or cut short"):
        build_network(spec, 2, pretrained=True, weights_dir=tmp_path)


@pytest.mark.parametrize(
    ("encoder", "decoder", "message"),
    [
        ("resnet99", "unet", "Unknown encoder"),
        ("resnet10t.nothing", "unet", "tag"),
        ("test_vit", "pyramid", "tokens"),
        ("resnet10t", "tokens", "vision transformer"),
        ("plain", "pyramid", "plain"),
    ],
)
def test_a_network_that_cannot_be_built_says_why(encoder, decoder, message):
    with pytest.raises(InputError, match=message):
        build_network(NetworkSpec(encoder=encoder, decoder=decoder), 2, pretrained="." in encoder)
