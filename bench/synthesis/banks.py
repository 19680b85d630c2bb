"""Stages that make a bank of profiles from real dark footage.

A profile holds a synthesizer's parameters, such as exposure, noise and blur. A bank lists profiles by their source.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from bench.data.selection import evenly_spaced
from bench.media.footage import Footage
from bench.media.images import with_short_side
from bench.runtime import methods
from bench.runtime.files import pretty_json
from bench.runtime.progress import track
from bench.stages.cache import Notes, Stage
from bench.stages.run import Run
from bench.synthesis.estimators import trained_estimator
from bench.synthesis.measuring import CLEAN_SCENES, adapt_bank, measure_bank, windows_of
from bench.synthesis.profile_files import rounded
from bench.training.models import describe
from darkbench_adapters.protocols import Bank, Profile

_WINDOW_FRAMES = 5  # consecutive frames, from which an estimator reads one profile
_BANK_FILE = "bank.json"


def bank_stage(run: Run, estimator_name: str, dark: Stage[list[Footage]]) -> Stage[Bank]:
    """Return the stage in which a trained estimator reads several profiles from each of some dark sources."""
    estimator = trained_estimator(run, estimator_name)
    source_count = run.settings.bank_sources
    window_count = run.settings.bank_windows

    def estimate() -> Bank:
        sources = evenly_spaced(dark.value, source_count)
        bank = {}
        with estimator.running(run) as (module, _):
            for source in track(sources, "profiles", len(sources)):
                windows = windows_of(source, window_count, _WINDOW_FRAMES)
                bank[source.name] = [rounded(estimator.adapter.estimate(module, window)) for window in windows]
        return bank

    settings = {"version": 1, "sources": source_count, "windows": window_count}
    return _stored_bank(run, f"{estimator_name} on {dark.label}", settings, [estimator.weights, dark], estimate)


def measured_bank(
    run: Run, name: str, dark: Stage[list[Footage]], clean: Stage[list[Footage]], side: int | None
) -> Stage[Bank]:
    """Return the stage of a measuring synthesizer's bank: measured on `dark`, and then adapted to `clean`.

    The clean frames are read at a short side of `side`, if it is given.
    """
    # It gets the same sources as an estimator. Dark and clean are read in separate stages, so no scene can be paired.
    synthesizer = methods.synthesizer(name)
    source_count = run.settings.bank_sources

    def measure() -> Bank:
        sources = evenly_spaced(dark.value, source_count)
        return measure_bank(synthesizer, {source.name: source for source in sources})

    settings = {"measured": 1, "sources": source_count, "synthesizer": describe(synthesizer)}
    dark_bank = _stored_bank(run, f"{name} on {dark.label}", settings, [dark], measure)

    def adapt() -> Bank:
        bank = dark_bank.value
        scenes = [at_short_side(footage, side) for footage in evenly_spaced(clean.value, CLEAN_SCENES)]
        return adapt_bank(synthesizer, bank, scenes)

    label = f"{dark_bank.label}, for {clean.label}"
    return _stored_bank(run, label, {"adapted": 1, "side": side}, [dark_bank, clean], adapt)


def at_short_side(footage: Footage, side: int | None) -> Footage:
    """Return the footage, to be read with a short side of `side` if that is given."""
    if not side:
        return footage
    height, width = next(footage.frames()).shape[:2]
    return replace(footage, size=with_short_side((height, width), side))


def _stored_bank(
    run: Run, label: str, settings: dict[str, Any], inputs: Sequence[Stage[Any] | None], make: Callable[[], Bank]
) -> Stage[Bank]:
    """Return a stage that stores, as JSON, the bank that `make` returns."""

    def build(folder: Path) -> Notes:
        bank = make()
        (folder / _BANK_FILE).write_bytes(pretty_json(bank))
        return {"sources": len(bank), "profiles": sum(len(profiles) for profiles in bank.values())}

    def read(folder: Path) -> Bank:
        return msgspec.json.decode((folder / _BANK_FILE).read_bytes(), type=dict[str, list[Profile]])

    return run.cache.stage("profiles", label, settings, inputs, build, read)
