import json
import os
import zipfile

import numpy as np
import pytest
import torch

from segcore.errors import InputError
from segcore.images import resize_image
from segcore.inference.archive import MANIFEST, entry_names, read_entry, write_entries
from segcore.inference.bundle import copy_bundle, load_network, load_weights, update_manifest, write_bundle
from segcore.inference.manifest import read_manifest
from segcore.inference.onnx_export import export_onnx
from segcore.inference.predictor import Predictor
from segcore.inference.tools import check_bundle
from segcore.networks import NetworkSpec, build_network
from tests.serving.models import CLASSES, SPEC, manifest, scene, trained_network


def test_a_bundle_keeps_its_weights_when_its_manifest_changes(bundle, tmp_path):
    copy = tmp_path / "copy"
    copy_bundle(bundle, copy, read_manifest(bundle))
    assert copy.read_bytes() == bundle.read_bytes()
    update_manifest(copy, read_manifest(copy).model_copy(update={"dataset_fingerprint": "abc"}))
    assert (read_manifest(copy).dataset_fingerprint, read_manifest(copy).members) == ("abc", 2)
    expected = trained_network(1).state_dict()
    assert all(
        torch.equal(values, expected[key]) for key, values in load_network(copy, 1).state_dict().items()
    )


def test_a_damaged_bundle_is_refused_or_reads_as_before(tmp_path):
    path, random = tmp_path / "bundle", np.random.default_rng(0)
    write_bundle(path, manifest(), [{"weight": torch.arange(20.0)}])
    sound, refused = path.read_bytes(), 0
    for trial in range(600):
        damaged = bytearray(sound[: random.integers(1, len(sound))] if trial % 10 == 0 else sound)
        damaged[random.integers(len(damaged))] = random.integers(256)
        path.write_bytes(damaged)
        try:
            assert read_manifest(path) == manifest()
            assert load_weights(path)["weight"].tolist() == list(range(20))
        except InputError:
            refused += 1
    assert refused > 450


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 2}, "upgrade segserve"),
        ({"members": 3}, "damaged"),
        ({"precision": "int8"}, "no int8 version"),
        ({"classes": [info.model_dump() for info in CLASSES[:2]]}, "do not fit"),
        ({"classes": [CLASSES[0].model_dump()] * 3}, "share an id"),
        ({"network": {"encoder": "hf-hub:someone/model", "decoder": "unet"}}, "network.encoder"),
        ({"preprocessing": {"scale": 1, "multiple": 3}}, "does not run"),
        ({"preprocessing": {"size": [10**6, 10**6]}}, "enlarge"),
    ],
)
def test_a_manifest_that_does_not_fit_is_refused(bundle, engine_dir, tmp_path, change, message):
    entries = {name: read_entry(bundle, name) for name in entry_names(bundle)}
    entries[MANIFEST] = json.dumps(json.loads(entries[MANIFEST]) | change).encode()
    write_entries(tmp_path / "changed", entries.items())
    with pytest.raises(InputError, match=message):
        check_bundle(tmp_path / "changed", engine_dir)


def test_a_compressed_archive_is_never_unpacked(tmp_path):
    with zipfile.ZipFile(tmp_path / "bomb", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(MANIFEST, b" " * 10**6)
    with pytest.raises(InputError, match="compressed"):
        read_manifest(tmp_path / "bomb")


@pytest.mark.parametrize("kind", ["softmax", "sigmoid", "standardised", "transformer", "tags"])
def test_onnx_gives_the_same_masks_in_plain_onnx_runtime(kind, tmp_path):
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    torch.manual_seed(0)
    described, network = manifest(), trained_network()
    if kind == "sigmoid":
        described, network = manifest(overlapping=True, thresholds=[0.45, 0.55]), build_network(SPEC, 2)
    elif kind == "standardised":
        described = manifest({"pixels": 96 * 96, "standardise": True})
    elif kind != "softmax":
        spec = NetworkSpec(encoder="test_vit", decoder="tags" if kind == "tags" else "tokens", width=8)
        described = manifest({"pixels": 96 * 96, "multiple": 16}).model_copy(update={"network": spec})
        network = build_network(spec, 3)
        for parameter in network.decoder.parameters():
            torch.nn.init.normal_(parameter, std=0.1)
    write_bundle(tmp_path / "bundle", described, [network.state_dict()])
    export_onnx(tmp_path / "bundle", tmp_path / "model.onnx")

    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    predictor, image = Predictor.from_network(network, described), scene((333, 140))[0]
    tile = predictor.prepare(image)[0]
    resized = resize_image(image, tile.shape[1::-1])
    batch = np.stack([resized, resized // 3])
    mask, logits = session.run(None, {"image": batch, "mask_size": np.array([140, 333])})
    assert np.allclose(logits[0], predictor.engine.run([tile])[0].logits(), atol=1e-3)
    assert (mask[0] != predictor.predict(image).labels).mean() < 1e-4
    classes = json.loads(session.get_modelmeta().custom_metadata_map["classes"])
    assert [(entry["id"], entry["name"]) for entry in classes] == [(0, "background"), (2, "disc"), (5, "box")]
