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


def _profile_for_clip(
    source: ProfileSource, bank: Bank, user_seed: int | None, clip: Footage, *, is_only_clip: bool
) -> ClipProfile:
    """Return a clip's profile and seed: those that the profile file saved for it, or else newly drawn ones."""
    seed = user_seed
    if seed is None:
        seed = source.profile_file.seed or 0
    # A single clip takes the seed itself, as in `bench.darken`. Among many, each gets one from its name.
    if not is_only_clip:
        seed = derive(seed, clip.name) >> 11  # small enough for any JSON reader
    saved_clips = source.profile_file.clips
    if saved_clips is None:
        return ClipProfile(seed, source.profile(bank, seed, clip.length))
    with naming_file(source.path):
        if clip.name not in saved_clips:
            raise InputError(f"It has no profile for {clip.name!r}.")
        saved = saved_clips[clip.name]
        source.synthesizer.check(saved.profile, clip.length)
    return saved if user_seed is None else ClipProfile(seed, saved.profile, saved.bright)


def _with_bright_share(clip_profiles: dict[str, ClipProfile], share: float) -> dict[str, ClipProfile]:
    """Return the profiles with that share of the clips, chosen by their seeds, marked to stay bright."""
    if len(clip_profiles) == 1 and share:
        raise InputError(
            "--keep-bright leaves whole clips bright, and the input is one clip. For stills, add --group stills."
        )
    shuffled = sorted(clip_profiles, key=lambda name: derive(clip_profiles[name].seed, "bright"))
    kept = set(shuffled[: round(share * len(shuffled))])
    return {name: ClipProfile(drawn.seed, drawn.profile, name in kept) for name, drawn in clip_profiles.items()}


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


def _clips_of_tree(tree: Tree, grouping: Grouping, profile_file: ProfileFile) -> list[Footage]:
    """Return the tree's clips. With a profile file that a run saved, they are grouped as they were in that run."""
    is_for_one_clip = profile_file.seed is not None and profile_file.profile is not None
    picture_folders = {file.parent for file in tree.files(Kind.PICTURE)}
    if grouping == "auto" and is_for_one_clip and len(picture_folders) == 1:
        grouping = "frames"
    return clips_of(tree, grouping, profile_file.clips or ())


def _profile_file_json(name: str, clip_profiles: dict[str, ClipProfile]) -> bytes:
    """Return the content of a profile file from which the same pixels can be made again."""
    if len(clip_profiles) > 1:
        return pretty_json(ProfileFile(format=FORMAT, synthesizer=name, clips=clip_profiles))
    (only,) = clip_profiles.values()
    return pretty_json(ProfileFile(format=FORMAT, synthesizer=name, seed=only.seed, profile=only.profile))


def _file_counts(clip: Footage) -> dict[str, int]:
    """Return the number of files of each kind for an input that is one clip, as `Tree.counts` does for a tree."""
    counts = {kind.value: 0 for kind in Kind}
    counts[Kind.VIDEO if clip.is_video else Kind.PICTURE] = len(clip.files)
    return counts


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
    keep_bright: float | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Write the dark version of `source`, and beside it the profiles that were used, and return a summary.

    `name` is the synthesizer's, and the keywords are the options of `bench synth`. Any further `options` are for
    training the estimator that reads `like`.
    """
    methods.synthesizer(name)  # an unknown name is refused before any file is read
    if crf is not None and not 0 <= crf <= 51:
        raise InputError("--crf runs from 0 to 51.")
    if keep_bright is not None and not 0 <= keep_bright < 1:
        raise InputError("--keep-bright is a share from 0 to below 1, such as 0.25.")
    if seed is not None:
        seed = check_seed(seed)
    refuse_overwrite(output, source)

    # A folder is copied with its labels, unless the output is one file, which takes only the frames.
    tree = classify(source, user_patterns) if source.is_dir() else None
    tree_to_copy = None if _names_one_file(output) else tree
    clips = []
    as_file = False
    if tree_to_copy is None:
        clips = footage_under(source) if tree is None else clips_of(tree, "frames")
        as_file = check_output(clips, output)
    profiles = profile_source(name, profile, like, **options)
    if tree_to_copy is not None:
        clips = _clips_of_tree(tree_to_copy, grouping, profiles.profile_file)
    clips = [replace(oriented_as_labelled(clip, tree, exif), white_level=white_level) for clip in clips]
    for clip in clips:
        clip.check_bright()

    bank = profiles.bank_for(clips)
    clip_profiles = {
        clip.name: _profile_for_clip(profiles, bank, seed, clip, is_only_clip=len(clips) == 1) for clip in clips
    }
    if keep_bright is not None:
        clip_profiles = _with_bright_share(clip_profiles, keep_bright)
    profile_json = _profile_file_json(name, clip_profiles)
    profile_output = output.with_name(f"{output.name}.profile.json")
    # A run that is killed at its very end leaves this same file, which must not stop the next.
    if not (profile_output.is_file() and profile_output.read_bytes() == profile_json):
        refuse_overwrite(profile_output, source)

    edited_files = 0
    with atomic_write(output) as draft:
        if tree_to_copy is None:
            write_clip(profiles.synthesizer, clips[0], clip_profiles[clips[0].name], draft, as_file=as_file, crf=crf)
        else:
            targets = dark_names(tree_to_copy)
            edited_files = copy_labels_and_others(tree_to_copy, targets, draft, output)
            footage_files = tree_to_copy.files(Kind.PICTURE, Kind.VIDEO)
            draft_paths = {source / file: draft / targets[file] for file in footage_files}
            write_tree(profiles.synthesizer, clips, clip_profiles, draft_paths, crf)
        write_bytes(profile_output, profile_json)

    return {
        "output": str(output),
        "profile": str(profile_output),
        "synthesizer": name,
        "clips": len(clip_profiles),
        "kept_bright": sum(profile.bright for profile in clip_profiles.values()),
        "frames": sum(clip.length for clip in clips),
        "files": _file_counts(clips[0]) if tree_to_copy is None else tree_to_copy.counts(),
        "edited": edited_files,
    }
