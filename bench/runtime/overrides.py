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
    if odd := [text for text in assignments if "=" not in text]:
        raise InputError(f"{option} takes NAME=VALUE, not {odd[0]!r}.")
    return {name.strip(): value.strip() for name, _, value in (text.partition("=") for text in assignments)}


def _value(text: str) -> Any:
    try:
        return msgspec.json.decode(text)
    except msgspec.DecodeError:
        return text


def changed[Changed: Struct](settings: Changed, changes: Mapping[str, Any]) -> Changed:
    try:
        return msgspec.convert(msgspec.to_builtins(settings) | dict(changes), type(settings))
    except msgspec.ValidationError as error:
        raise InputError(f"--set: {error}.") from None


def read_overrides(assignments: Sequence[str]) -> dict[str, Any]:
    changes = {key: _value(text) for key, text in named_values(assignments, "--set").items()}
    of_phases = [key for key in Phase.__struct_fields__ if key != "name"]
    for key in changes:
        phase, _, name = key.rpartition(".")
        if phase and phase not in PHASES:
            raise unknown("phase", phase, PHASES)
        if name not in (known := of_phases if phase else [*Settings.__struct_fields__, *of_phases]):
            raise unknown("setting", name, known)
    return changes
