"""Paired dark and bright footage: LOL, SDSD, DID and BVI-RLV, with their owners' splits and protocols."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path

from bench.data.readers.layout import child, children, folder_holding, folders_where
from bench.data.types import Pair, Splits
from bench.media import images
from bench.media.footage import Footage
from bench.media.images import Size, images_in
from bench.runtime.files import first_few, subfolders
from bench.scoring.enhancement import pair_up
from darkbench_adapters.errors import InputError

_FRAMES = images.SUFFIXES | {".npy"}
BRIGHT_TRAINING_SIDES = ("our485/high", "train/bright", "train/high")
SCORED_FRAMES = 30  # of each test sequence: SDSD's protocol, which we also apply to DID

SDSD_SIZE = (512, 960)
_SDSD_TEST = {
    "sdsd-indoor": [f"pair{n}" for n in (13, 15, 21, 23, 31, 33, 50, 52, 58, 60, 68, 70)],
    "sdsd-outdoor": [f"pair{n}" for n in (1, 5, 14, 36, 46, 48, 49, 60, 62, 63, 66, 75, 76)],
    "sdsd-static-indoor": [f"pair{n}" for n in (1, 4, 9, 11, 19, 21)],
    "sdsd-static-outdoor": [f"MVI_{n:04d}" for n in (898, 906, 928, 975, 997, 1001, 1003, 1026, 1030, 1032)],
}
# The owners' lists. Training is not the complement of testing: 87 videos are in neither.
_DID_TEST = """9 14 16 18 19 23 24 27 34 40 41 44 51 55 59 60 67 77 88 90 92 93 95 97 102 108 120 129 159 178 193
194 200 208 212 217 219 228 237 240 243 247 251 261 264 269 271 284 288 300 302 303 305 309 313 314 315
316 317 319 322 323 327 328 332 333 337 344 345 353 356 360 361 376 383 387 389 391 394 396 397 399 400
403 405 409 410"""
_DID_TRAIN = """1-2 4-8 10 13 15 17 20-22 30-32 35 37-38 42-43 45 47-49 52-54 56-58 61 63 65-66 68 70 72-73 75-76
79-85 87 91 99-101 105 107 109-113 115-116 118-119 121-122 124-127 131-133 135-137 139-141 144-148
150-152 154-157 160-161 163-164 166-167 169-172 176 183-186 188-189 191-192 195-199 201-202 204-205 207
209-210 214-215 218 222-224 226-227 230 232-236 239 241-242 246 248 252-253 255-256 258 260 262-263
265-268 270 276-277 279-281 283 285-287 289-293 295-297 304 306-308 310-312 318 320-321 324-325 329-331
334 336 338-343 346-348 350-352 357-359 362-363 365-366 368-369 371-375 377-382 385-386 390 392-393 395
398 401-402 404 406-408 411-414"""


def _did_names(listing: str) -> list[str]:
    """Return the folder names of numbers and ranges such as "4-8 10"."""
    names = []
    for span in listing.split():
        first, _, last = span.partition("-")
        names += [f"video{number}" for number in range(int(first), int(last or first) + 1)]
    return names


DID = Splits(_did_names(_DID_TRAIN), _did_names(_DID_TEST))


def _pair_by_position(name: str, dark_folder: Path, bright_folder: Path | None, size: Size | None = None) -> Pair:
    """Return two folders' frames paired in sorted order, since the two sides' names need not agree."""
    dark = images_in(dark_folder, _FRAMES)
    bright = images_in(bright_folder, _FRAMES) if bright_folder else []
    if not dark or len(dark) != len(bright):
        raise InputError(
            f"{dark_folder}: it has {len(dark)} frames and its bright side {len(bright)}; they must be equal and not 0."
        )
    return Pair(
        Footage(name, tuple(dark), size, resizing="bilinear"), Footage(name, tuple(bright), size, resizing="bilinear")
    )


def _sequences(home: Path, size: Size | None = None) -> dict[str, Pair]:
    """Return the sequences of a folder that holds input (or LQ) and GT, by name."""
    dark = child(home, "input", "LQ")
    bright = child(home, "GT")
    if dark is None or bright is None:
        raise InputError(f"{home}: expected the folders input (or LQ) and GT.")
    bright_folders = children(bright)
    return {
        folder.name: _pair_by_position(folder.name, folder, bright_folders.get(folder.name.lower()), size)
        for folder in subfolders(dark)
    }


def _require(home: Path, names: Iterable[str], sequences: dict[str, Pair]) -> None:
    missing = [name for name in names if name not in sequences]
    if missing:
        raise InputError(f"{home}: these sequences of the official split are missing: {first_few(missing)}.")


def _images_by_stem(folder: Path | None) -> dict[str, Path]:
    return {path.stem: path for path in images_in(folder)} if folder else {}


def _lol_split(home: Path, name: str) -> list[Pair]:
    dark = _images_by_stem(child(home, f"{name}/low"))
    bright = _images_by_stem(child(home, f"{name}/high"))
    unpaired = sorted(dark.keys() ^ bright.keys())
    if unpaired or not dark:
        cause = f"these lack their other half: {first_few(unpaired)}" if unpaired else "found none"
        raise InputError(f"{home / name}: expected the same images in low and high; {cause}.")
    return [Pair(Footage(stem, (dark[stem],)), Footage(stem, (bright[stem],))) for stem in dark]


def read_lol(root: Path) -> Splits[list[Pair]]:
    """Return LOL's training pairs, our485, and its test pairs, eval15."""
    home = folder_holding(root, "our485")
    return Splits(_lol_split(home, "our485"), _lol_split(home, "eval15"))


