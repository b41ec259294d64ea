"""List directories, zip files and tar files in one form, and copy a listing within size limits."""

import contextlib
import errno
import functools
import io
import lzma
import os
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO, NamedTuple

import cli

MAX_BYTES = 200 * 10**6  # For one student's files, unpacked.
MAX_FILE_COUNT = 10000
ARCHIVE_SUFFIXES = ".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz"
IGNORED_NAMES = {"__macosx", "__pycache__", "site-packages", "thumbs.db", "desktop.ini"}
DISK_FULL_ERRORS = errno.ENOSPC, errno.EDQUOT, errno.EFBIG
READ_ERRORS = (
    OSError,
    EOFError,
    RuntimeError,  # An encrypted member, or an unsupported compression method.
    ValueError,
    lzma.LZMAError,
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
)


class SubmissionError(Exception):
    """A student's files cannot be graded. The message names the file and the cause."""


class Entry(NamedTuple):
    """A file, or a directory if `open` is None. `parts` is its relative path."""

    parts: tuple[str, ...]
    open: Callable[[], IO[bytes] | None] | None = None

    def read_bytes(self) -> bytes:
        """Return the content. Sizes in an archive's headers are not trusted."""
        name = "/".join(self.parts)
        with convert_read_errors(name):
            file = self.open() if self.open else None
            with file or io.BytesIO() as stream:
                content = stream.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise SubmissionError(f"{name} is over {MAX_BYTES:,} bytes")
        return content


@contextlib.contextmanager
def convert_read_errors(name: str) -> Iterator[None]:
    try:
        yield
    except READ_ERRORS as error:
        cause = error.strerror if isinstance(error, OSError) and error.strerror else str(error)
        cause = "it is encrypted" if "encrypted" in cause else cause.partition("\n")[0]
        raise SubmissionError(f"cannot read {name}: {cause}") from error


def is_archive(name: str) -> bool:
    return name.lower().endswith(ARCHIVE_SUFFIXES)


def is_ignored(name: str) -> bool:
    """Hidden names include "..", so no listed path leads outside its root."""
    return name.startswith(".") or name.lower() in IGNORED_NAMES


def make_file_entry(path: Path) -> Entry:
    return Entry((path.name,), functools.partial(open_regular_file, path))


def open_regular_file(path: Path) -> IO[bytes]:
    if not path.is_file():  # Opening a named pipe would block.
        raise OSError("it is not a regular file")
    return path.open("rb")


def list_directory(directory: Path, ancestors: tuple[Path, ...] = ()) -> list[Entry]:
    """List recursively. Symbolic links are followed, unless they lead to an ancestor."""
    entries = []
    ancestors = (*ancestors, directory.resolve())
    for path in sorted(directory.iterdir()):
        if is_ignored(path.name):
            continue
        if not os.path.isdir(path):
            entries.append(make_file_entry(path))
        elif not any(ancestor.is_relative_to(path.resolve()) for ancestor in ancestors):
            entries.append(Entry((path.name,)))
            with contextlib.suppress(PermissionError):  # It is then reported as empty.
                children = list_directory(path, ancestors)
                entries += [child._replace(parts=(path.name, *child.parts)) for child in children]
    return entries


def list_archive(file: IO[bytes], name: str) -> list[Entry]:
    """List a zip or tar file's regular files and directories. `file` must stay open."""
    members: list[tuple[str, Callable[[], IO[bytes] | None] | None]] = []
    with convert_read_errors(name):
        if name.lower().endswith(".zip"):
            archive = zipfile.ZipFile(file)
            for info in archive.infolist():
                opener = None if info.is_dir() else functools.partial(archive.open, info)
                members.append((info.filename, opener))
        else:
            tar = tarfile.open(fileobj=file)
            for member in tar:
                if member.offset_data + member.size > MAX_BYTES:  # Listing decompresses it all.
                    raise SubmissionError(f"{name} is over {MAX_BYTES:,} bytes unpacked")
                if member.isfile():  # A tar file's members share one stream, so read each now.
                    content = (tar.extractfile(member) or io.BytesIO()).read()
                    members.append((member.name, functools.partial(io.BytesIO, content)))
    entries = []
    for path, open_member in members:
        parts = tuple(part for part in path.replace("\\", "/").split("/") if part not in ("", "."))
        if parts and not any(map(is_ignored, parts)):
            entries.append(Entry(parts, None if path.endswith("\\") else open_member))
    return entries


def write_entries(entries: Iterable[Entry], directory: Path) -> None:
    byte_count = 0
    for file_count, entry in enumerate((entry for entry in entries if entry.open), 1):
        content, path = entry.read_bytes(), directory.joinpath(*entry.parts)
        byte_count += len(content)
        if byte_count > MAX_BYTES or file_count > MAX_FILE_COUNT:
            limits = f"{MAX_BYTES:,} bytes or {MAX_FILE_COUNT:,} files"
            raise SubmissionError(f"{'/'.join(entry.parts)} takes the submission over {limits}")
        try:
            with cli.name_file_in_errors(path):
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content)
        except OSError as error:
            if error.errno in DISK_FULL_ERRORS:  # Not the student's fault, so grading stops.
                raise
            message = f"cannot unpack {'/'.join(entry.parts)}: {error.strerror}"
            raise SubmissionError(message) from error
