"""Rasterising drawn regions the way that the tools which drew them do."""

import base64
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw
from pycocotools import mask as coco

from ..images import Size, open_image
from .schema import Shape

LINE_WIDTH = 10
POINT_RADIUS = 5


def paint(shapes: list[tuple[Shape, int]], size: Size) -> NDArray[np.uint8]:
    """Each shape filled with its number, later ones on top, on a ground of 0."""
    canvas = Image.new("L", size)
    draw = ImageDraw.Draw(canvas)
    for shape, fill in shapes:
        # Far-off corners would overflow the rasterisers, or make them work for minutes.
        reach = 4 * max(size)
        flat = np.clip(shape.points, -reach, reach).tolist()
        points = list(zip(flat[::2], flat[1::2], strict=True))
        match shape.kind:
            case "polygon":
                draw.polygon(points, fill=fill, outline=fill)
            case "line":
                draw.line(points, fill=fill, width=LINE_WIDTH)
            case "circle":
                draw.circle(points[0], math.dist(*points), fill=fill, outline=fill)
            case "points":
                for point in points:
                    draw.circle(point, POINT_RADIUS, fill=fill, outline=fill)
            case "bitmap":
                with open_image(base64.b64decode(shape.data)) as patch:
                    stencil = Image.fromarray(np.asarray(patch.convert("L")) > 0)
                canvas.paste(fill, (int(flat[0]), int(flat[1])), stencil)
            case "coco_polygon":
                _paste_rle(canvas, coco.frPyObjects([flat], size[1], size[0])[0], fill)
            case "rle":
                _paste_rle(canvas, {"size": [size[1], size[0]], "counts": shape.data.encode()}, fill)
    return np.asarray(canvas)


def _paste_rle(canvas: Image.Image, rle: Any, fill: int) -> None:
    left, top, width, height = (int(number) for number in coco.toBbox(rle))
    if width and height:
        patch = coco.decode(rle)[top : top + height, left : left + width]
        canvas.paste(fill, (left, top), Image.fromarray(patch > 0))