def _folder_split(home: Path, name: str) -> list[Pair]:
    dark = child(home, f"{name}/dark", f"{name}/low")
    bright = child(home, f"{name}/bright", f"{name}/high")
    if dark is None or bright is None:
        raise InputError(f"{home}: expected the folders {name}/dark and {name}/bright.")
    return [Pair(*scene) for scene in pair_up(dark, bright)]


def read_folders(root: Path) -> Splits[list[Pair]]:
    """Return the pairs in train and in test, each with dark and bright, paired as `bench score enhance` pairs them."""
    home = folder_holding(root, "train")
    return Splits(_folder_split(home, "train"), _folder_split(home, "test"))


def read_test_pairs(root: Path) -> list[Pair]:
    """Return the test pairs alone, of a set in either of those two layouts."""
    home = folder_holding(root, "eval15", "test")
    return _lol_split(home, "eval15") if child(home, "eval15") else _folder_split(home, "test")


def _sdsd_folders(root: Path) -> dict[str, Path]:
    """Return the folder of each of SDSD's benchmarks that is downloaded."""
    homes: dict[str, Path] = {}
    for home in folders_where(root, lambda folder: child(folder, "input", "LQ")):
        path = home.relative_to(root).as_posix().lower()
        places = [place for place in ("indoor", "outdoor") if place in path]
        if places:
            name = f"sdsd-static-{places[0]}" if "_static_" in path else f"sdsd-{places[0]}"
            if name not in homes or "_np" in path:  # the owners score on the arrays
                homes[name] = home
    return homes


def read_sdsd(root: Path) -> dict[str, Splits[list[Pair]]]:
    """Return SDSD's benchmarks by name. Indoor and outdoor are separate ones, and so are their static versions."""
    homes = _sdsd_folders(root)
    if not homes:
        raise InputError(f"{root}: expected indoor_np or outdoor_np (or _png), with input and GT inside.")
    benchmarks = {}
    for benchmark, home in homes.items():
        sequences = _sequences(home, SDSD_SIZE)
        _require(home, _SDSD_TEST[benchmark], sequences)
        train = []
        test = []
        for name, pair in sequences.items():
            # A second take, such as pair1_2, is the same scene; pair10 is not.
            if name.removesuffix("_2") in _SDSD_TEST[benchmark]:
                test.append(pair.first(SCORED_FRAMES))
            else:
                train.append(pair)
        if not train:
            raise InputError(f"{home}: it holds only test sequences.")
        benchmarks[benchmark] = Splits(train, test)
    return benchmarks


def read_did(root: Path) -> Splits[list[Pair]]:
    """Return the videos of the owners' training list, and the first frames of those of their test list."""
    home = folder_holding(root, "input")
    sequences = _sequences(home)
    _require(home, [*DID.train, *DID.test], sequences)
    return Splits([sequences[name] for name in DID.train], [sequences[name].first(SCORED_FRAMES) for name in DID.test])


def read_bvi_rlv(root: Path) -> Splits[list[Pair] | None]:
    """Return every scene as the training part, since the official split is not published."""

    @cache
    def bright_scenes_in(home: Path) -> dict[str, Path]:
        return children(child(home, "gt") or home / "gt")

    pairs = []
    for scene in folders_where(root, lambda folder: child(folder, "low_light_10", "low_light_20")):
        bright_scene = scene
        if scene.parent.name.lower() == "input":  # rearranged as input and gt, for the owners' code
            bright_scene = bright_scenes_in(scene.parents[1]).get(scene.name.lower(), scene)
        for level in (10, 20):  # each light level has its own bright side
            if dark := child(scene, f"low_light_{level}"):
                bright = child(bright_scene, f"normal_light_{level}")
                pairs.append(_pair_by_position(f"{scene.name}/{level}", dark, bright))
    if not pairs:
        raise InputError(f"{root}: expected scenes that hold low_light_10 and normal_light_10.")
    return Splits(pairs, None)
