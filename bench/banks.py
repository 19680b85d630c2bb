"""Profile files: one profile with its seed, one for each clip, or a bank of estimates."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from adapters import registry
from adapters.errors import InputError
from adapters.protocols import Bank, Profile
from bench.files import read_bytes

FORMAT = 1


class Used(Struct, forbid_unknown_fields=True):
    seed: Annotated[int, Meta(ge=0)]
    profile: Profile


class ProfileFile(Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    format: int
    synthesizer: str
    about: str | None = None
    seed: Annotated[int, Meta(ge=0)] | None = None
    profile: Profile | None = None
    sources: Annotated[dict[str, Annotated[list[Profile], Meta(min_length=1)]], Meta(min_length=1)] | None = None
    clips: Annotated[dict[str, Used], Meta(min_length=1)] | None = None  # for each clip of a data set


def rounded(value: Any) -> Any:
    """Five significant digits: more than any estimator knows, and short enough to read."""
    if isinstance(value, dict):
        return {key: rounded(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [rounded(item) for item in value]
    return float(f"{value:.5g}") if isinstance(value, float) else value


def read_profiles(path: Path, synthesizer: str) -> ProfileFile:
    """A bare profile, with none of the keys around it, is read too."""
    try:
        document = json.loads(read_bytes(path, 1 << 28))
        if isinstance(document, dict) and "format" not in document:
            document = {"format": FORMAT, "synthesizer": synthesizer, "profile": document}
        if isinstance(document, dict) and isinstance(document["format"], int) and document["format"] > FORMAT:
            raise ValueError(f"its format {document['format']} is from a newer darkbench")
        stored = msgspec.convert(document, ProfileFile, strict=False)
    except InputError:
        raise
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise InputError(f"{path}: not a profile file: {error}.") from None
    if stored.synthesizer.strip().lower() != synthesizer:
        raise InputError(f"{path}: it is for the synthesizer {stored.synthesizer!r}, not {synthesizer!r}.")
    if [stored.profile, stored.sources, stored.clips].count(None) != 2:
        raise InputError(f"{path}: it must hold one of `profile`, `sources` and `clips`.")
    return stored


@contextmanager
def blaming(path: object) -> Iterator[None]:
    """A fault in a profile's values shows only when it is used, and must still name its file, if it has one."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}" if path else str(error)) from None


def default_bank(synthesizer: str) -> Bank:
    if registry.synthesizer(synthesizer).estimator is None:
        return {}
    shipped = files("adapters").joinpath("banks", f"{synthesizer}.json").read_bytes()
    return msgspec.json.decode(shipped, type=ProfileFile).sources or {}
