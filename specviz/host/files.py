"""Reading and writing users' files, with size limits and atomic writes."""

import os
import secrets
import shutil
from pathlib import Path

from specviz.errors import SpecvizError, first_line

MEGABYTE = 1_000_000

FilePath = str | os.PathLike[str]


def read_bytes(path: FilePath, limit: int) -> bytes:
    check_named(path)
    try:
        with open(path, "rb") as file:
            data = file.read(limit + 1)
    except (OSError, ValueError) as error:
        raise SpecvizError(f"Cannot read {os.fspath(path)}: {_reason(error)}.") from None
    check_size(len(data), limit)
    return data


def check_named(path: FilePath) -> None:
    """Rejects an empty path, as from an unset shell variable, which `Path` would take for the current folder."""
    if not os.fspath(path):
        raise SpecvizError("The name of a file or folder is empty.")


def check_size(size: int, limit: int) -> None:
    if size > limit:
        raise SpecvizError(f"The file is too large: the limit is {limit // MEGABYTE} MB.")


def check_writable(path: FilePath) -> None:
    """Raises if `path` cannot be written. Call it before long work, so that a mistyped path loses no result."""
    check_named(path)
    try:
        if Path(path).is_dir():
            raise SpecvizError(f"Cannot write {os.fspath(path)}: it is a folder.")
        if _is_stream(path):
            return
        folder = Path(path).resolve().parent if Path(path).is_symlink() else Path(path).parent
        if not folder.is_dir() or not os.access(folder, os.W_OK):
            raise SpecvizError(f"Cannot write {os.fspath(path)}: {folder} is not a folder that you can write to.")
    except (OSError, RuntimeError) as error:  # such as a name that is too long, or a loop of links
        raise SpecvizError(f"Cannot write {os.fspath(path)}: {_reason(error)}.") from None


def same_file(one: FilePath, other: FilePath) -> bool:
    """Whether the paths are the same file, including through links. Neither needs to exist yet."""
    if os.path.exists(one) and os.path.exists(other):
        return os.path.samefile(one, other) and not _is_stream(one)
    return os.path.realpath(one) == os.path.realpath(other)


def write_text(path: FilePath, text: str) -> None:
    """Writes atomically: a failed or interrupted write leaves an earlier file at `path` as it was."""
    check_writable(path)
    try:
        if _is_stream(path):
            Path(path).write_bytes(text.encode())
        else:
            _replace(Path(path).resolve(), text.encode())
    except (OSError, ValueError) as error:
        raise SpecvizError(f"Cannot write {os.fspath(path)}: {_reason(error)}.") from None


def _replace(destination: Path, data: bytes) -> None:
    partial = destination.with_name(f".specviz-{secrets.token_hex(4)}")
    try:
        partial.write_bytes(data)
        if destination.exists():
            shutil.copymode(destination, partial)
        partial.replace(destination)
    finally:
        partial.unlink(missing_ok=True)


def _is_stream(path: FilePath) -> bool:
    """A device or a pipe, which is written to and must not be replaced."""
    return os.path.exists(path) and not os.path.isfile(path)


def _reason(error: Exception) -> str:
    return (getattr(error, "strerror", None) or first_line(error)).lower()
