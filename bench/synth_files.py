"""Darkening an image, a video, a folder of frames or a whole data set, streamed."""

import json
import shutil
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

from adapters import registry
from adapters.errors import InputError
from adapters.protocols import Frame, Synthesizer
from bench.banks import FORMAT, ProfileFile, Used, read_profiles
from bench.darkening import check_seed, choose_profile, estimate_bank
from bench.files import entries, pretty_json, refuse_overwrite, walk, whole
from bench.media import images, video
from bench.media.footage import Footage, footage_under
from bench.media.images import read_image, write_image
from bench.progress import track
from bench.seeds import derive
from bench.threads import in_parallel

_MASK_FOLDER = "annotations"  # pictures in it are labels, not footage


def profile_path(output: Path) -> Path:
    return output.with_name(f"{output.name}.profile.json")


def _each_frame(footage: Footage, work: Callable[[int, Frame], Any]) -> Iterator[video.Timed]:
    """`work` on every frame, on all cores, with each frame's time. Image files are decoded there too."""

    def one(job: tuple[int, video.Timed | Path]) -> video.Timed:
        index, source = job
        frame, seconds = source if isinstance(source, video.Timed) else (read_image(source), index / video.DEFAULT_RATE)
        return video.Timed(work(index, frame), seconds)

    sources: Any = video.read_video(footage.files[0]) if footage.is_video else footage.files
    count = 0
    for timed in in_parallel(one, enumerate(sources)):
        count += 1
        yield timed
    if count < footage.length:
        raise InputError(f"{footage.files[0]}: only {count} of its {footage.length} frames can be decoded.")


def _write(
    footage: Footage, target: Path, synthesizer: Synthesizer, used: Used, crf: int | None, as_file: bool
) -> None:
    def dark(index: int, frame: Frame) -> Frame:
        result: Frame = synthesizer.darken(frame[None], used.profile, used.seed, index)[0]
        return result

    def save(index: int, frame: Frame) -> None:
        name = f"{index:06d}.png" if footage.is_video else f"{footage.files[index].stem}.png"
        write_image(target if as_file else target / name, dark(index, frame))

    if as_file and target.suffix.lower() in video.SUFFIXES:
        rate = video.DEFAULT_RATE
        clock = video.timing(footage.files[0]) if footage.is_video else video.Timing(footage.length, rate, 1 / rate)
        target.parent.mkdir(parents=True, exist_ok=True)
        video.write_video(target, track(_each_frame(footage, dark), footage.name, footage.length), clock, crf)
    else:
        for _ in track(_each_frame(footage, save), footage.name, footage.length):
            pass


def _read_listing(file: Path) -> Any:
    """A YouTube-VIS or COCO annotation file, or None for any other."""
    try:
        document = json.loads(file.read_bytes()) if file.suffix.lower() == ".json" else None
    except ValueError as error:
        raise InputError(f"{file}: not valid JSON ({error}).") from None
    listed = isinstance(document, dict) and (document.get("videos") or document.get("images"))
    return document if isinstance(listed, list) and all(isinstance(entry, dict) for entry in listed) else None


def _copy_the_rest(root: Path, target: Path, clips: Sequence[Footage]) -> set[str]:
    """Copy what is not footage. Annotations are pointed at the PNG frames. Returns the names of COCO's stills."""
    darkened, stills = {file for clip in clips for file in clip.files}, set()

    def as_png(name: str) -> str:
        return str(PurePosixPath(name).with_suffix(".png"))

    for file in (file for folder in walk(root) for file in entries(folder) if file.is_file() and file not in darkened):
        copy = target / file.relative_to(root)
        copy.parent.mkdir(parents=True, exist_ok=True)
        if (document := _read_listing(file)) is None:
            shutil.copyfile(file, copy)
            continue
        for entry in document.get("videos") or document["images"]:
            if "file_names" in entry:
                entry["file_names"] = list(map(as_png, entry["file_names"]))
            elif "file_name" in entry:
                stills.add(PurePosixPath(entry["file_name"]).name)
                entry["file_name"] = as_png(entry["file_name"])
        copy.write_text(json.dumps(document))
    return stills


