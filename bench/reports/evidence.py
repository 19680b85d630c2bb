"""How much a comparison can tell: whether its darkness is real, and which of several comes first."""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

from bench.data.catalogue import EMBEDDED
from bench.records.record import Record
from bench.records.verdicts import lacks_seeds
from bench.runtime.scales import SCALES, SMOKE, scale_named

_TESTED_ON_DARKENED_DATA = ("table1", "ready", "darkness", "shelf", "estimators")


class Darkness(IntEnum):
    """Where a test set's darkness comes from, the most telling first."""

    REAL = 0
    SIMULATED = 1
    GENERATED = 2


_DARKNESS_IN_WORDS = {
    Darkness.REAL: "real dark data",
    Darkness.SIMULATED: "real scenes in simulated darkness",
    Darkness.GENERATED: "generated scenes in simulated darkness",
}


class Standing(NamedTuple):
    """A comparison's worth as evidence. The least is the most telling."""

    is_smoke: bool
    darkness: Darkness
    scales_below_largest: int
    is_validation: bool
    lacks_seeds: bool


def darkness_of(record: Record) -> Darkness:
    """Return where the darkness of a record's test set comes from."""
    words = record.data.split("-")
    if words[0] == EMBEDDED:
        return Darkness.GENERATED
    is_simulated = record.table in _TESTED_ON_DARKENED_DATA or "simulated" in words or "synthetic" in words
    return Darkness.SIMULATED if is_simulated else Darkness.REAL


def standing(records: Sequence[Record]) -> Standing:
    """Return a comparison's worth as evidence."""
    first = records[0]
    scale = scale_named(first.scale)
    below_largest = list(SCALES.values())[::-1].index(scale)
    return Standing(scale is SMOKE, darkness_of(first), below_largest, first.validation, lacks_seeds(records))


def most_telling_first(records: Sequence[Record]) -> tuple[Standing, bool, int, int, str, str]:
    """Return a comparison's sort key. Among equals, unchanged settings lead, then more test units and more seeds."""
    first = records[0]
    test_units = first.coverage[0].used if first.coverage else 0
    return standing(records), bool(first.overrides), -test_units, -len(first.seeds), first.data, first.comparison


def basis(records: Sequence[Record]) -> str:
    """Return what a comparison rests on, in words: its data, its scale and its seeds."""
    first = records[0]
    data = _DARKNESS_IN_WORDS[darkness_of(first)]
    if first.coverage:
        data += f", {first.coverage[0].used:,} test {first.coverage[0].unit}"
    seeds = "one seed" if len(first.seeds) == 1 else f"{len(first.seeds)} seeds"
    changes = ", changed settings" if first.overrides else ""
    return f"{first.table} on {first.data} ({data}), {first.scale} scale, {seeds}{changes}"
