"""Recording the stock simulators' pictures."""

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
    if not path.parent.is_dir():
        raise ValueError(f"cannot write {path}: the folder {path.parent} does not exist")
    example = simulator.render()
    rate = _BOARDS_PER_SECOND if isinstance(example, str) else _FRAMES_PER_SECOND

    def encode(pictures: list[Any]) -> bytes:
        is_animation = path.suffix.lower() in (".gif", ".webp", ".png")
        timing = {"duration": 1000 / rate, "loop": 0} if is_animation else {"fps": rate}
        return imageio.imwrite("<bytes>", _to_frames(pictures), extension=path.suffix, **timing)

    try:
        encode([example, example])
    except (OSError, ValueError, TypeError) as error:
        raise ValueError(
            f"cannot write {path}: use .gif, or for .mp4 pip install imageio-ffmpeg"
        ) from error

    pictures: list[Any] = []
    try:
        yield lambda: pictures.append(simulator.render())
    finally:
        if pictures:
            path.write_bytes(encode(pictures))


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
    width, height = (int(corner) + margin for corner in corners)
    frames = []
    for text in boards:
        image = Image.new("RGB", (width, height), "white")
        ImageDraw.Draw(image).text((margin, margin), text, "black", font)
        frames.append(np.asarray(image))
    return np.stack(frames)