def _check_names(clips: Sequence[Footage], output: Path, as_file: bool) -> None:
    if as_file and len(clips) > 1:
        raise InputError(f"{output}: the input holds {len(clips)} videos or folders, so the output must be a folder.")
    if as_file and output.suffix.lower() in video.SUFFIXES:
        video.check_writable(output)
    elif as_file and clips[0].length > 1:
        raise InputError(
            f"{output}: the input has {clips[0].length} frames, so the output must be a video or a folder."
        )
    for clip in clips if not as_file else ():
        names = {file.stem.lower(): file for file in clip.files}
        if twins := [file for file in clip.files if names[file.stem.lower()] != file]:
            raise InputError(
                f"{twins[0]} and {names[twins[0].stem.lower()].name} would both become {twins[0].stem}.png."
            )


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
    synthesizer = registry.synthesizer(name)
    if profile and like:
        raise InputError("Give either --profile or --like, not both.")
    if crf is not None and not 0 <= crf <= 51:
        raise InputError("--crf runs from 0 to 51.")
    found = footage_under(source)
    clips = [clip for clip in found if _MASK_FOLDER not in clip.name.lower().split("/")] or found
    for path in (output, profile_path(output)):
        refuse_overwrite(path, source)
    as_file, is_tree = (
        output.suffix.lower() in images.SUFFIXES | video.SUFFIXES,
        source.is_dir() and [clip.name for clip in clips] != ["."],
    )
    _check_names(clips, output, as_file)
    given = read_profiles(profile, name) if profile else None
    base_seed = check_seed((given and given.seed) or 0 if seed is None else seed)
    bank = estimate_bank([like], name, **options) if like else None

    def used_for(clip: Footage, alone: bool) -> Used:
        own_seed = base_seed if alone else derive(base_seed, clip.name) >> 11  # small enough for any JSON reader
        try:
            if given and given.clips:
                if clip.name not in given.clips:
                    raise InputError(f"it has no profile for {clip.name!r}.")
                synthesizer.check(given.clips[clip.name].profile, clip.length)
                return given.clips[clip.name] if seed is None else Used(own_seed, given.clips[clip.name].profile)
            return Used(own_seed, choose_profile(name, given, bank, own_seed, clip.length))
        except InputError as error:
            raise InputError(
                f"{profile}: {error}" if profile and str(error).startswith(("Bad", "it has")) else str(error)
            ) from None

    with whole(output) as draft:
        stills = _copy_the_rest(source, draft, clips) if source.is_dir() and not as_file else set()
        manifest, frames = {}, 0
        for clip in clips:
            place = draft / clip.name if is_tree and not as_file else draft
            if clip.is_video and place != draft and place.suffix.lower() not in video.WRITABLE:
                place = place.with_name(f"{place.name}.mkv")
            # A detection set's images are unrelated, so each gets a profile of its own.
            apart = clip.files[0].name in stills
            for part in [Footage(f"{clip.name}/{file.name}", (file,)) for file in clip.files] if apart else [clip]:
                manifest[part.name] = used_for(part, alone=not (is_tree or apart))
                _write(part, place, synthesizer, manifest[part.name], crf, as_file or (is_tree and clip.is_video))
                frames += part.length
        if is_tree or len(manifest) > 1:
            record = ProfileFile(format=FORMAT, synthesizer=name, clips=manifest)
        else:
            (only,) = manifest.values()
            record = ProfileFile(format=FORMAT, synthesizer=name, seed=only.seed, profile=only.profile)
        with whole(profile_path(output)) as profile_draft:
            profile_draft.write_bytes(pretty_json(record))
    return {
        "output": str(output),
        "profile": str(profile_path(output)),
        "synthesizer": name,
        "clips": len(manifest),
        "frames": frames,
    }
