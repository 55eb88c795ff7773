"""Pictures as an H.264 video."""

import io
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

from numpy.typing import NDArray


def as_mp4(frames: Sequence[NDArray[Any]], fps: float) -> bytes:
    import av  # it is slow to load

    with av.open(file := io.BytesIO(), "w", "mp4") as container:
        stream = container.add_stream(
            "libx264", Fraction(fps).limit_denominator(100), {"preset": "ultrafast"}
        )
        stream.height, stream.width, stream.pix_fmt = *frames[0].shape[:2], "yuv420p"
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        container.mux(stream.encode())
    return file.getvalue()
