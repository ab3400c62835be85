import pytest
import torch
from torch import nn

from segcore.data.synthetic import draw_shapes
from segcore.networks import NetworkSpec, build_network
from segcore.weak.backpropagation import RelevanceConv, for_relevance, response_maps


@pytest.fixture(scope="module")
def resnet():
    """Pretrained by the recipe whose BatchNorms make relevance collapse unless they are folded."""
    torch.manual_seed(0)
    return build_network(NetworkSpec(encoder="resnet18.a1_in1k", decoder="prm"), 3, pretrained=True).eval()


@pytest.fixture(scope="module")
def image(resnet):
    return resnet.normalise(torch.from_numpy(draw_shapes((160, 128))[0]).permute(2, 0, 1)[None].float())


@pytest.mark.parametrize(("stride", "groups"), [(1, 1), (2, 1), (2, 2)])
def test_a_lone_convolution_conserves_relevance(stride, groups):
    torch.manual_seed(0)
    inputs = torch.randn(1, 4, 10, 9, requires_grad=True)
    output = RelevanceConv(nn.Conv2d(4, 6, 3, stride, padding=1, groups=groups))(inputs)
    output.backward(relevance := torch.rand_like(output))
    assert inputs.grad.min() >= 0
    assert inputs.grad.sum().item() == pytest.approx(relevance.sum().item(), rel=1e-4)


def test_the_forward_pass_is_unchanged(resnet, image):
    folded = for_relevance(resnet)
    assert not any(isinstance(layer, nn.BatchNorm2d) for layer in folded.modules())
    torch.testing.assert_close(folded.features(image), resnet.features(image), atol=1e-3, rtol=1e-3)


def test_batched_responses_equal_looped_ones_and_are_spread_distributions(resnet, image):
    folded = for_relevance(resnet)

    def class_maps(pixels):
        return folded.decoder.heads[0](folded.features(pixels))

    maps, pull_back = torch.func.vjp(class_maps, image)
    starts = torch.eye(maps.numel())[[2, 7, 12, 26, 33]].view(5, *maps.shape)
    responses = response_maps(pull_back, starts)
    assert responses.min() >= 0
    torch.testing.assert_close(responses.sum((1, 2)), torch.ones(5))
    for start, response in zip(starts, responses, strict=True):
        pixels = image.clone().requires_grad_()
        class_maps(pixels).backward(start)
        looped = pixels.grad[0].sum(0).clamp_min(0)
        torch.testing.assert_close(response, looped / looped.sum(), atol=1e-6, rtol=1e-3)
        assert (response.flatten().sort(descending=True).values.cumsum(0) < 0.9).sum() > 1000
