"""Bytes that can be read from the start again, without holding them: a file, a pipe, or either one packed."""

import gzip
import io
import itertools
import os
import re
import sys
import tempfile
import threading
import weakref
import zipfile
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from eout.core.errors import InputError
from eout.core.files import file_version, temporary_errors
from eout.core.text import listed
from eout.table.cells import shown
from eout.table.limits import check_unpacked, file_changed
from eout.table.names import nearest_name

BLOCK_BYTES = 2**22
ZIP_MARK = b"PK\x03\x04"
_WORKBOOK_PARTS = ("[Content_Types].xml", "mimetype", "xl/")
_ABOUT_A_TABLE = re.compile(r"(?i)(^|/)(\.|__MACOSX/|readme|licen[sc]e)|\.(md|pdf|names|html?)$|/$")


class Raw(ABC):
    title: str

    @abstractmethod
    def open(self) -> IO[bytes]: ...

    @abstractmethod
    def size(self) -> int: ...

    def blocks(self) -> Iterator[bytes]:
        with self.open() as file:
            yield from iter(lambda: file.read(BLOCK_BYTES), b"")

    def start(self) -> bytes:
        with self.open() as file:
            return file.read(200)


class File(Raw):
    def __init__(self, path: Path, title: str) -> None:
        self.path, self.title, self.version = path.absolute(), title, file_version(path)

    def open(self) -> IO[bytes]:
        self.check_unchanged()
        try:
            return self.path.open("rb")
        except OSError as error:
            raise InputError(f"Cannot read {self.path}: {error.strerror}.") from error

    def size(self) -> int:
        return self.version[1] if self.version else 0

    def blocks(self) -> Iterator[bytes]:
        for block in super().blocks():
            self.check_unchanged()
            yield block
        self.check_unchanged()

    def check_unchanged(self) -> None:
        if file_version(self.path) != self.version:
            raise file_changed(self.title)


class Pipe(Raw):
    """Bytes that come only once. They are copied to a temporary file as they are needed."""

    def __init__(self, coming: Iterator[bytes], title: str) -> None:
        self.coming, self.title, self.n_copied, self.lock = coming, title, 0, threading.Lock()
        self.copy = tempfile.SpooledTemporaryFile(2 * BLOCK_BYTES)  # noqa: SIM115
        weakref.finalize(self, self.copy.close)

    def open(self) -> IO[bytes]:
        return io.BufferedReader(_Cursor(self))

    def size(self) -> int:
        self.read_at(sys.maxsize, 0)
        return self.n_copied

    def read_at(self, offset: int, n_bytes: int) -> bytes:
        with self.lock, temporary_errors():
            while self.n_copied < offset + n_bytes and (block := next(self.coming, b"")):
                self.copy.seek(self.n_copied)
                self.n_copied += self.copy.write(block)
            self.copy.seek(min(offset, self.n_copied))
            return self.copy.read(n_bytes)


class _Cursor(io.RawIOBase):
    def __init__(self, pipe: Pipe) -> None:
        self.pipe, self.offset = pipe, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self.offset = offset + (self.pipe.size() if whence == os.SEEK_END else whence * self.offset)
        return self.offset

    def readinto(self, buffer: Any) -> int:
        data = self.pipe.read_at(self.offset, len(buffer))
        buffer[: len(data)] = data
        self.offset += len(data)
        return len(data)


def unpacked(packed: Raw) -> Raw:
    return _Gzip(packed) if packed.start().startswith(b"\x1f\x8b") else packed


class _Gzip(Raw):
    def __init__(self, packed: Raw) -> None:
        self.packed, self.title, self.ratio = packed, packed.title, 1.0

    def open(self) -> IO[bytes]:
        return Pipe(self.blocks(), self.title).open()

    def size(self) -> int:
        """Estimate the size from how tightly the bytes read so far were packed."""
        return int(self.packed.size() * self.ratio)

    def blocks(self) -> Iterator[bytes]:
        try:
            with self.packed.open() as source, gzip.open(source) as file:
                while block := file.read(BLOCK_BYTES):
                    check_unpacked(file.tell(), source.tell(), self.title)
                    self.ratio = file.tell() / source.tell()
                    yield block
        except (OSError, EOFError, zlib.error) as error:
            raise InputError(f"{self.title} is a damaged or incomplete gzip file: {error}.") from error


def zip_member(packed: Raw, wanted: str | None) -> Raw | None:
    """Return the table in a zip archive, or None if this is no archive or is a workbook."""
    if not packed.start().startswith(ZIP_MARK):
        return None
    try:
        with packed.open() as file, zipfile.ZipFile(file) as archive:
            members = {member.filename: member for member in archive.infolist()}
    except (zipfile.BadZipFile, OSError, ValueError, NotImplementedError):
        return None
    if any(name.startswith(_WORKBOOK_PARTS) for name in members):
        return None
    tables = [name for name in members if not _ABOUT_A_TABLE.search(name)]
    chosen = [name for name in members if wanted in (name, name.rpartition("/")[2])] if wanted else tables
    if len(chosen) != 1:
        held = listed([shown(name) for name in tables], 12) if tables else "no table"
        raise InputError(f"{packed.title} holds {held}. Choose one file of it with --sheet.")
    return _Member(packed, members[chosen[0]])


class _Member(Raw):
    def __init__(self, packed: Raw, member: zipfile.ZipInfo) -> None:
        check_unpacked(member.file_size, packed.size(), packed.title)
        self.packed, self.title, self.member = packed, packed.title, member

    def open(self) -> IO[bytes]:
        return Pipe(self.blocks(), self.title).open()

    def size(self) -> int:
        return self.member.file_size

    def blocks(self) -> Iterator[bytes]:
        if self.member.flag_bits & 1:
            raise InputError(f"{self.title} is protected by a password. Unpack it first.")
        try:
            with self.packed.open() as source, zipfile.ZipFile(source).open(self.member) as file:
                yield from iter(lambda: file.read(BLOCK_BYTES), b"")
        except InputError:
            raise
        except Exception as error:  # Each method of packing has errors of its own.
            raise InputError(f"Cannot unpack {self.title}: {error}.") from error


def open_path(path: str) -> Raw:
    if path == "-":
        if sys.stdin is None or sys.stdin.isatty():
            raise InputError("Nothing was piped to standard input. Give a file's name instead of '-'.")
        return Pipe(_coming(getattr(sys.stdin, "buffer", sys.stdin), "standard input"), "standard input")
    file, is_descriptor = Path(os.path.expanduser(path)), path.startswith(("/dev/stdin", "/dev/fd/"))
    try:
        if file.is_file() and not is_descriptor:
            return File(file, file.name)
        if file.is_char_device() and not is_descriptor:
            raise InputError(f"{path} is a device, not a table.")
        pipe = Pipe(_coming(stream := file.open("rb"), path), file.name)
        weakref.finalize(pipe, stream.close)
        return pipe
    except FileNotFoundError:
        others = (other.name for other in itertools.islice(file.parent.glob("*.*"), 2000))
        hint = f" Did you mean {file.with_name(name)}?" if (name := nearest_name(file.name, others)) else ""
        raise InputError(f"There is no file {path}.{hint}") from None
    except InputError:
        raise
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path[:200]}: {getattr(error, 'strerror', error)}.") from error


def _coming(stream: IO[Any], title: str) -> Iterator[bytes]:
    try:
        while block := stream.read(2**18):
            yield block.encode() if isinstance(block, str) else block
    except OSError as error:
        raise InputError(f"Cannot read {title}: {error.strerror or error}.") from error
