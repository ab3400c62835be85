import torch

from segcore.weak.peaks import find_peaks, left_by, scaled, stimulate, strong_peaks
from segcore.weak.prm import ExclusiveHeads


def one_map(rows):
    return torch.tensor(rows, dtype=torch.float32)[None, None]


def test_a_peak_wins_its_window_and_reaches_the_median():
    maps = one_map([[9, 5, 5, 5, 5, 5, 0, 0, 1], [5, 5, 5, 5, 7, 5, 0, 0, 0]])
    peaks = find_peaks(maps)[0, 0].nonzero().tolist()
    assert peaks == [[0, 0], [1, 4]]  # The 1 wins its window too, but is below the median.
    assert stimulate(maps).item() == 8


def test_a_plateau_is_one_peak():
    assert find_peaks(torch.ones(1, 1, 6, 6)).sum() == 1


def test_the_gradient_of_peak_stimulation_is_its_true_derivative():
    torch.manual_seed(0)
    maps = torch.randn(2, 3, 7, 6, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(stimulate, maps)
    assert torch.autograd.gradcheck(stimulate, (maps, torch.rand(2, 1, 7, 6) > 0.3))


def test_erased_cells_are_left_out_of_peaks_median_and_scaling():
    maps, kept = one_map([[50, 50, 50, 50, 1, 3, 2]]), one_map([[0, 0, 0, 0, 1, 1, 1]]).bool()
    assert stimulate(maps, kept).item() == 3
    assert scaled(maps, kept).flatten().tolist() == [0, 0, 0, 0, 0, 1, 0.5]
    assert stimulate(maps, torch.zeros_like(kept)).item() == 0


def test_erasing_follows_the_maps_of_the_tags_alone():
    maps = torch.tensor([[10.0, 6, 5.9, 0], [0, 0, 0, 1], [0, 0, 1, 0]])[None, :, None]
    assert left_by(maps, torch.tensor([[1, 1, 0]])).flatten().tolist() == [False, False, True, False]
    assert left_by(maps, torch.zeros(1, 3)).all()


def test_only_positive_peaks_of_half_the_highest_are_used():
    assert strong_peaks(one_map([[4, -9, -9, 3, -9, -9, 8]])[0, 0]) == [(0, 6), (0, 0)]
    assert strong_peaks(one_map([[-1, -9, -9, -2]])[0, 0]) == []


def test_head_b_waits_for_a_and_sends_it_no_gradient():
    torch.manual_seed(0)
    heads, features, tags = ExclusiveHeads(8, 8, 2, 2), torch.randn(4, 8, 5, 5), torch.ones(4, 2)

    def gradients(progress):
        heads.zero_grad()
        heads.loss(features, tags, progress).backward()
        return [head[0].weight.grad.clone() for head in heads.heads]

    (early_a, early_b), (late_a, late_b) = gradients(0), gradients(0.5)
    assert not early_b.any()
    assert late_b.abs().sum() > 0
    torch.testing.assert_close(early_a, late_a)
