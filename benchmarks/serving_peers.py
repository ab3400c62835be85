"""The peers: smp's U-Net behind LitServe, as people first write it and as they then tune it.

python -m benchmarks.serving_peers stock|tuned BUNDLE PORT
"""

import io
import os
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

import cv2
import litserve
import numpy as np
import torch
from fastapi import Request, Response
from PIL import Image

from segcore.inference.bundle import load_network

SIDE = 512


class Peer(litserve.LitAPI):
    def __init__(self, bundle: Path) -> None:
        super().__init__()
        self.bundle = bundle


class Stock(Peer):
    """Pillow, eager PyTorch, and logits upsampled to the image's size."""

    def setup(self, device: str) -> None:
        self.network = load_network(self.bundle)

    def decode_request(self, request: Request) -> Any:
        image = Image.open(request["image"].file).convert("RGB")
        pixels = np.array(image.resize((SIDE, SIDE), Image.Resampling.BILINEAR))
        return torch.from_numpy(pixels).permute(2, 0, 1)[None].float(), image.size[::-1]

    def predict(self, inputs: Any) -> Any:
        batch, size = inputs
        with torch.inference_mode():
            logits = torch.nn.functional.interpolate(self.network(batch), size, mode="bilinear")
            return logits.argmax(dim=1)[0].byte().numpy()

    def encode_response(self, mask: Any) -> Response:
        file = io.BytesIO()
        Image.fromarray(mask).save(file, "PNG")
        return Response(file.getvalue(), media_type="image/png")


class Tuned(Peer):
    """OpenCV, ONNX Runtime with all its optimisations, and arg-max at the network's size."""

    def setup(self, device: str) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime

        with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
            path, example = Path(folder, "unet.onnx"), (torch.zeros(1, 3, SIDE, SIDE),)
            torch.onnx.export(load_network(self.bundle), example, path, input_names=["image"], dynamo=False)
            self.session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])

    def decode_request(self, request: Request) -> Any:
        pixels = cv2.imdecode(np.frombuffer(request["image"].file.read(), np.uint8), cv2.IMREAD_COLOR_RGB)
        return cv2.dnn.blobFromImage(pixels, size=(SIDE, SIDE)), pixels.shape[1::-1]

    def predict(self, inputs: Any) -> Any:
        batch, size = inputs
        mask = self.session.run(None, {"image": batch})[0][0].argmax(axis=0).astype(np.uint8)
        return cv2.resize(mask, size, interpolation=cv2.INTER_NEAREST)

    def encode_response(self, mask: Any) -> Response:
        return Response(cv2.imencode(".png", mask)[1].tobytes(), media_type="image/png")


if __name__ == "__main__":
    kind, bundle, port = sys.argv[1:]
    peer = {"stock": Stock, "tuned": Tuned}[kind](Path(bundle))
    server = litserve.LitServer(peer, accelerator="cpu", timeout=False)
    server.run(host="127.0.0.1", port=int(port), log_level="warning", generate_client_file=False)
