"""Profile files: one profile with its seed, one for each clip, or a bank of estimates."""

import os
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from bench.runtime.files import StrPath, convert_versioned, naming_file, read_document
from bench.runtime.methods import canonical_name
from darkbench_adapters import registry
from darkbench_adapters.errors import InputError
from darkbench_adapters.protocols import Profile, Synthesizer

FORMAT = 1


class ClipProfile(Struct, omit_defaults=True, forbid_unknown_fields=True):
    """The profile and the seed that one clip was darkened with."""

    seed: Annotated[int, Meta(ge=0)]
    profile: Profile
    bright: bool = False  # it was left as it is


class ProfileFile(Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """A profile file. It holds one of `profile`, `sources` and `clips`."""

    format: int
    synthesizer: str
    about: str | None = None
    seed: Annotated[int, Meta(ge=0)] | None = None
    profile: Profile | None = None  # for one clip
    # A bank to draw from: the profiles that were read from each source of dark footage.
    sources: Annotated[dict[str, Annotated[list[Profile], Meta(min_length=1)]], Meta(min_length=1)] | None = None
    clips: Annotated[dict[str, ClipProfile], Meta(min_length=1)] | None = None  # for each clip of a data set


def rounded(value: Any) -> Any:
    """Return the value with each float in it at five significant digits, which is more than an estimator knows."""
    if hasattr(value, "tolist"):  # a plug-in's NumPy values
        value = value.tolist()
    if isinstance(value, dict):
        return {key: rounded(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [rounded(item) for item in value]
    return float(f"{value:.5g}") if isinstance(value, float) else value


def parse_profiles(document: Any, synthesizer: str) -> ProfileFile:
    """Return a parsed profile file, checked to be for this synthesizer. A bare profile's values are accepted too."""
    if isinstance(document, dict) and "format" not in document:
        return ProfileFile(format=FORMAT, synthesizer=synthesizer, profile=document)
    stored = convert_versioned(document, ProfileFile, FORMAT, "a profile file")
    if canonical_name(stored.synthesizer.strip().lower()) != synthesizer.strip().lower():
        raise InputError(f"it is for the synthesizer {stored.synthesizer!r}, not {synthesizer!r}.")
    if [stored.profile, stored.sources, stored.clips].count(None) != 2:
        raise InputError("it must hold one of `profile`, `sources` and `clips`.")
    return stored


def read_profiles(path: Path, synthesizer: str) -> ProfileFile:
    """Return the profile file at `path`, checked to be for this synthesizer."""
    document = read_document(path, "a profile file")
    with naming_file(path):
        return parse_profiles(document, synthesizer)


def chosen_synthesizer(named: str | None, profile: Profile | StrPath | None) -> str:
    """Return the synthesizer that is named, or else the built-in one that the profile is for, or else the default."""
    if named is not None:
        return canonical_name(named)
    document = profile
    if isinstance(profile, str | os.PathLike):
        document = read_document(Path(profile), "a profile file")
    if not isinstance(document, dict):
        return registry.DEFAULT_SYNTHESIZER
    if "format" in document:
        # A plug-in must be named by the user, since a file may not choose what code runs.
        stated = canonical_name(str(document.get("synthesizer")).strip().lower())
        return stated if stated in registry.SYNTHESIZERS else registry.DEFAULT_SYNTHESIZER

    def shared_keys(name: str) -> int:
        synthesizer: Any = registry.synthesizer(name)
        return len(document.keys() & set(synthesizer.profile_type.__struct_fields__))

    return max((registry.DEFAULT_SYNTHESIZER, *registry.SYNTHESIZERS), key=shared_keys)


def default_bank(name: str, synthesizer: Synthesizer) -> dict[str, list[Profile]] | None:
    """Return the bank that ships with a built-in synthesizer, or None if the synthesizer draws without one."""
    if synthesizer.estimator is None and not synthesizer.measures:
        return None
    if name not in registry.SYNTHESIZERS:
        raise InputError(f"{name} measures dark footage. Give it some to be like, or a profile.")
    bank_file = files("darkbench_adapters") / "banks" / f"{name.removesuffix('-released')}.json"
    return msgspec.json.decode(bank_file.read_bytes(), type=ProfileFile).sources
