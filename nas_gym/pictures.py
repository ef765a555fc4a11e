"""The size, colours and font that all rendered frames share."""

from functools import cache

from PIL import ImageFont

SIZE = (512, 320)  # Multiples of 16, which video encoders want.
INK = "#222222"
FADED = "#c4c4c4"
PALETTE = ("#56b4e9", "#e69f00", "#4cc2a0")


@cache
def font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)
