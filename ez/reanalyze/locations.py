"""Files and folders on any of pyarrow's file systems."""

import os
import posixpath
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import pyarrow as pa
from pyarrow import fs

# pyarrow's dataset reader ignores names that start with a dot.
_PARTIAL_NAME = re.compile(r"\.(.+)\.[0-9a-f]{32}\.partial")


@dataclass(frozen=True)
class Location:
    system: fs.FileSystem
    path: str

    @classmethod
    def parse(cls, where: str | os.PathLike[str]) -> "Location":
        text = os.fspath(where)
        if "://" in text:
            system, path = fs.FileSystem.from_uri(text)
            return cls(system, path.rstrip("/") or "/")
        # Absolute, because a Ray worker has another working directory.
        return cls(fs.LocalFileSystem(), os.path.abspath(os.path.expanduser(text)))

    def __truediv__(self, name: str) -> "Location":
        return Location(self.system, posixpath.join(self.path, name))

    def __str__(self) -> str:
        return self.path  # Not the URI, which may hold a secret key.

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)

    def is_file(self) -> bool:
        return self.system.get_file_info(self.path).type == fs.FileType.File

    def is_folder(self) -> bool:
        return self.system.get_file_info(self.path).type == fs.FileType.Directory

    def open(self) -> pa.NativeFile:
        return self.system.open_input_file(self.path)

    def parquet_names(self) -> list[str]:
        names = self._file_names()
        return [name for name in names if name.endswith(".parquet") and not name.startswith(".")]

    @contextmanager
    def create_atomically(self) -> Iterator[pa.NativeFile]:
        """Yields a stream whose bytes appear here only if the block ends without an error."""
        # A random name, because workers on different machines can have the same process id.
        hidden = f".{self.name}.{uuid.uuid4().hex}.partial"
        partial = Location(self.system, posixpath.dirname(self.path)) / hidden
        try:
            with self.system.open_output_stream(partial.path, compression=None) as stream:
                yield stream
            if isinstance(self.system, fs.LocalFileSystem):
                with open(partial.path, "rb+") as file:
                    os.fsync(file.fileno())
            self.system.move(partial.path, self.path)
        except BaseException:
            partial._discard()
            raise

    def remove_leftovers(self) -> None:
        """Deletes what killed writers left in this folder, of files that have been made since."""
        names = set(self._file_names())
        for name in names:
            if (partial := _PARTIAL_NAME.fullmatch(name)) and partial[1] in names:
                (self / name)._discard()

    def _discard(self) -> None:
        with suppress(OSError):
            self.system.delete_file(self.path)

    def _file_names(self) -> list[str]:
        entries = self.system.get_file_info(fs.FileSelector(self.path, allow_not_found=True))
        return sorted(entry.base_name for entry in entries if entry.type != fs.FileType.Directory)
