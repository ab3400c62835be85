"""Why a model that was trained on tags answers as it does: tag scores, class activation maps and peaks."""

import base64
from pathlib import Path

import cv2
import numpy as np
from pydantic_core import to_json

from segcore.images import decode_image, resize_image
from segcore.inference.arrays import Bytes, Floats
from segcore.inference.prediction import Prediction
from segcore.metrics import PRESENT_FROM
from segcore.weak.evidence import Peak

_LONGEST_SIDE = 512
_MOST_TAGS_PICTURED = 12
_RESPONSE_BLUR = 1.5
_WHITE = (255, 255, 255)


def encode(prediction: Prediction, source: bytes | Path) -> bytes:
    evidence, tags = prediction.evidence, prediction.classes[1:]
    assert evidence is not None
    width, height = prediction.size
    shrink = min(1, _LONGEST_SIDE / max(width, height))
    size = max(1, round(width * shrink)), max(1, round(height * shrink))
    decoded = decode_image(source, intensity=prediction.manifest.preprocessing.intensity, at_least=size)
    pixels = np.asarray(cv2.cvtColor(resize_image(decoded.pixels, size), cv2.COLOR_RGB2BGR), np.uint8)

    def named(tag: int) -> dict[str, int | str]:
        return {"id": tags[tag].id, "name": tags[tag].name}

    def response_picture(index: int, peak: Peak) -> str | None:
        if evidence.responses is None:
            return None
        # A few pixels hold much of a response, and would leave the rest invisible.
        heat = np.sqrt(cv2.GaussianBlur(evidence.responses[index], (0, 0), _RESPONSE_BLUR))
        return _picture(pixels, heat / max(heat.max(), 1e-12), [peak])

    def map_picture(head: str, tag: int) -> str:
        peaks = [peak for peak in evidence.peaks if (peak.head, peak.tag) == (head, tag)]
        return _picture(pixels, evidence.maps[head][tag], peaks)

    scores = evidence.tag_scores.tolist()
    ranked = sorted(range(len(tags)), key=lambda tag: -scores[tag])
    # With no tag present, the likeliest still shows where the model came closest.
    pictured = [tag for tag in ranked[:_MOST_TAGS_PICTURED] if scores[tag] >= PRESENT_FROM] or ranked[:1]
    return to_json(
        {
            "width": width,
            "height": height,
            "tags": [
                named(tag) | {"score": round(scores[tag], 4), "present": scores[tag] >= PRESENT_FROM}
                for tag in ranked
            ],
            "maps": [
                {"head": head, **named(tag), "picture": map_picture(head, tag)}
                for tag in pictured
                for head in evidence.maps
            ],
            "peaks": [
                {
                    "head": peak.head,
                    **named(peak.tag),
                    "x": int(peak.place[0] * width),
                    "y": int(peak.place[1] * height),
                    "score": round(peak.height, 4),
                    "picture": response_picture(index, peak),
                }
                for index, peak in enumerate(evidence.peaks)
            ],
        }
    )


def _picture(pixels: Bytes, heat: Floats, peaks: list[Peak]) -> str:
    """A data URL of the BGR image under a heat map from 0 to 1, with its peaks ringed."""
    height, width = pixels.shape[:2]
    levels = cv2.convertScaleAbs(cv2.resize(heat, (width, height)), alpha=255)
    picture = cv2.addWeighted(pixels, 0.45, cv2.applyColorMap(levels, cv2.COLORMAP_TURBO), 0.55, 0)
    for x, y in (peak.place for peak in peaks):
        cv2.circle(picture, (int(x * width), int(y * height)), 6, _WHITE, 2, cv2.LINE_AA)
    return "data:image/jpeg;base64," + base64.b64encode(cv2.imencode(".jpg", picture)[1].data).decode()
