"""What a user asked to run, and the experiments that it names."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import msgspec

from bench.experiments import planning
from bench.experiments.catalogue import runnable_experiments
from bench.experiments.experiment import Experiment
from bench.experiments.tables.synthesis import COMPARE
from bench.runtime import methods
from bench.runtime.config import FILE, read_config
from bench.stages.cache import Stage, with_ancestors
from bench.stages.run import Run, make_run
from darkbench_adapters.errors import InputError, unknown
from darkbench_adapters.weights import pretrained


def as_assignments(overrides: Mapping[str, Any]) -> list[str]:
    """Return overrides as --set takes them. TOML reads finetune.steps as a table within a table."""
    flat: dict[str, Any] = {}
    for key, value in overrides.items():
        if isinstance(value, dict) and not key.endswith("augmentation"):
            flat |= {f"{key}.{name}": setting for name, setting in value.items()}
        else:
            flat[key] = value
    return [f"{key}={msgspec.json.encode(value).decode()}" for key, value in flat.items()]


def as_run_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return a Python caller's options as `make_run` takes them. Its `overrides` and `weights` are dictionaries."""
    weights = [f"{name}={file}" for name, file in options.get("weights", {}).items()]
    return {**options, "overrides": as_assignments(options.get("overrides", {})), "weights": weights}


def _find_experiment(name: str) -> Experiment | None:
    return {known.lower(): experiment for known, experiment in runnable_experiments().items()}.get(name.lower())


@dataclass(frozen=True)
class Request:
    """What was asked for, as plain values that can travel to another machine."""

    experiments: Sequence[str]
    synthesizers: Sequence[str]  # to compare
    seeds: int
    options: Mapping[str, Any]  # for make_run

    def parts(self) -> list[Request]:
        """Return one request for each experiment of bench.toml that is named, after one for all the others."""
        configured = read_config().experiments
        others = [name for name in self.experiments if name not in configured]
        parts = [replace(self, experiments=others)] if others or not self.experiments else []
        return parts + [self._configured_part(name) for name in dict.fromkeys(self.experiments) if name in configured]

    def _configured_part(self, name: str) -> Request:
        """Such an experiment has settings of its own, which the command line's add to."""
        if _find_experiment(name):
            raise InputError(f"{FILE}: [experiments.{name}]: that name is taken. Choose another.")
        entry = read_config().experiments[name]
        options = {
            **self.options,
            "experiment": name,
            "overrides": [*as_assignments(entry.set), *self.options.get("overrides", ())],
            "rows": self.options.get("rows") or entry.rows,
        }
        return Request(entry.tables, (), max(self.seeds, entry.seeds), options)

    def on_device(self, device: str | None) -> Request:
        """Return the same request for another device. Its stages are the same."""
        return replace(self, options={**self.options, "device": device})

    def _named_experiments(self) -> list[Experiment]:
        named = {}
        for name in self.experiments:
            experiment = _find_experiment(name)
            if experiment is None:
                raise unknown("experiment", name, [*runnable_experiments(), *read_config().experiments])
            named[experiment.name] = experiment
        if self.synthesizers:
            named[COMPARE.name] = COMPARE
        if not named:
            raise InputError(f"Name an experiment to run: {', '.join(runnable_experiments())}.")
        return list(named.values())

    def plan(self) -> tuple[Run, list[planning.Planned]]:
        """Check the request, and return its run and its rows."""
        experiments = self._named_experiments()
        for name in self.synthesizers:
            methods.synthesizer(name)
        run = make_run(compared=list(dict.fromkeys(map(methods.canonical_name, self.synthesizers))), **self.options)
        return run, planning.plan(run, experiments, self.seeds)

    def stages(self) -> list[Stage[Any]]:
        """Return the last stages of all its rows and figures."""
        _, rows = self.plan()
        return planning.stages_of(rows)


def fetch_weights(request: Request) -> list[dict[str, Any]]:
    """Download all the pretrained weights that the run needs, and return where each is or why it is not."""
    fetching = replace(request, options={**request.options, "is_fetching": True})
    parts = fetching.on_device(None).parts()  # the machine with a network may have no GPU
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
