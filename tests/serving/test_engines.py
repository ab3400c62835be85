import logging
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch

import segcore
from segcore.data.schema import Fold
from segcore.errors import InputError
from segcore.inference import gate, optimise
from segcore.inference.bundle import copy_bundle, load_network, read_ranges, write_bundle
from segcore.inference.engines import compiled
from segcore.inference.engines.calibration import calibrate
from segcore.inference.engines.compiled import CompiledEngine
from segcore.inference.engines.cuda import CudaEngine
from segcore.inference.engines.eager import EagerEngine
from segcore.inference.evaluation import evaluate
from segcore.inference.manifest import read_manifest
from segcore.inference.options import PredictOptions
from segcore.inference.predictor import Predictor
from segcore.metrics import ClassMetrics, Metrics
from segcore.networks import NetworkSpec, build_network
from tests.serving.models import manifest, scene, trained_network, write_model

WATCH_THE_NETWORK = """
import os, sys
def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto", "urllib.Request"):
        os.write(1, f"ATTEMPT {event}".encode())
        raise OSError("no connection may be made")
sys.addaudithook(refuse)
"""


def run_python(code, home):
    # Libraries hold their telemetry back when they see CI or pytest, which would hide a fault.
    environment = {"PATH": os.environ["PATH"], "HOME": str(home), "OMP_NUM_THREADS": "1"}
    command = [sys.executable, "-c", code]
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=True).stdout


def logits(predictor, tile):
    return predictor.engine.run([tile])[0].logits()


def compiled_layers(engine):
    runtime = engine._requests[engine.usual_size].get_compiled_model().get_runtime_model()
    infos = (node.get_rt_info() for node in runtime.get_ops())
    return [(info["layerType"].astype(str), info["runtimePrecision"].astype(str)) for info in infos]


@pytest.fixture(scope="module")
def fold(shapes):
    names = [sample.name for sample in shapes.samples]
    return Fold(train=names[:10], val=names[10:])


@pytest.fixture
def optimised(bundle, shapes, fold, engine_dir, tmp_path):
    def run(fold=fold, **options):
        output = tmp_path / "optimised"
        described = optimise.optimise_bundle(
            bundle, output, shapes, fold, device="cpu", engine_dir=engine_dir, **options
        )
        assert described == read_manifest(output)
        return output, described

    return run


@pytest.fixture
def int8_is_faster(monkeypatch):
    """The test network is too small for int8 to matter, and tests take no timings."""
    monkeypatch.setattr(optimise, "_best_seconds", lambda engines, tile: [1.0, 0.5])


@pytest.mark.parametrize("size", [(96, 96), (160, 32)])
def test_the_compiled_engine_agrees_with_pytorch(predictor, size):
    tile, eager = scene(size)[0], Predictor.from_network(trained_network(), manifest())
    assert predictor.engine.name == "openvino"
    assert np.allclose(logits(predictor, tile), logits(eager, tile), atol=1e-3)


def test_a_network_that_cannot_be_compiled_runs_in_pytorch_and_logging_goes_on(tmp_path, monkeypatch, caplog):
    class Unconvertible(torch.nn.Module):
        def forward(self, images):
            return torch.special.bessel_j0(images)

    monkeypatch.setattr("segcore.inference.engines.graph.load_network", lambda *_: Unconvertible())
    caplog.set_level(logging.INFO)
    assert segcore.load(write_model(tmp_path / "model.segserve"), device="cpu").engine.name == "pytorch"
    assert "cannot be compiled" in caplog.text
    assert logging.root.level == logging.INFO


def test_normalising_with_the_channels_last_changes_no_logit(predictor, monkeypatch):
    graph, tile = predictor.engine.graph, scene((96, 96))[0]
    rewritten = CompiledEngine(graph, (96, 96))
    monkeypatch.setattr(compiled, "normalise_as_stored", lambda graph: None)
    plain = CompiledEngine(graph, (96, 96))
    assert np.array_equal(*(one.run([tile])[0].logits() for one in (rewritten, plain)))
    transposes = [[kind for kind, _ in compiled_layers(one)].count("Transpose") for one in (rewritten, plain)]
    assert transposes[0] == transposes[1] - 1


