"""The changes that --set makes to a scale's settings and to the phases of a training."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
from msgspec import Struct

from bench.runtime.scales import Settings
from darkbench_adapters.errors import InputError, unknown
from darkbench_adapters.phases import Phase

PHASES = (
    "vdpnet",
    "den",
    "start",
    "video-start",
    "finetune",
    "tracker",
    "refiner",
    "enhancer",
    "bright-start",
    "unet",
    "detector",
)


def named_values(assignments: Sequence[str], option: str) -> dict[str, str]:
    """Return the NAME=VALUE arguments of a command-line option as a dictionary."""
    values = {}
    for assignment in assignments:
        if "=" not in assignment:
            raise InputError(f"{option} takes NAME=VALUE, not {assignment!r}.")
        name, _, value = assignment.partition("=")
        values[name.strip()] = value.strip()
    return values


def _parse_value(text: str) -> Any:
    """Return the text as the JSON value that it spells, or else as it is."""
    try:
        return msgspec.json.decode(text)
    except msgspec.DecodeError:
        return text


def with_changes[Record: Struct](settings: Record, changes: Mapping[str, Any]) -> Record:
    """Return a copy of the settings with some fields changed, or raise InputError if a new value does not fit."""
    try:
        return msgspec.convert(msgspec.to_builtins(settings) | dict(changes), type(settings))
    except msgspec.ValidationError as error:
        raise InputError(f"--set: {error}.") from None


def read_overrides(assignments: Sequence[str]) -> dict[str, Any]:
    """Return the values of --set by their keys. A key is a field of the scale or of a phase, or `PHASE.FIELD`."""
    changes = {key: _parse_value(text) for key, text in named_values(assignments, "--set").items()}
    phase_fields = [field for field in Phase.__struct_fields__ if field != "name"]
    for key in changes:
        phase, _, field = key.rpartition(".")
        if phase and phase not in PHASES:
            raise unknown("phase", phase, PHASES)
        known_fields = phase_fields if phase else [*Settings.__struct_fields__, *phase_fields]
        if field not in known_fields:
            raise unknown("setting", field, known_fields)
    return changes
