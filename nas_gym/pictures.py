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
_MOST_LETTERS = 40


@cache
def font(size: int) -> "ImageFont.FreeTypeFont | ImageFont.ImageFont":
    from PIL import ImageFont

    return ImageFont.load_default(size)


def canvas(scale: int = 1) -> "tuple[Image.Image, ImageDraw.ImageDraw]":
    """Return a white picture, and a pen that draws on it."""
    from PIL import Image, ImageDraw  # Pillow is slow to import.

    image = Image.new("RGB", (scale * SIZE[0], scale * SIZE[1]), "white")
    return image, ImageDraw.Draw(image)


def _fitted(
    text: str, letters: "ImageFont.FreeTypeFont | ImageFont.ImageFont", width: float
) -> str:
    """Return the text on one line, without as much of its middle as does not fit."""
    whole = " ".join(text.split())
    fitted = whole
    kept = min(len(whole), _MOST_LETTERS) // 2
    while kept > 1 and (len(fitted) > _MOST_LETTERS or letters.getlength(fitted) > width):
        kept -= 1
        fitted = f"{whole[:kept]}..{whole[-kept:]}"
    return fitted


def listing(values: Mapping[str, object]) -> NDArray[np.uint8]:
    """Draw names and values, in as many columns as they need."""
    image, pen = canvas()
    columns = max(1, math.ceil(math.sqrt(len(values) / 15)))  # More columns have smaller letters.
    per_column = math.ceil(len(values) / columns)
    width = (SIZE[0] - 16) / columns
    height = min(30, (SIZE[1] - 16) / max(per_column, 1))
    letters = font(max(6, min(20 - 4 * columns, int(0.8 * height))))
    for index, (name, value) in enumerate(values.items()):
        column, row = divmod(index, per_column)
        x = 8 + width * (column + 0.55)
        y = 8 + row * height
        pen.text((x - 4, y), _fitted(name, letters, 0.55 * width - 6), INK, letters, "ra")
        pen.text((x + 4, y), _fitted(str(value), letters, 0.45 * width - 6), "#0072b2", letters)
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
