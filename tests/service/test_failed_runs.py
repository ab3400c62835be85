"""Faults that no retry mends: the job fails with the cause, and goes on once that is put right."""

import timm
from safetensors.torch import save_file

from segcore.training.presets import PRESETS
from tests.service.harm import Training
from tests.service.refusals import assert_refused
from tests.service.web import refusing_site
from tests.services import Service, running


def test_a_loss_that_turns_nan_fails_the_job_and_makes_no_model(embedded):
    # Each step multiplies the weights by -9.
    training = Training(embedded, epochs=20, learning_rate=1, weight_decay=10, schedule="constant")
    training.assert_fails("NaN", "learning_rate")
    assert embedded.get(f"/v1/jobs/{training.id}")["runs"][0]["attempt"] == 1


def test_files_removed_in_mid_run_are_named_and_the_run_goes_on_once_they_are_back(embedded, tmp_path):
    training = Training(embedded, epochs=6)
    training.trainer("serve", attempt=1)
    images = embedded.data_root / training.name / "images"
    images.rename(tmp_path / "images")
    training.assert_fails("images/synthetic_", "put it back")
    (tmp_path / "images").rename(images)
    training.resume()
    training.assert_ends_whole(attempts=2)
    assert training.log().count("from step 0:") == 1


def test_weights_that_cannot_be_downloaded_are_asked_for_and_never_replaced_by_random_ones(tmp_path):
    encoder, weights = PRESETS["tiny"]["encoder"], tmp_path / "weights"
    service = Service(tmp_path, weights_dir=weights)
    with refusing_site() as (url, asked):
        service.variables = {"HF_ENDPOINT": url, "HF_HUB_CACHE": str(tmp_path / "hub"), "HF_TOKEN": ""}
        with running(service):
            training = Training(service, epochs=1, pretrained=True)
            training.assert_fails("could not be downloaded", f"{encoder}.safetensors", "SEGSERVE_WEIGHTS_DIR")
            assert any(path.endswith("/model.safetensors") for path in asked)
            assert "Epoch" not in training.log()

            asked.clear()
            weights.mkdir()
            save_file(timm.create_model(encoder).state_dict(), weights / f"{encoder}.safetensors")
            training.resume()
            training.assert_ends_whole(attempts=2)
            assert not asked


def test_a_corrupt_bundle_is_refused_wherever_it_is_used_until_it_is_restored(embedded, trained_on):
    trained = trained_on(embedded)
    model, folder = trained["model"]["name"], embedded.data_root / trained["dataset"]
    sound = embedded.http.get(f"/v1/models/{model}/bundle").content
    damaged = sound.replace(b'"classes"', b'"clashes"', 1)
    assert_refused(embedded.http.post(f"/v1/models/{model}/versions", content=damaged), 422, "damaged")

    stored = [path for path in (embedded.home / "models").iterdir() if path.read_bytes() == sound]
    try:
        for path in stored:
            path.write_bytes(damaged)
        job_id = embedded.submit(kind="predict", model=model, path=f"{folder.name}/images")
        assert "damaged" in embedded.finished(job_id, "failed")["error"]
    finally:
        for path in stored:
            path.write_bytes(sound)
    embedded.call("POST", f"/v1/jobs/{job_id}/resume")
    assert embedded.finished(job_id)["result"]["images"] == 24
