"""Fails the n-th write, flush, rename or new folder under a path, as a full disk would."""

import errno
import os
import sys
from contextlib import contextmanager

import pytest
from pyarrow import fs

_armed = []


class FullDisk:
    def __init__(self, folder, fails_at):
        self.folder, self.left, self.failed = str(folder), fails_at, None

    def attempt(self, what, path, half_done=lambda: None):
        if self.failed is None and str(path).startswith(self.folder):
            self.left -= 1
            if self.left < 0:
                self.failed = what
                half_done()
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def _audit(event, arguments):
    """Python reports every such call here, whichever function made it."""
    if not _armed:
        return
    (disk,) = _armed
    if event == "open" and arguments[2] & os.O_APPEND:
        disk.attempt("append", arguments[0], lambda: _append_half_a_line(arguments[0]))
    elif event == "open" and arguments[2] & os.O_CREAT:
        disk.attempt("write", arguments[0])
    elif event == "open" and arguments[2] & os.O_RDWR:  # Written, perhaps by native code.
        disk.attempt("flush", arguments[0], lambda: os.truncate(arguments[0], 0))
    elif event == "os.rename" or (event == "os.mkdir" and not os.path.exists(arguments[0])):
        disk.attempt(event.removeprefix("os."), arguments[0])


def _append_half_a_line(path):
    with open(path, "a") as file:
        file.write('{"env_st')


class _LocalFileSystem(fs.LocalFileSystem):
    def open_output_stream(self, path, **options):
        _armed[0].attempt("write", path)
        return super().open_output_stream(path, **options)

    def move(self, source, destination):
        _armed[0].attempt("rename", source)
        super().move(source, destination)


@contextmanager
def full_disk(folder, fails_at):
    _armed.append(disk := FullDisk(folder, fails_at))
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(fs, "LocalFileSystem", _LocalFileSystem)
            yield disk
    finally:
        _armed.clear()


sys.addaudithook(_audit)
