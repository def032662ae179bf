"""What the stored formats share: atomic writes, a folder's lock, versions and short errors."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

LOCK_NAME = ".lock"
_LONGEST_REASON = 1000


class WriteError(OSError):
    """A file could not be written. What it held before is untouched."""


@contextmanager
def writing(path: object) -> Iterator[None]:
    """Names the file, which the error of a full disk does not."""
    try:
        yield
    except WriteError:
        raise
    except OSError as error:
        raise WriteError(f"cannot write {path}: {error.strerror or one_line(error)}") from error


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yields a path to write to, which takes the place of `path` only once it is complete."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with writing(path):
            yield partial
            flush_to_disk(partial)
            partial.replace(path)
    finally:
        with suppress(OSError):
            partial.unlink()


def flush_to_disk(path: str | Path) -> None:
    with open(path, "rb+") as file:
        os.fsync(file.fileno())


@contextmanager
def locked_folder(folder: Path) -> Iterator[None]:
    """Keeps every other job out of a folder, which it makes if need be.

    Take it before reading anything there. The system releases it when its owner dies. A folder
    that was made for nothing is removed again.
    """
    from filelock import FileLock, Timeout  # Slow to import, and the command line starts here.

    made = [path for path in (folder, *folder.parents) if not path.exists()]
    lock = FileLock(folder / LOCK_NAME, timeout=0)
    with writing(lock.lock_file):
        folder.mkdir(parents=True, exist_ok=True)
        with suppress(Timeout):
            lock.acquire()
    if not lock.is_locked:
        raise BlockingIOError(f"another process is working in {folder}")
    try:
        yield
    finally:
        with suppress(OSError):
            os.unlink(lock.lock_file)  # While it is held: filelock retries on a file that is gone.
        lock.release()
        for path in made:
            with suppress(OSError):
                path.rmdir()


def check_version(found: str, latest: int) -> int:
    if found not in map(str, range(1, latest + 1)):
        raise ValueError(f"its format version is {found}, and this release reads up to {latest}")
    return int(found)


def one_line(error: BaseException | str) -> str:
    """A message, fit for one line of a terminal even if it quotes a damaged file."""
    text = "".join(char if char.isprintable() else " " for char in str(error)[: 2**16])
    text = " ".join(text.split())
    if isinstance(error, MemoryError):
        return f"out of memory ({text})" if text else "out of memory"
    if len(text) > _LONGEST_REASON:
        return f"{text[: _LONGEST_REASON // 2]} … {text[-_LONGEST_REASON // 2 :]}"
    return text or type(error).__name__
