"""`bench data get`: downloading a set's archives from its owners, and unpacking them."""

import hashlib
import shutil
import zipfile
import zlib
from collections.abc import Iterator
from http import HTTPStatus
from http.client import HTTPException, HTTPResponse
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import Request, urlopen

from filelock import FileLock, Timeout

from bench.data import catalogue
from bench.data.catalogue import Archive, DataSet
from bench.runtime.files import atomic_write, subfolders
from bench.runtime.progress import say, track
from darkbench_adapters.errors import InputError, unknown

_PIECE_BYTES = 1 << 20
_TIMEOUT_SECONDS = 60


def _request(address: str, start: int, version: str) -> HTTPResponse:
    """Ask for a file from byte `start` on. The server sends all of it if it is no longer that `version`."""
    headers = {"Range": f"bytes={start}-", "If-Range": version} if start and version else {}
    try:
        response: HTTPResponse = urlopen(Request(address, headers=headers), timeout=_TIMEOUT_SECONDS)
    except HTTPError as error:
        error.close()
        if headers and error.code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            return _request(address, 0, "")
        raise
    return response


def _pieces(response: HTTPResponse) -> Iterator[bytes]:
    while piece := response.read(_PIECE_BYTES):
        yield piece


def _transfer(address: str, partial: Path) -> None:
    """Add to a partial file what it lacks of the file at the address."""
    version_file = partial.with_suffix(".version")
    start = partial.stat().st_size if partial.exists() else 0
    version = version_file.read_text() if version_file.exists() else ""
    with _request(address, start, version) as response:
        if response.status != HTTPStatus.PARTIAL_CONTENT:
            start = 0
        elif not response.headers.get("Content-Range", "").startswith(f"bytes {start}-"):
            partial.unlink()
            raise OSError("the server sent another part than was asked for")
        size = None if response.length is None else start + response.length
        with partial.open("ab" if start else "wb") as file:
            if not start:
                version_file.write_text(response.headers.get("ETag") or response.headers.get("Last-Modified", ""))
            megabytes = -(-(size or 0) // _PIECE_BYTES)
            file.writelines(track(_pieces(response), f"{partial.stem} (MB)", megabytes, start // _PIECE_BYTES))
    if size is not None and partial.stat().st_size < size:
        raise OSError(f"it broke off after {partial.stat().st_size:,} of {size:,} bytes")


def _check_hash(archive: Archive, file: Path) -> None:
    if archive.checksum is None:
        return
    algorithm, _, expected = archive.checksum.partition(":")
    with file.open("rb") as stream:
        actual = hashlib.file_digest(stream, algorithm).hexdigest()
    if actual != expected.lower():
        file.unlink()
        raise OSError(f"{archive.address}: its {algorithm} is {actual}, not the published {expected}. It was removed.")


def _download(archive: Archive, folder: Path) -> Path:
    """Return the archive's file in a folder, going on from what an earlier attempt left there."""
    file = folder / PurePosixPath(urlsplit(archive.address).path).name
    if not file.exists():
        partial = file.with_name(f"{file.name}.part")
        say(f"Downloading {archive.address}")
        try:
            _transfer(archive.address, partial)
        except (OSError, HTTPException) as error:
            raise OSError(f"{archive.address}: {error}. The same command goes on from what is downloaded.") from None
        _check_hash(archive, partial)
        partial.replace(file)
    return file


def _points_outside(name: str) -> bool:
    path = PureWindowsPath(name)  # which splits at both kinds of slash, and knows drives
    return bool(path.anchor) or ".." in path.parts


def _unpack(file: Path, address: str, folder: Path) -> None:
    """Unpack a zip file. A link in it becomes a plain file, so nothing can be written through one."""
    try:
        with zipfile.ZipFile(file) as archive:
            members = archive.infolist()
            for member in members:
                if _points_outside(member.filename):
                    raise zipfile.BadZipFile(f"its member {member.filename!r} points outside its folder")
            size = sum(member.file_size for member in members)
            if size > shutil.disk_usage(folder).free:
                raise OSError(f"{file}: unpacked, it needs {size:,} bytes, and the disk has fewer free.")
            for member in track(members, f"unpacking {file.name}", len(members)):
                archive.extract(member, folder)
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        file.unlink()
        raise InputError(f"{address}: {error}. Nothing was unpacked, and the download was removed.") from None


def _fetch(data_set: DataSet, folder: Path) -> None:
    downloads = folder.with_name(f".{folder.name}.download")
    downloads.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(downloads / "lock", blocking=False):
            files = [_download(archive, downloads) for archive in data_set.archives]
            with atomic_write(folder) as draft:
                draft.mkdir()
                for archive, file in zip(data_set.archives, files, strict=True):
                    _unpack(file, archive.address, draft)
    except Timeout:
        raise InputError(f"{folder}: another process is downloading it.") from None
    shutil.rmtree(downloads)


def get(name: str, root: Path) -> dict[str, Any]:
    """Download a set into a data folder if its owners give direct addresses, and return what was done.

    The status is "downloaded", "present", or "manual" for a set that the user must get. No file is overwritten.
    """
    data_set = catalogue.spelt_as(name)
    if data_set is None:
        raise unknown("data set", name, catalogue.all_data_sets())
    if root.exists() and not root.is_dir():
        raise InputError(f"{root}: it is a file, not a data folder.")
    namesakes = (
        [folder for folder in subfolders(root) if catalogue.spelt_as(folder.name) == data_set] if root.exists() else []
    )
    folder = namesakes[0] if namesakes else root / data_set.name
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        status = "present"
    elif data_set.archives:
        say(f"The terms of {data_set.name}: {data_set.terms}. See {data_set.source}.")
        _fetch(data_set, folder.resolve())  # an empty folder may be a link to a larger disk
        status = "downloaded"
    else:
        status = "manual"
    return {
        "name": data_set.name,
        "status": status,
        "folder": str(folder),
        "source": data_set.source,
        "files": data_set.files,
        "terms": data_set.terms,
    }
