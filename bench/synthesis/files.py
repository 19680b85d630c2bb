"""Darkening an image, a video, a folder of frames or a whole data set, streamed."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from bench.media import images, video
from bench.media.finding import footage_under
from bench.media.footage import Footage
from bench.runtime import methods
from bench.runtime.files import atomic_write, naming_file, pretty_json, refuse_overwrite, write_bytes
from bench.runtime.seeds import derive
from bench.synthesis.arrays import ProfileSource, check_seed, profile_source
from bench.synthesis.profile_files import FORMAT, ClipProfile, ProfileFile
from bench.synthesis.trees.classify import Kind, Patterns, Tree, classify
from bench.synthesis.trees.clips import Grouping, clips_of
from bench.synthesis.trees.copying import copy_labels_and_others
from bench.synthesis.trees.naming import dark_names
from bench.synthesis.trees.orientation import Exif, oriented_as_labelled
from bench.synthesis.trees.writing import write_clip, write_tree
from darkbench_adapters.errors import InputError
from darkbench_adapters.protocols import Bank


def _choose(source: ProfileSource, bank: Bank, given_seed: int | None, clip: Footage, *, alone: bool) -> ClipProfile:
    """A clip alone takes the seed itself, as `bench.darken` does; among many, each gets one from its name."""
    given = source.given
    seed = given_seed if given_seed is not None else given.seed or 0
    if not alone:
        seed = derive(seed, clip.name) >> 11  # small enough for any JSON reader
    if given.clips is None:
        return ClipProfile(seed, source.profile(bank, seed, clip.length))
    with naming_file(source.file):
        if clip.name not in given.clips:
            raise InputError(f"It has no profile for {clip.name!r}.")
        earlier = given.clips[clip.name]
        source.synthesizer.check(earlier.profile, clip.length)
    return earlier if given_seed is None else ClipProfile(seed, earlier.profile)


def _names_one_file(output: Path) -> bool:
    return output.suffix.lower() in images.SUFFIXES | video.SUFFIXES


def check_output(clips: Sequence[Footage], output: Path) -> bool:
    """Return whether the output is one file, which an image or video suffix asks for, and refuse what cannot fit."""
    if not _names_one_file(output):
        for clip in clips:
            clip.by_stem()  # two frames must not become one file
        return False
    if len(clips) > 1:
        raise InputError(f"{output}: the input holds {len(clips)} videos or folders, so the output must be a folder.")
    if output.suffix.lower() in video.SUFFIXES:
        video.check_writable(output)
        return True
    images.check_writable(output)
    if clips[0].length > 1 and output.suffix.lower() not in images.STACK_SUFFIXES:
        raise InputError(
            f"{output}: the input has {clips[0].length} frames, so the output must be a video or a folder, "
            "or a .tif stack."
        )
    return True


def _clips_of_tree(tree: Tree, grouping: Grouping, given: ProfileFile) -> list[Footage]:
    """Return the tree's clips, grouped as they were when the given profile file was saved, if it was."""
    is_for_one_clip = given.seed is not None and given.profile is not None
    if grouping == "auto" and is_for_one_clip and len({file.parent for file in tree.files(Kind.PICTURE)}) == 1:
        grouping = "frames"
    return clips_of(tree, grouping, given.clips or ())


def _profile_file(name: str, used: dict[str, ClipProfile]) -> bytes:
    if len(used) > 1:
        return pretty_json(ProfileFile(format=FORMAT, synthesizer=name, clips=used))
    (only,) = used.values()
    return pretty_json(ProfileFile(format=FORMAT, synthesizer=name, seed=only.seed, profile=only.profile))


def synth(
    source: Path,
    output: Path,
    name: str,
    *,
    seed: int | None = None,
    profile: Path | None = None,
    like: Path | None = None,
    crf: int | None = None,
    user_patterns: Patterns = Patterns(),  # noqa: B008
    grouping: Grouping = "auto",
    exif: Exif = "auto",
    white_level: int | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Write the dark version of `source`, and beside it the profiles that were used. `options` are for `like`."""
    methods.synthesizer(name)
    if crf is not None and not 0 <= crf <= 51:
        raise InputError("--crf runs from 0 to 51.")
    if seed is not None:
        seed = check_seed(seed)
    refuse_overwrite(output, source)

    tree = classify(source, user_patterns) if source.is_dir() else None
    tree_to_copy = None if _names_one_file(output) else tree
    clips = []
    as_file = False
    if tree_to_copy is None:
        clips = footage_under(source) if tree is None else clips_of(tree, "frames")
        as_file = check_output(clips, output)
    profiles = profile_source(name, profile, like, **options)
    if tree_to_copy is not None:
        clips = _clips_of_tree(tree_to_copy, grouping, profiles.given)
    clips = [replace(oriented_as_labelled(clip, tree, exif), white_level=white_level) for clip in clips]
    for clip in clips:
        clip.check_bright()

    bank = profiles.bank_for(clips)
    used = {clip.name: _choose(profiles, bank, seed, clip, alone=len(clips) == 1) for clip in clips}
    record = _profile_file(name, used)
    beside = output.with_name(f"{output.name}.profile.json")
    # A run that is killed at its very end leaves this same file, which must not stop the next.
    if not (beside.is_file() and beside.read_bytes() == record):
        refuse_overwrite(beside, source)

    edited = 0
    with atomic_write(output) as draft:
        if tree_to_copy is None:
            write_clip(profiles.synthesizer, clips[0], used[clips[0].name], draft, as_file=as_file, crf=crf)
        else:
            targets = dark_names(tree_to_copy)
            edited = copy_labels_and_others(tree_to_copy, targets, draft, output)
            places = {source / file: draft / targets[file] for file in tree_to_copy.files(Kind.PICTURE, Kind.VIDEO)}
            write_tree(profiles.synthesizer, clips, used, places, crf)
        write_bytes(beside, record)

    if tree_to_copy is None:
        counts = dict.fromkeys((kind.value for kind in Kind), 0)
        counts[Kind.VIDEO if clips[0].is_video else Kind.PICTURE] = len(clips[0].files)
    else:
        counts = tree_to_copy.counts()
    return {
        "output": str(output),
        "profile": str(beside),
        "synthesizer": name,
        "clips": len(used),
        "frames": sum(clip.length for clip in clips),
        "files": counts,
        "edited": edited,
    }