@pytest.mark.parametrize(
    ("encoder", "decoder", "slow_layer"),
    [("test_vit", "tokens", "FullyConnected"), ("test_resnet", "smp-unet", "Interpolate")],
)
def test_rewritten_layers_give_the_same_logits_at_any_size(
    tmp_path, monkeypatch, encoder, decoder, slow_layer
):
    spec = NetworkSpec(encoder=encoder, decoder=decoder, width=8)
    described = manifest({"scale": 1}, typical_size=(96, 64)).model_copy(update={"network": spec})
    torch.manual_seed(0)
    network = build_network(spec, 3)
    for name, values in network.state_dict().items():
        if name.endswith("bias"):
            values.normal_(std=0.1)
    write_bundle(tmp_path / "bundle", described, [network.state_dict()])
    exact, tiles = (
        segcore.load(tmp_path / "bundle", device="cpu").engine,
        [scene((96, 64))[0], scene((32, 96))[0]],
    )
    ranges = calibrate(exact.graph, tiles)
    quantised = CompiledEngine(exact.graph, exact.usual_size, ranges)
    for tile in tiles:
        expected, *found = (one.run([tile])[0].logits() for one in (EagerEngine(network), exact, quantised))
        assert np.allclose(found[0], expected, atol=1e-3)
        assert 0 < np.abs(found[1] - expected).mean() < 0.05 * expected.std(axis=(1, 2)).mean()
    assert slow_layer not in {kind for kind, _ in compiled_layers(quantised)}

    monkeypatch.setattr(compiled, "quantise_early", lambda graph: None)
    engines = EagerEngine(network), quantised, CompiledEngine(exact.graph, exact.usual_size, ranges)
    expected, early, late = (one.run(tiles[:1])[0].logits() for one in engines)
    assert np.abs(early - late).mean() < np.abs(late - expected).mean()


def test_building_an_engine_attempts_no_connection_and_using_it_needs_no_torch(bundle, tmp_path):
    use = f"""{WATCH_THE_NETWORK}
import pathlib, numpy, segcore
model = segcore.load({str(bundle)!r}, device="cpu", engine_dir=pathlib.Path({str(tmp_path)!r}))
print(model.predict(numpy.zeros((5, 7, 3), "uint8")).mask.shape, "torch" in sys.modules)
"""
    assert run_python(use, tmp_path) == "(5, 7) True\n"
    assert run_python(use, tmp_path) == "(5, 7) False\n"
    assert not (tmp_path / "intel").exists(), "the telemetry client made itself an id"


def test_a_damaged_engine_is_rebuilt_from_the_bundle(predictor, bundle, engine_dir, tmp_path, caplog):
    engines = shutil.copytree(engine_dir, tmp_path / "engines")
    for engine in engines.iterdir():
        engine.write_bytes(engine.read_bytes()[:5000] + b"damage" + engine.read_bytes()[5006:])
    rebuilt = segcore.load(bundle, device="cpu", engine_dir=engines)
    assert "rebuilt" in caplog.text
    assert np.array_equal(logits(rebuilt, scene()[0]), logits(predictor, scene()[0]))


def test_int8_is_rebuilt_from_the_bundle_alone_with_the_scores_it_reports(
    optimised, shapes, fold, int8_is_faster
):
    output, described = optimised()
    served = segcore.load(output, device="cpu")
    assert (described.precision, served.precision) == ("int8", "int8")
    assert evaluate(served, shapes, fold.val).metrics == described.metrics["int8"]["val"]
    assert described.metrics["int8"]["val"] != described.metrics["float"]["val"]
    kinds = [precision for kind, precision in compiled_layers(served.engine) if kind == "Convolution"]
    assert kinds.count("u8") + kinds.count("i8") == len(read_ranges(output))


