"""A dataset's samples, and each one's image, mask and overlay."""

from typing import Annotated, Any

import cv2
import numpy as np
from fastapi import APIRouter, Depends, Path, Query, Response

from segcore.data import Dataset, Labels, Sample, flatten_labels, load_labels
from segcore.data.schema import Split
from segcore.errors import InputError
from segcore.images import Pixels, Size, decode_image, resize_image
from segcore.inference.pictures import overlay, palette_png
from segserve.errors import NotFound

from ..dependencies import NamePath, PagingDep, SamplesDep
from ..schemas.common import Page, ResponseBody, page_of

router = APIRouter(prefix="/v1/datasets/{name}/samples", tags=["datasets"])


class SampleOut(ResponseBody):
    id: int
    """Its position in the latest scan."""
    name: str
    size: Size
    split: Split
    group: str
    source: str | None
    tags: list[int]
    """The ids of the classes that it shows."""
    class_pixels: dict[int, int]
    image_url: str
    mask_url: str | None
    overlay_url: str | None


async def _scan(index: SamplesDep) -> Dataset:
    return index.scan


def _sample(index: SamplesDep, sample_id: Annotated[int, Path(ge=0)]) -> Sample:
    if sample_id >= index.count:
        raise NotFound(f"there is no sample {sample_id}; ids run from 0 to {index.count - 1}")
    return index.samples([sample_id])[sample_id]


ScanDep = Annotated[Dataset, Depends(_scan)]
SampleDep = Annotated[Sample, Depends(_sample)]
LongestSide = Annotated[int | None, Query(ge=1, description="Shrink to this longest side, in pixels.")]


def _picture(media_type: str) -> dict[str, Any]:
    return {"response_class": Response, "responses": {200: {"content": {media_type: {}}}}}


@router.get("")
def list_samples(
    name: NamePath,
    index: SamplesDep,
    paging: PagingDep,
    split: Split | None = None,
    class_id: Annotated[int | None, Query(description="Only samples that show this class.")] = None,
    group: str | None = None,
    search: Annotated[str, Query(description="Only samples whose names hold this text.")] = "",
) -> Page[SampleOut]:
    page = page_of(index.find(split=split, group=group, class_id=class_id, search=search), paging)
    items = [_describe(name, index.scan, at, sample) for at, sample in index.samples(page.items).items()]
    return Page(items=items, next=page.next)


@router.get("/{sample_id}")
def get_sample(name: NamePath, scan: ScanDep, sample_id: int, sample: SampleDep) -> SampleOut:
    return _describe(name, scan, sample_id, sample)


@router.get("/{sample_id}/image", **_picture("image/jpeg"))
def get_sample_image(scan: ScanDep, sample: SampleDep, size: LongestSide = None) -> Response:
    """The image as training sees it: upright, 8-bit and RGB."""
    return _jpeg(_pixels(scan, sample, size))


@router.get("/{sample_id}/mask", **_picture("image/png"))
def get_sample_mask(
    scan: ScanDep,
    sample: SampleDep,
    size: LongestSide = None,
    class_id: Annotated[
        int | None, Query(description="Only this class, whole where others overlap it.")
    ] = None,
) -> Response:
    """A palette PNG of class ids; 255 is ignored. Where classes overlap, the rarer one is shown."""
    return Response(palette_png(_mask(scan, sample, size, class_id), scan.classes), media_type="image/png")


@router.get("/{sample_id}/overlay", **_picture("image/jpeg"))
def get_sample_overlay(scan: ScanDep, sample: SampleDep, size: LongestSide = None) -> Response:
    """The image with its classes tinted and outlined."""
    return _jpeg(overlay(_pixels(scan, sample, size), _mask(scan, sample, size), scan.classes))


def _describe(name: str, scan: Dataset, sample_id: int, sample: Sample) -> SampleOut:
    url = f"/v1/datasets/{name}/samples/{sample_id}"
    return SampleOut(
        id=sample_id,
        split=sample.split or "train",
        image_url=f"{url}/image",
        mask_url=f"{url}/mask" if scan.kind == "masks" else None,
        overlay_url=f"{url}/overlay" if scan.kind == "masks" else None,
        **sample.model_dump(include={"name", "size", "group", "source", "tags", "class_pixels"}),
    )


def _fit(sample: Sample, longest: int | None) -> Size:
    width, height = sample.size
    scale = min(1, (longest or max(sample.size)) / max(sample.size))
    return max(1, round(width * scale)), max(1, round(height * scale))


def _pixels(scan: Dataset, sample: Sample, longest: int | None) -> Pixels:
    size = _fit(sample, longest)
    return resize_image(
        decode_image(scan.image_path(sample), intensity=scan.intensity, at_least=size).pixels, size
    )


def _mask(scan: Dataset, sample: Sample, longest: int | None, class_id: int | None = None) -> Labels:
    width, height = _fit(sample, longest)
    rows, columns = (
        ((np.arange(new) + 0.5) * old / new).astype(int)
        for new, old in zip((height, width), sample.size[::-1], strict=True)
    )
    labels = load_labels(scan, sample).take(rows, axis=-2).take(columns, axis=-1)
    if class_id is None:
        return flatten_labels(scan, labels)
    ids = [info.id for info in scan.classes]
    if class_id not in ids:
        raise InputError(f"there is no class {class_id}; the ids are {ids}")
    if labels.ndim == 3 and class_id != ids[0]:
        return np.where(labels[ids.index(class_id) - 1] == 1, class_id, 255).astype(np.uint8)
    return np.where(flatten_labels(scan, labels) == class_id, class_id, 255).astype(np.uint8)


def _jpeg(pixels: Pixels) -> Response:
    is_encoded, data = cv2.imencode(".jpg", pixels[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 92])
    if not is_encoded:
        raise InputError("the picture is too long for a JPEG; ask for a smaller size")
    return Response(data.tobytes(), media_type="image/jpeg")
