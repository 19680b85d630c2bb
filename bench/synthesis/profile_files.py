"""Profile files: one profile with its seed, one for each clip, or a bank of estimates."""

from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from bench.runtime.files import naming_file, read_document, versioned
from darkbench_adapters import registry
from darkbench_adapters.errors import InputError
from darkbench_adapters.protocols import Profile, Synthesizer

FORMAT = 1


class ClipProfile(Struct, forbid_unknown_fields=True):
    seed: Annotated[int, Meta(ge=0)]
    profile: Profile


class ProfileFile(Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    format: int
    synthesizer: str
    about: str | None = None
    seed: Annotated[int, Meta(ge=0)] | None = None
    profile: Profile | None = None
    sources: Annotated[dict[str, Annotated[list[Profile], Meta(min_length=1)]], Meta(min_length=1)] | None = None
    clips: Annotated[dict[str, ClipProfile], Meta(min_length=1)] | None = None  # for each clip of a data set


def rounded(value: Any) -> Any:
    """Five significant digits: more than any estimator knows, and short enough to read."""
    if hasattr(value, "tolist"):  # a plug-in's NumPy values
        value = value.tolist()
    if isinstance(value, dict):
        return {key: rounded(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [rounded(item) for item in value]
    return float(f"{value:.5g}") if isinstance(value, float) else value


def parse_profiles(document: Any, synthesizer: str) -> ProfileFile:
    """A bare profile, with none of the keys around it, is read too."""
    if isinstance(document, dict) and "format" not in document:
        return ProfileFile(format=FORMAT, synthesizer=synthesizer, profile=document)
    stored = versioned(document, ProfileFile, FORMAT, "a profile file")
    if stored.synthesizer.strip().lower() != synthesizer.strip().lower():
        raise InputError(f"it is for the synthesizer {stored.synthesizer!r}, not {synthesizer!r}.")
    if [stored.profile, stored.sources, stored.clips].count(None) != 2:
        raise InputError("it must hold one of `profile`, `sources` and `clips`.")
    return stored


def read_profiles(path: Path, synthesizer: str) -> ProfileFile:
    document = read_document(path, "a profile file")
    with naming_file(path):
        return parse_profiles(document, synthesizer)


def default_bank(name: str, synthesizer: Synthesizer) -> dict[str, list[Profile]] | None:
    if synthesizer.estimator is None and not synthesizer.measures:
        return None
    if name not in registry.SYNTHESIZERS:
        raise InputError(f"{name} measures dark footage. Give it some to be like, or a profile.")
    shipped = files("darkbench_adapters").joinpath("banks", f"{name.removesuffix('-released')}.json").read_bytes()
    return msgspec.json.decode(shipped, type=ProfileFile).sources
