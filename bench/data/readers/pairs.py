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
SCORED_FRAMES = 30  # of each test sequence: SDSD's protocol, which we also apply to DID

_SDSD_SIZE = (512, 960)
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
    spans = [[int(end) for end in span.split("-")] for span in listing.split()]
    return [f"video{number}" for span in spans for number in range(span[0], span[-1] + 1)]


DID = Splits(_did_names(_DID_TRAIN), _did_names(_DID_TEST))


def _pair(name: str, dark: Path, bright: Path | None, size: Size | None = None) -> Pair:
    """By position after sorting: the two sides' names need not agree."""
    low, high = images_in(dark, _FRAMES), images_in(bright, _FRAMES) if bright else []
    if not low or len(low) != len(high):
        raise InputError(
            f"{dark}: it has {len(low)} frames and its bright side {len(high)}; they must be equal and not 0."
        )
    return Pair(
        Footage(name, tuple(low), size, resizing="bilinear"), Footage(name, tuple(high), size, resizing="bilinear")
    )


def _sequences(home: Path, size: Size | None = None) -> dict[str, Pair]:
    dark, bright = child(home, "input", "LQ"), child(home, "GT")
    if dark is None or bright is None:
        raise InputError(f"{home}: expected the folders input (or LQ) and GT.")
    bright_sides = children(bright)
    return {
        folder.name: _pair(folder.name, folder, bright_sides.get(folder.name.lower()), size)
        for folder in subfolders(dark)
    }


def _require(home: Path, names: Iterable[str], found: dict[str, Pair]) -> None:
    if absent := [name for name in names if name not in found]:
        raise InputError(f"{home}: these sequences of the official split are missing: {first_few(absent)}.")


def read_lol(root: Path) -> Splits[list[Pair]]:
    home = folder_holding(root, "our485")

    def split(name: str) -> list[Pair]:
        sides = [child(home, f"{name}/{side}") for side in ("low", "high")]
        low, high = ({path.stem: path for path in images_in(side)} if side else {} for side in sides)
        if not low or low.keys() != high.keys():
            lacking = (
                f"these lack their other half: {first_few(sorted(low.keys() ^ high.keys()))}"
                if low or high
                else "found none"
            )
            raise InputError(f"{home / name}: expected the same images in low and high; {lacking}.")
        return [Pair(Footage(stem, (low[stem],)), Footage(stem, (high[stem],))) for stem in low]

    return Splits(split("our485"), split("eval15"))


def read_folders(root: Path) -> Splits[list[Pair]]:
    """train and test, each with dark and bright, paired as `bench score enhance` pairs them."""
    home = folder_holding(root, "train")

    def split(name: str) -> list[Pair]:
        sides = child(home, f"{name}/dark", f"{name}/low"), child(home, f"{name}/bright", f"{name}/high")
        if sides[0] is None or sides[1] is None:
            raise InputError(f"{home}: expected the folders {name}/dark and {name}/bright.")
        return [Pair(*scene) for scene in pair_up(sides[0], sides[1])]

    return Splits(split("train"), split("test"))


def read_sdsd(root: Path) -> dict[str, Splits[list[Pair]]]:
    """Indoor and outdoor are separate benchmarks, and so are their static versions."""
    homes: dict[str, Path] = {}
    for home in folders_where(root, lambda folder: child(folder, "input", "LQ")):
        where = home.relative_to(root).as_posix().lower()
        if place := next((place for place in ("indoor", "outdoor") if place in where), None):
            name = f"sdsd-static-{place}" if "_static_" in where else f"sdsd-{place}"
            if name not in homes or "_np" in where:  # the owners score on the arrays
                homes[name] = home
    if not homes:
        raise InputError(f"{root}: expected indoor_np or outdoor_np (or _png), with input and GT inside.")
    sets = {}
    for name, home in homes.items():
        found = _sequences(home, _SDSD_SIZE)
        _require(home, _SDSD_TEST[name], found)
        # A second take, such as pair1_2, is the same scene; pair10 is not.
        tested = dict.fromkeys(key for key in found if key.removesuffix("_2") in _SDSD_TEST[name])
        train = [pair for key, pair in found.items() if key not in tested]
        if not train:
            raise InputError(f"{home}: it holds only test sequences.")
        sets[name] = Splits(train, [found[key].first(SCORED_FRAMES) for key in tested])
    return sets


def read_did(root: Path) -> Splits[list[Pair]]:
    home = folder_holding(root, "input")
    found = _sequences(home)
    _require(home, [*DID.train, *DID.test], found)
    return Splits([found[name] for name in DID.train], [found[name].first(SCORED_FRAMES) for name in DID.test])


def read_bvi_rlv(root: Path) -> Splits[list[Pair] | None]:
    """Every scene, since the official split is not published. Each light level has its own bright side."""
    pairs = []
    bright_scenes = cache(lambda home: children(child(home, "gt") or home / "gt"))
    for scene in folders_where(root, lambda folder: child(folder, "low_light_10", "low_light_20")):
        is_rearranged = scene.parent.name.lower() == "input"
        rearranged = bright_scenes(scene.parents[1]).get(scene.name.lower()) if is_rearranged else None
        for level in (10, 20):
            if dark := child(scene, f"low_light_{level}"):
                pairs.append(_pair(f"{scene.name}/{level}", dark, child(rearranged or scene, f"normal_light_{level}")))
    if not pairs:
        raise InputError(f"{root}: expected scenes that hold low_light_10 and normal_light_10.")
    return Splits(pairs, None)
