"""A picture: in real pixels where the terminal has sixels or kitty's protocol, else in half-blocks.

Importing this asks the terminal what it can do, so it must come before the dashboard starts.
"""

import io
import sys
import warnings

from PIL import Image
from textual.app import ComposeResult
from textual.containers import Container
from textual_image import widget

_FORMATS = ("GIF", "JPEG", "PNG", "WEBP")
_MOST_PIXELS = 40_000_000


def decode(data: bytes) -> Image.Image | None:
    """None unless it is a picture of a sane size. It may be an agent's work."""
    try:
        with warnings.catch_warnings(action="ignore"):
            image = Image.open(io.BytesIO(data), formats=_FORMATS)
            return image.convert("RGB") if image.width * image.height <= _MOST_PIXELS else None
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
        return None


class Picture(Container):
    def __init__(self) -> None:
        super().__init__()
        self.image: Image.Image | None = None
        self._drawn = (
            widget.Image if sys.__stdout__ and sys.__stdout__.isatty() else widget.HalfcellImage
        )()

    def compose(self) -> ComposeResult:
        yield self._drawn

    def show(self, image: Image.Image | None) -> None:
        self.image = self._drawn.image = image
