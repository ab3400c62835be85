import pytest
import torch
import torch.nn.functional as F

from segcore.losses import Loss

NAMES = ["cross_entropy", "focal", "dice", "tversky"]


def loss(name, logits, target, weights=(1, 1, 1), **options):
    return Loss({name: 1}, weights, **options)(logits, target)


@pytest.fixture(params=["softmax", "sigmoid"])
def batch(request):
    torch.manual_seed(0)
    logits = torch.randn(2, 3, 8, 8, requires_grad=True)
    target = torch.randint(3, (2, 8, 8)) if request.param == "softmax" else torch.randint(2, (2, 3, 8, 8))
    return logits, target.byte()


@pytest.mark.parametrize("name", NAMES)
def test_a_wholly_ignored_batch_costs_nothing(name, batch):
    logits, target = batch
    value = loss(name, logits, torch.full_like(target, 255))
    value.backward()
    assert value == 0
    assert not logits.grad.any()


@pytest.mark.parametrize("name", NAMES)
def test_an_ignored_border_changes_nothing(name, batch):
    logits, target = batch
    padded = F.pad(logits, [9] * 4, value=3.0), F.pad(target, [9] * 4, value=255)
    assert loss(name, *padded).item() == pytest.approx(loss(name, logits, target).item(), rel=1e-5)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_dice_is_finite_and_close(dtype):
    torch.manual_seed(0)
    logits, target = torch.randn(1, 2, 512, 512), torch.ones(1, 512, 512, dtype=torch.uint8)
    exact = loss("dice", logits, target, (1, 1)).item()
    assert loss("dice", logits.to(dtype), target, (1, 1)).item() == pytest.approx(exact, abs=1e-3)


def test_focal_with_gamma_zero_is_cross_entropy(batch):
    assert loss("focal", *batch, gamma=0).item() == pytest.approx(loss("cross_entropy", *batch).item())


def test_softmax_losses_follow_their_definitions():
    torch.manual_seed(0)
    logits, target, weights = torch.randn(2, 3, 8, 8), torch.randint(3, (2, 8, 8)), (0.5, 1, 4)
    weighted = F.cross_entropy(logits, target, torch.tensor(weights))
    assert loss("cross_entropy", logits, target, weights).item() == pytest.approx(weighted.item())
    each = F.cross_entropy(logits, target, reduction="none")
    focal = ((1 - (-each).exp()) ** 2 * each).mean()
    assert loss("focal", logits, target).item() == pytest.approx(focal.item())
    claimed, true = logits.softmax(1), F.one_hot(target).permute(0, 3, 1, 2)
    hits, false, missed = (
        part.sum((0, 2, 3)) for part in (claimed * true, claimed * (1 - true), (1 - claimed) * true)
    )
    dice, tversky = (
        1 - (2 * hits / (2 * hits + false + missed)).mean(),
        1 - (hits / (hits + 0.3 * false + 0.7 * missed)).mean(),
    )
    both = Loss({"dice": 2, "tversky": 3}, (1, 1, 1))(logits, target)
    assert both.item() == pytest.approx((2 * dice + 3 * tversky).item())


def test_a_certain_prediction_has_a_finite_focal_gradient():
    logits = torch.tensor([100.0, -100.0]).view(1, 2, 1, 1).requires_grad_()
    loss("focal", logits, torch.zeros(1, 1, 1, dtype=torch.uint8), (1, 1), gamma=0.5).backward()
    assert logits.grad.isfinite().all()
