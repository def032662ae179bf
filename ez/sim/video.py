"""Recording the stock simulators' pictures."""

import importlib.util
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from .extras import import_extra

_FRAMES_PER_SECOND = 15
_BOARDS_PER_SECOND = 2
_SMALLEST_SIDE = 160  # MinAtar's pictures are 10 pixels wide.


@contextmanager
def record_video(path: Path, simulator: Any) -> Iterator[Callable[[], None]]:
    """Yields a function that adds the simulator's picture. The file's suffix gives the format.

    Whatever would prevent the video is raised on entry, before any time is spent on playing. An
    interrupted one is written as far as it got.
    """
    imageio = import_extra("imageio.v3", "video", needed_by="A video")
    suffix = path.suffix.lower()
    if suffix not in (".gif", ".mp4"):
        raise ValueError(f"cannot write {path}: use .gif or .mp4")
    if suffix == ".mp4" and importlib.util.find_spec("imageio_ffmpeg") is None:
        raise ImportError(f"cannot write {path}: use .gif, or pip install imageio-ffmpeg")
    if path.is_dir() or not os.access(path.parent, os.W_OK):
        raise ValueError(f"cannot write {path}: it must be a file in a writable folder")
    rate = _BOARDS_PER_SECOND if isinstance(simulator.render(), str) else _FRAMES_PER_SECOND
    if suffix == ".gif":
        options = {"duration": 1000 / rate, "loop": 0}
    else:
        options = {"fps": rate, "macro_block_size": 2}  # The default would rescale most pictures.

    pictures: list[Any] = []
    try:
        yield lambda: pictures.append(simulator.render())
    finally:
        if pictures:
            imageio.imwrite(path, _to_frames(pictures), extension=suffix, **options)


def _to_frames(pictures: list[Any]) -> np.ndarray:
    """uint8 [T, H, W, 3]"""
    if isinstance(pictures[0], str):
        return _draw_boards(pictures)
    frames = np.stack(pictures)
    if frames.dtype.kind == "f":
        frames = np.rint(255 * frames).astype(np.uint8)
    zoom = _SMALLEST_SIDE // min(frames.shape[1:3])
    return frames.repeat(zoom, 1).repeat(zoom, 2) if zoom > 1 else frames


def _draw_boards(boards: list[str]) -> np.ndarray:
    from matplotlib.font_manager import findfont
    from PIL import Image, ImageDraw, ImageFont

    font = ImageFont.truetype(findfont("DejaVu Sans Mono"), 24)
    margin = 12
    ruler = ImageDraw.Draw(Image.new("RGB", (1, 1)))
    corners = np.max([ruler.textbbox((margin, margin), text, font)[2:] for text in boards], axis=0)
    # Video codecs want even sides.
    width, height = (int(corner) // 2 * 2 + margin for corner in corners)
    frames = []
    for text in boards:
        image = Image.new("RGB", (width, height), "white")
        ImageDraw.Draw(image).text((margin, margin), text, "black", font)
        frames.append(np.asarray(image))
    return np.stack(frames)
