"""What rendered frames share: size, colours, font, and a plain list of choices."""

import io
import math
from collections.abc import Mapping
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from PIL import Image, ImageDraw, ImageFont

SIZE = (512, 320)  # Multiples of 16, which video encoders want.
INK = "#222222"
FADED = "#c4c4c4"
PALETTE = ("#56b4e9", "#e69f00", "#4cc2a0")


@cache
def font(size: int) -> "ImageFont.FreeTypeFont | ImageFont.ImageFont":
    from PIL import ImageFont

    return ImageFont.load_default(size)


def canvas(scale: int = 1) -> "tuple[Image.Image, ImageDraw.ImageDraw]":
    """Return a white picture, and a pen that draws on it."""
    from PIL import Image, ImageDraw  # Pillow is slow to import.

    image = Image.new("RGB", (scale * SIZE[0], scale * SIZE[1]), "white")
    return image, ImageDraw.Draw(image)


def listing(values: Mapping[str, object]) -> NDArray[np.uint8]:
    """Draw names and values, in as many columns as they need."""
    image, pen = canvas()
    columns = math.ceil(len(values) / 14)
    per_column = math.ceil(len(values) / columns)
    width = (SIZE[0] - 16) / columns
    letters = font(max(6, 20 - 4 * columns))
    for index, (name, value) in enumerate(values.items()):
        column, row = divmod(index, per_column)
        x = 8 + width * (column + 0.62)
        y = 12 + row * min(30, (SIZE[1] - 16) / per_column)
        pen.text((x - 5, y), " ".join(name.split())[:30], INK, letters, "ra")
        pen.text((x + 5, y), " ".join(str(value).split())[:24], "#0072b2", letters)
    return np.array(image)


class Picture(np.ndarray[Any, Any]):
    """An RGB array that a notebook shows as a picture."""

    def _repr_png_(self) -> bytes | None:
        if self.shape[2:] != (3,) or self.dtype != np.uint8:  # Such as a slice of one.
            return None
        from PIL import Image

        with io.BytesIO() as file:
            Image.fromarray(np.asarray(self)).save(file, "PNG")
            return file.getvalue()
