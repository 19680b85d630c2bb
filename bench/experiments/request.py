"""What a user asked to run, and the tables that it names."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import msgspec

from bench.experiments import planning
from bench.experiments.tables import detection, enhancement, robustness, segmentation, synthesis
from bench.runtime import methods
from bench.runtime.config import FILE, read_config
from bench.stages.cache import Stage, with_ancestors
from bench.stages.run import Run, make_run
from darkbench_adapters.errors import InputError, unknown
from darkbench_adapters.weights import pretrained

_TABLES: dict[str, planning.Declare] = {
    "table1": segmentation.table1,
    "table2": segmentation.table2,
    "table3": segmentation.table3,
    "table4": synthesis.table4,
    "table5": enhancement.table5,
    "tableS1": segmentation.table_s1,
    "tableS2": segmentation.table_s2,
    "tableS3": enhancement.table_s3,
    "estimators": synthesis.estimator_table,
    "ready": segmentation.ready,
    "nod": detection.nod_tables,
    "shelf": detection.shelf,
    "darkness": robustness.darkness,
    "transfer": robustness.transfer,
    "realism": synthesis.realism_table,
}


def as_assignments(overrides: Mapping[str, Any]) -> list[str]:
    """As --set takes them. TOML reads finetune.steps as a table within a table."""
    flat: dict[str, Any] = {}
    for key, value in overrides.items():
        nested = isinstance(value, dict) and not key.endswith("augmentation")
        flat |= {f"{key}.{name}": own for name, own in value.items()} if nested else {key: value}
    return [f"{key}={msgspec.json.encode(value).decode()}" for key, value in flat.items()]


@dataclass(frozen=True)
class Request:
    """What was asked for, as plain values that can travel to another machine."""

    experiments: Sequence[str]
    synthesizers: Sequence[str]  # to compare
    seeds: int
    options: Mapping[str, Any]  # for make_setup

    def parts(self) -> list[Request]:
        """Each of the user's own experiments has settings of its own, which the command line's add to."""
        own = read_config().experiments
        if taken := [name for name in self.experiments if name in own and name.lower() in map(str.lower, _TABLES)]:
            raise InputError(f"{FILE}: [experiments.{taken[0]}]: that name is taken. Choose another.")
        rest = [name for name in self.experiments if name not in own]
        parts = [replace(self, experiments=rest)] if rest or not self.experiments else []
        for name in dict.fromkeys(name for name in self.experiments if name in own):
            overrides = [*as_assignments(own[name].set), *self.options.get("overrides", ())]
            options = {"experiment": name, "overrides": overrides, "rows": self.options.get("rows") or own[name].rows}
            parts.append(Request(own[name].tables, (), max(self.seeds, own[name].seeds), {**self.options, **options}))
        return parts

    def on_device(self, device: str | None) -> Request:
        """Return the same request for another device. Its stages are the same."""
        return replace(self, options={**self.options, "device": device})

    def plan(self) -> tuple[Run, list[planning.Planned]]:
        spellings = {name.lower(): name for name in _TABLES}
        if strangers := [name for name in self.experiments if name.lower() not in spellings]:
            raise unknown("experiment", strangers[0], [*_TABLES, *read_config().experiments])
        if not (self.experiments or self.synthesizers):
            raise InputError(f"Name an experiment to run: {', '.join(_TABLES)}.")
        for name in self.synthesizers:
            methods.synthesizer(name)
        declarations = [_TABLES[name] for name in dict.fromkeys(spellings[name.lower()] for name in self.experiments)]
        if self.synthesizers:
            declarations.append(partial(synthesis.compare, names=list(dict.fromkeys(self.synthesizers))))
        run = make_run(**self.options)
        return run, planning.plan(run, declarations, self.seeds)

    def stages(self) -> list[Stage[Any]]:
        return planning.stages_of(self.plan()[1])


def dry_run(request: Request) -> list[dict[str, Any]]:
    """Every stage in order, with whether it is cached, and the data and outside weights that it needs."""

    def data_of(stage: Stage[Any]) -> list[str]:
        return [own.label for own in with_ancestors(stage.inputs) if own.kind in ("data", "missing")]

    return [
        {
            "stage": stage.kind,
            "label": stage.label,
            "cached": None if stage.build is None else stage.cache.holds(stage),
            "data": data_of(stage),
            "needs": list(stage.needs),
            "key": stage.key,
        }
        for stage in with_ancestors([stage for part in request.parts() for stage in part.stages()])
        if stage.build is not None or stage.kind in ("data", "checkpoint", "missing")
    ]


def fetch_weights(request: Request) -> list[dict[str, Any]]:
    """Download all the pretrained weights that the run needs, and return where each is or why it is not."""
    parts = request.on_device(None).parts()  # the machine with a network may have no GPU
    stages = with_ancestors([stage for part in parts for stage in part.stages()])
    # What a stage without a build needs is the user's to give: data, or a checkpoint.
    names = dict.fromkeys(name for stage in stages if stage.build is not None for name in stage.needs)
    report: list[dict[str, Any]] = []
    for name in names:
        try:
            report.append({"name": name, "path": str(pretrained.fetch(name)), "error": None})
        except pretrained.WeightsUnavailable as error:
            report.append({"name": name, "path": None, "error": str(error)})
    return report
