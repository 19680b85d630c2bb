"""Darkening an image, a video, a folder of frames or a whole data set, streamed."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from adapters.errors import InputError
from adapters.protocols import Bank, Frame, Synthesizer
from bench import methods
from bench.banks import FORMAT, ProfileFile, Used
from bench.darkening import Chooser, check_seed, chooser
from bench.data.mirror import copy_the_rest, without_masks
from bench.files import blaming, pretty_json, refuse_overwrite, whole, write_bytes
from bench.media import images, video
from bench.media.finding import footage_under
from bench.media.footage import Footage
from bench.seeds import derive


def _choose(source: Chooser, bank: Bank, given_seed: int | None, clip: Footage, *, alone: bool) -> Used:
    """A clip alone takes the seed itself, as `bench.darken` does; among many, each gets one from its name."""
    given = source.given
    seed = given_seed if given_seed is not None else given.seed or 0
    if not alone:
        seed = derive(seed, clip.name) >> 11  # small enough for any JSON reader
    if given.clips is None:
        return Used(seed, source.profile(bank, seed, clip.length))
    with blaming(source.file):
        if clip.name not in given.clips:
            raise InputError(f"It has no profile for {clip.name!r}.")
        earlier = given.clips[clip.name]
        source.synthesizer.check(earlier.profile, clip.length)
    return earlier if given_seed is None else Used(seed, earlier.profile)


def _write(synthesizer: Synthesizer, clip: Footage, used: Used, target: Path, as_file: bool, crf: int | None) -> None:
    at_once = synthesizer.darken(clip.whole(), used.profile, used.seed) if synthesizer.whole_clips else None

    def darken(index: int, frame: Frame) -> Frame:
        dark: Frame = (
            synthesizer.darken(frame[None], used.profile, used.seed, index)[0] if at_once is None else at_once[index]
        )
        return dark

    clip.write(darken, target, as_file=as_file, crf=crf)


def check_output(clips: Sequence[Footage], output: Path) -> bool:
    """Whether the output is one file, which an image or video suffix asks for."""
    if output.suffix.lower() not in images.SUFFIXES | video.SUFFIXES:
        for clip in clips:
            clip.by_stem()  # two frames must not become one file
        return False
    if len(clips) > 1:
        raise InputError(f"{output}: the input holds {len(clips)} videos or folders, so the output must be a folder.")
    if output.suffix.lower() in video.SUFFIXES:
        video.check_writable(output)
    elif clips[0].length > 1:
        raise InputError(
            f"{output}: the input has {clips[0].length} frames, so the output must be a video or a folder."
        )
    return True


def _mirror(source: Path, target: Path, clips: Sequence[Footage]) -> list[tuple[Footage, Path]]:
    """Start a copy of the tree, and say where in it each clip goes."""
    stills, places = copy_the_rest(source, target, clips), []
    for clip in clips:
        place = target / clip.name
        if clip.files[0].name in stills:  # a detection set's images are unrelated, so each gets its own profile
            places += [(Footage(f"{clip.name}/{file.name}", (file,)), place) for file in clip.files]
        elif clip.is_video and place.suffix.lower() not in video.WRITABLE:
            places.append((clip, place.with_name(f"{place.name}.mkv")))
        else:
            places.append((clip, place))
    return places


def synth(
    source: Path,
    output: Path,
    name: str,
    *,
    seed: int | None = None,
    profile: Path | None = None,
    like: Path | None = None,
    crf: int | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Write the dark version of `source`, and beside it the profiles that were used. `options` are for `like`."""
    methods.synthesizer(name)
    if crf is not None and not 0 <= crf <= 51:
        raise InputError("--crf runs from 0 to 51.")
    clips, beside = without_masks(footage_under(source)), output.with_name(f"{output.name}.profile.json")
    for path in (output, beside):
        refuse_overwrite(path, source)
    as_file = check_output(clips, output)
    seed, profiles = None if seed is None else check_seed(seed), chooser(name, profile, like, **options)

    with whole(output) as draft:
        mirrored = source.is_dir() and not as_file
        places = _mirror(source, draft, clips) if mirrored else [(clips[0], draft)]
        bank = profiles.bank_for([clip for clip, _ in places])
        used = {clip.name: _choose(profiles, bank, seed, clip, alone=len(places) == 1) for clip, _ in places}
        for clip, place in places:
            _write(profiles.synthesizer, clip, used[clip.name], place, as_file or (mirrored and clip.is_video), crf)
        if len(used) > 1:
            record = ProfileFile(format=FORMAT, synthesizer=name, clips=used)
        else:
            (only,) = used.values()
            record = ProfileFile(format=FORMAT, synthesizer=name, seed=only.seed, profile=only.profile)
        write_bytes(beside, pretty_json(record))
    frames = sum(clip.length for clip, _ in places)
    return {"output": str(output), "profile": str(beside), "synthesizer": name, "clips": len(used), "frames": frames}
