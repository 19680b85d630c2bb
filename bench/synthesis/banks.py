"""From dark footage to a bank of profiles."""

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
from bench.synthesis.measuring import CLEAN_SCENES, adapted, measured, windows_of
from bench.synthesis.profile_files import rounded
from bench.training.models import describe
from darkbench_adapters.protocols import Bank, Profile

_WINDOW = 5


def _bank_stage(
    run: Run, label: str, settings: dict[str, Any], inputs: Sequence[Stage[Any] | None], make: Callable[[], Bank]
) -> Stage[Bank]:
    def build(folder: Path) -> Notes:
        (folder / "bank.json").write_bytes(pretty_json(bank := make()))
        return {"sources": len(bank), "profiles": sum(map(len, bank.values()))}

    def read(folder: Path) -> Bank:
        return msgspec.json.decode((folder / "bank.json").read_bytes(), type=dict[str, list[Profile]])

    return run.cache.stage("profiles", label, settings, inputs, build, read)


def bank_stage(run: Run, estimator_name: str, dark: Stage[list[Footage]]) -> Stage[Bank]:
    estimator, scale = trained_estimator(run, estimator_name), run.settings

    def estimate() -> Bank:
        sources = evenly_spaced(dark.value, scale.bank_sources)
        with estimator.running(run) as (module, _):
            return {
                source.name: [
                    rounded(estimator.model.estimate(module, window))
                    for window in windows_of(source, scale.bank_windows, _WINDOW)
                ]
                for source in track(sources, "profiles", len(sources))
            }

    settings = {"version": 1, "sources": scale.bank_sources, "windows": scale.bank_windows}
    return _bank_stage(run, f"{estimator_name} on {dark.label}", settings, [estimator.weights, dark], estimate)


def measured_bank(
    run: Run, name: str, dark: Stage[list[Footage]], clean: Stage[list[Footage]], side: int | None
) -> Stage[Bank]:
    """The same sources as an estimator gets. The two sides are read apart, so no scene can be paired."""
    synthesizer, count = methods.synthesizer(name), run.settings.bank_sources
    settings = {"measured": 1, "sources": count, "synthesizer": describe(synthesizer)}

    def measure() -> Bank:
        return measured(synthesizer, {source.name: source for source in evenly_spaced(dark.value, count)})

    def shrunk(footage: Footage) -> Footage:
        height, width = next(footage.frames()).shape[:2]
        return replace(footage, size=with_short_side((height, width), side)) if side else footage

    def adapt() -> Bank:
        return adapted(
            synthesizer, bank.value, [shrunk(footage) for footage in evenly_spaced(clean.value, CLEAN_SCENES)]
        )

    bank = _bank_stage(run, f"{name} on {dark.label}", settings, [dark], measure)
    return _bank_stage(run, f"{bank.label}, for {clean.label}", {"adapted": 1, "side": side}, [bank, clean], adapt)
