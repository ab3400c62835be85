"""The GPU benchmark's own code, on the CPU."""

import re
from dataclasses import replace

from benchmarks import gpu, gpu_checks
from segcore.inference.bundle import load_network
from segcore.inference.engines.cuda import CudaEngine


def test_the_checks_pass_on_a_cpu(tmp_path, monkeypatch):
    monkeypatch.setitem(gpu_checks.PATHS, "pyramid", {"steps": 16})
    checks = list(gpu_checks.check_paths(["pyramid"], "cpu", tmp_path))
    assert len(checks) == 5
    assert [str(check) for check in checks if not check.passed] == []


def test_the_checks_catch_an_engine_with_other_weights(bundle, predictor):
    engine = CudaEngine(load_network(bundle, member=1), "cpu")
    assert not next(gpu_checks.check_engine(predictor, engine)).passed


def test_every_figure_is_measured_for_both_sides(tmp_path):
    scale = replace(
        gpu.SMALL, encoder="test_resnet", images=8, steps=2, budgets_s=[0.1], mious=[0], requests=8
    )
    dataset = gpu.shapes(scale, tmp_path / "shapes")
    sides = gpu.measure_ours(scale, dataset, "cpu", tmp_path), gpu.measure_peer(scale, dataset, "cpu")
    lines = list(gpu.comparison(scale, *sides))
    assert len(lines) == 5
    assert all(re.search(r"segserve [\d.]+, smp [\d.]+; [\d.]+ times", line) for line in lines), lines