def test_sensitive_layers_stay_in_float_before_int8_is_given_up(optimised, int8_is_faster, monkeypatch):
    every_layer = len(read_ranges(optimised(precision="int8")[0]))
    faults = iter(["loses much", None])
    monkeypatch.setattr(optimise, "accuracy_fault", lambda *_: next(faults))
    assert 0 < len(read_ranges(optimised()[0])) < every_layer


def test_float_is_served_when_int8_fails_the_gate(optimised, int8_is_faster, monkeypatch):
    monkeypatch.setattr(gate, "MAX_MIOU_LOSS", -1)
    output, described = optimised()
    assert described.precision == segcore.load(output, device="cpu").precision == "float"
    assert "mIoU (the limit is -1)" in described.precision_reason


def test_float_is_served_when_int8_is_no_faster(optimised, monkeypatch):
    monkeypatch.setattr(optimise, "_best_seconds", lambda engines, tile: [1.0, 0.99])
    described = optimised()[1]
    assert (described.precision, list(described.metrics)) == ("float", ["float"])


def test_without_validation_masks_int8_is_judged_by_agreement(optimised, fold, int8_is_faster, monkeypatch):
    described = optimised(Fold(train=fold.train, val=[]))[1]
    assert (described.precision, described.metrics) == ("int8", {})
    monkeypatch.setattr(gate, "MAX_MIOU_DISAGREEMENT", 0)
    assert optimised(Fold(train=fold.train, val=[]))[1].precision == "float"


def test_ranges_of_another_graph_fall_back_to_float(optimised, engine_dir):
    output, described = optimised(precision="int8")
    copy_bundle(output, output, described, {f"9{name}": seen for name, seen in read_ranges(output).items()})
    assert segcore.load(output, device="cpu", engine_dir=engine_dir).precision == "float"


@pytest.mark.parametrize(
    ("miou", "iou", "pixels", "passes"),
    [(0.798, 0.485, 5000, True), (0.796, 0.5, 5000, False), (0.8, 0.47, 5000, False), (0.8, 0.1, 50, True)],
)
def test_the_gate_s_limits(miou, iou, pixels, passes):
    def scores(miou, iou):
        return Metrics(miou=miou, per_class=[ClassMetrics(id=1, name="ball", iou=iou, pixels=pixels)])

    assert (gate.accuracy_fault(scores(0.8, 0.5), scores(miou, iou)) is None) == passes


def test_the_gate_guards_aupr_too():
    assert "AUPR" in gate.accuracy_fault(Metrics(miou=0.5, aupr=0.7), Metrics(miou=0.5, aupr=0.69))


def test_masks_made_on_the_device_are_those_made_on_the_host(predictor):
    on_device = Predictor(manifest(), EagerEngine(trained_network(), upsample_on_device=True))
    image = scene((333, 140))[0]
    mask = on_device.predict(image, PredictOptions(probabilities=False)).mask
    assert (mask != predictor.predict(image).mask).mean() < 1e-4


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_half_precision_batches_give_each_tile_its_own_answer(bundle, predictor, device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("no CUDA device")
    engine = CudaEngine(load_network(bundle), device)
    # Enough rounds for a CUDA graph to be recorded and replayed.
    tiles = [scene((64, 64), seed)[0] for seed in range(12)]
    outputs = [output for start in range(0, 12, 2) for output in engine.run(tiles[start : start + 2])]
    for tile, output in zip(tiles, outputs, strict=True):
        assert output.values.dtype == torch.float16
        assert np.allclose(output.logits(), logits(predictor, tile), atol=0.3)


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a CUDA device")
def test_asking_for_a_missing_gpu_is_an_error(bundle):
    with pytest.raises(InputError, match="'cuda' is not available"):
        segcore.load(bundle, device="cuda")
