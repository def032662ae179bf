"""What disks, networks and editors do to a file."""

from collections.abc import Callable
from pathlib import Path
from random import Random
from typing import Any

# The call under test, and a function that raises unless its result is right.
Case = tuple[Callable[[], Any], Callable[[Any], None]]

RELEASED = Path(__file__).parents[2] / "tests" / "compat" / "release-0.1"


def damaged(rng: Random, data: bytes, focus: range) -> bytes:
    """Half of the changes fall in `focus`, where the file keeps its structure."""
    changed = bytearray(data)
    for _ in range(rng.choice([1, 1, 1, 2, 5])):
        place = rng.choice(focus if rng.random() < 0.5 else range(len(data)))
        here = slice(place, place + rng.choice([1, 1, 2, 4, 8, 64, 4096]))
        size = len(changed[here])
        match rng.randrange(8):
            case 0 | 1 | 2 if size:
                changed[place] ^= 1 << rng.randrange(8)
            case 3:
                changed[here] = rng.randbytes(size)
            case 4:
                changed[here] = rng.choice([b"\0", b"\xff", b"9"]) * size
            case 5:
                source = rng.randrange(len(data))
                changed[here] = data[source : source + size]
            case 6:
                changed[here] = changed[here] * rng.choice([0, 2])
            case _:
                del changed[place:]
    return bytes(changed)
