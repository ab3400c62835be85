import io

import numpy as np
from PIL import Image

from segcore.data.synthetic import write_tagged_shapes
from tests.services import unique


def test_tags_train_and_serve_through_the_same_calls(embedded):
    write_tagged_shapes(embedded.data_root / (name := unique("tagged")))
    embedded.register(name)
    masks = embedded.add_shapes(count=6, test=0)
    job = embedded.train(name, test_dataset=masks)
    assert job["metrics"]["val"]["tags"]["recall"] == 1
    assert job["metrics"]["test"]["miou"] > 0.6

    model, image = job["model"]["name"], embedded.data_root / name / "images" / "synthetic_001.png"
    described = embedded.get(f"/v1/models/{model}")
    assert "activations" in described["formats"]

    def segment(format):
        return embedded.http.post(f"/v1/models/{model}/segment?format={format}", content=image.read_bytes())

    names = {one["id"]: one["name"] for one in described["classes"]}
    found = np.unique(np.asarray(Image.open(io.BytesIO(segment("png").content))))
    assert {names[one] for one in found} == {"background", "disc"}
    assert [tag["name"] for tag in segment("activations").json()["tags"] if tag["present"]] == ["disc"]
    assert "no format 'instances'" in segment("instances").json()["detail"]
