"""Listing files as users have them, and writing files whole or not at all."""

import json
import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Lock
from typing import Any

import msgspec
from cachetools import TTLCache, cached

from darkbench_adapters.errors import InputError

StrPath = str | os.PathLike[str]

_DRAFT_LOCK = ".darkbench-lock"
_SYSTEM_FOLDERS = ("__MACOSX", "@eaDir")  # which archives and file managers add
_MAX_DOCUMENT_BYTES = 1 << 28
_LIST_OF_NUMBERS = re.compile(rb"\[\n[-+.,\deEnul\s]+\]")  # indented JSON, in which some may be null


def entries(folder: Path) -> list[Path]:
    """Return a folder's contents in natural order, with 2 before 10, but for hidden files and system folders."""
    from natsort import natsorted, ns

    try:
        names = os.listdir(folder)  # noqa: PTH208
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}.") from None
    visible_names = sorted(name for name in names if not name.startswith(".") and name not in _SYSTEM_FOLDERS)
    return [folder / name for name in natsorted(visible_names, alg=ns.IGNORECASE | ns.PATH)]


def subfolders(folder: Path) -> list[Path]:
    """Return the folders among a folder's `entries`."""
    with os.scandir(folder) as scan:
        names = {entry.name for entry in scan if entry.is_dir()}
    return [path for path in entries(folder) if path.name in names] if names else []


def walk(folder: Path, _ancestors: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Yield the folder and every folder below it. Links are followed, but not in a circle."""
    real_path = folder.resolve()
    if real_path in _ancestors:
        return
    yield folder
    for child in subfolders(folder):
        yield from walk(child, _ancestors | {real_path})


def limit_bytes(path: Path, limit: int) -> None:
    """Raise InputError if the file is missing, or larger than `limit` bytes."""
    try:
        size = path.stat().st_size
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None
    if size > limit:
        raise InputError(f"{path}: at {size:,} bytes it is over the limit of {limit:,}.")


def read_bytes(path: Path, limit: int) -> bytes:
    """Return a file's content, or raise InputError if it cannot be read or is larger than `limit` bytes."""
    limit_bytes(path, limit)
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None


@contextmanager
def naming_file(path: object) -> Iterator[None]:
    """Re-raise an InputError from the block with `path` before its message, unless `path` is None."""
    # A fault in a value often shows only when the value is used, long after its file was read.
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}" if path else str(error)) from None


def read_document(path: Path, what: str) -> Any:
    """Return a parsed JSON file. `what` names what it should be in an error, such as "a profile file"."""
    content = read_bytes(path, _MAX_DOCUMENT_BYTES)
    try:
        return json.loads(content)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not {what}: {error}.") from None


def convert_versioned[Shape](document: Any, shape: type[Shape], newest: int, what: str) -> Shape:
    """Return a parsed document of ours as `shape`, or raise InputError if it is malformed or newer than `newest`."""
    if isinstance(document, dict) and isinstance(document.get("format"), int) and document["format"] > newest:
        raise InputError(f"its format {document['format']} is from a newer darkbench.")
    try:
        return msgspec.convert(document, shape, strict=False)
    except (msgspec.ValidationError, RecursionError) as error:
        raise InputError(f"not {what}: {error}.") from None


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


# The cache spares a run that writes many small files from listing their folder for each.
@cached(TTLCache(maxsize=1024, ttl=1), lock=Lock())
def _remove_abandoned_drafts(folder: Path) -> None:
    """Remove the drafts whose lock no process holds, which are those of a killed run."""
    from filelock import FileLock

    hidden = list(folder.glob(".*"))
    for lock in hidden:
        if not re.fullmatch(r"\.[0-9a-f]{12}", lock.stem) or lock.suffix != _DRAFT_LOCK:
            continue
        # A held lock raises Timeout, which is an OSError, as does a draft that belongs to another user.
        with suppress(OSError), FileLock(lock, blocking=False):
            for draft in hidden:
                if draft.stem == lock.stem and draft != lock:
                    _remove(draft)
            lock.unlink()


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a hidden name to write a file or folder under. It becomes `path` only if the block succeeds.

    A lock beside the draft shows that its writer is alive. What a killed writer left in the folder is removed.
    """
    from filelock import FileLock

    path.parent.mkdir(parents=True, exist_ok=True)
    _remove_abandoned_drafts(path.parent.absolute())
    stem = f".{uuid.uuid4().hex[:12]}"
    draft = path.with_name(stem + path.suffix)
    lock = path.with_name(stem + _DRAFT_LOCK)
    try:
        with FileLock(lock):
            try:
                yield draft
                draft.replace(path)
            finally:
                _remove(draft)
    finally:
        lock.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes | memoryview) -> None:
    """Write a file completely or not at all."""
    with atomic_write(path) as draft:
        draft.write_bytes(content)


def pretty_json(value: Any) -> bytes:
    """Return the value as indented JSON, with each list of numbers on one line."""
    text = msgspec.json.format(msgspec.json.encode(value), indent=1)
    return _LIST_OF_NUMBERS.sub(_on_one_line, text) + b"\n"


def _on_one_line(numbers: re.Match[bytes]) -> bytes:
    items = numbers[0][1:-1].split()
    return b"[" + b" ".join(items) + b"]"


def refuse_overwrite(output: Path, *inputs: Path) -> None:
    """Raise InputError if the output exists already, or lies inside one of the inputs."""
    if output.exists() or output.is_symlink():
        raise InputError(f"{output} exists already. Choose another name or remove it.")
    for source in inputs:
        if output.resolve().is_relative_to(source.resolve()):
            raise InputError(f"{output} lies inside the input {source}. Choose a place outside it.")


def first_few(names: Any, most: int = 8) -> str:
    """Return the first `most` names and a count of the rest, for a message."""
    listed = [str(name) for name in names]
    shown = ", ".join(listed[:most])
    return f"{shown} and {len(listed) - most:,} more" if len(listed) > most else shown
