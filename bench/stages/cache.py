"""The cache of stages.

A stage is one step of work, such as a training or a set of predictions. Its key is a hash of its settings and of its
inputs' keys. It is built in a draft folder, which becomes `<cache>/<kind>/<key>` only once the work is complete.
"""

import errno
import hashlib
import os
import shutil
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
from filelock import FileLock, Timeout
from msgspec import Struct

from bench.runtime import processes
from bench.runtime.files import pretty_json
from bench.runtime.progress import say
from bench.runtime.provenance import Environment, environment
from bench.stages.costs import Work
from darkbench_adapters.errors import InputError, as_out_of_memory
from darkbench_adapters.fingerprints import file_digest
from darkbench_adapters.weights.pretrained import WeightsUnavailable, recording_revisions

Notes = Mapping[str, Any]  # what a build reports about itself, for the record
Build = Callable[[Path], Notes | None]  # writes a stage's files into the folder that it is given

MANIFEST = "stage.json"
EVENTS = "tensorboard"  # the folder of training curves
FRAMES = "decoded-frames-1"  # the folder of a FrameStore, with the version of its format


def digest(value: Any) -> str:
    """Return a hash, in 20 hexadecimal digits, of any value that can be written as JSON."""
    plain = msgspec.to_builtins(value, str_keys=True, order="deterministic")
    return hashlib.sha256(msgspec.json.encode(plain, order="sorted")).hexdigest()[:20]


def stops_the_run(error: Exception) -> bool:
    """Return whether an error would fail the next row too, as bad input and a full disk would."""
    is_disk_full = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
    return isinstance(error, InputError) or is_disk_full


class StageRecord(Struct, frozen=True, omit_defaults=True):
    """One stage in the history of a result."""

    kind: str
    label: str
    key: str
    settings: dict[str, Any]
    fingerprint: str | None = None  # of the files that the stage wrote
    seconds: float = 0.0
    notes: dict[str, Any] = {}
    commit: str | None = None


class Manifest(Struct, frozen=True):
    """The file in a stored stage's folder that says how it was made."""

    history: list[StageRecord]  # every stage that led here, this one last
    environment: Environment
    format: int = 1


@dataclass(frozen=True, eq=False)
class Stage[Value]:
    """A step of work that is done only when its value is first asked for. Declare one with `Cache.stage`."""

    cache: Cache
    kind: str
    label: str
    settings: Mapping[str, Any]  # with a version, to raise when the same settings would give another result
    inputs: Sequence[Stage[Any]]
    read: Callable[[Path], Value]
    build: Build | None  # None for a view of its inputs, which stores nothing
    together: bool = False  # every process takes part in building it, and not only the main one
    needs: Sequence[str] = ()  # the pretrained weights that building it loads
    work: Work | None = None  # of a long stage

    @cached_property
    def key(self) -> str:
        """Return the hash of the stage's kind, its settings and its inputs' keys."""
        return digest([self.kind, self.settings, [stage.key for stage in self.inputs]])

    @property
    def folder(self) -> Path:
        """Return the folder in which the stage is, or will be, stored."""
        return self.cache.root / self.kind / self.key

    @cached_property
    def value(self) -> Value:
        """Return the stage's result, building it first if it is not stored."""
        self.cache.ensure(self)
        return self.read(self.folder)

    def manifest(self) -> Manifest:
        """Return the stage's manifest, building the stage first if it is not stored."""
        self.cache.ensure(self)
        return _read_manifest(self.folder)

    def history(self) -> list[StageRecord]:
        """Return the record of every stage that led to this one, and its record last."""
        if self.build is not None:
            return self.manifest().history
        return [*history_of(self.inputs), StageRecord(self.kind, self.label, self.key, dict(self.settings))]


def history_of(stages: Sequence[Stage[Any]]) -> list[StageRecord]:
    """Return the joined histories of several stages, with each record once."""
    records = {record.key: record for stage in stages for record in stage.history()}
    return list(records.values())


def with_ancestors(stages: Sequence[Stage[Any]], seen: set[str] | None = None) -> Iterator[Stage[Any]]:
    """Yield the stages and all that they depend on, each once and after its inputs. Keys in `seen` are skipped."""
    if seen is None:
        seen = set()
    for stage in stages:
        if stage.key not in seen:
            seen.add(stage.key)
            yield from with_ancestors(stage.inputs, seen)
            yield stage


def stored_record(folder: Path) -> StageRecord | None:
    """Return the record of the stage that a folder holds, or None if the folder is missing or damaged."""
    try:
        record = _read_manifest(folder).history[-1]
        return record if record.fingerprint == _fingerprint(folder) else None
    except OSError, msgspec.DecodeError, UnicodeDecodeError, IndexError:
        return None


class Cache:
    """A folder of stored stages, which several runs may share."""

    def __init__(self, root: Path) -> None:
        if root.exists() and not root.is_dir():
            raise InputError(f"{root}: the cache must be a folder.")
        self.root = root.absolute()
        self.failures: dict[str, Exception] = {}  # by key, so that rows which share a stage do not each try it
        self.on_built: Callable[[Stage[Any], float], None] = lambda stage, seconds: None  # for this process's builds
        self._stages: dict[str, Stage[Any]] = {}
        self._ready_keys: set[str] = set()  # the same in every process, or they would not ask the same questions
        self._building_alone = False  # the other processes are waiting, so they cannot be asked anything

    def stage[Value](
        self,
        kind: str,
        label: str,
        settings: Mapping[str, Any],
        inputs: Sequence[Stage[Any] | None],
        build: Build | None,
        read: Callable[[Path], Value],
        *,
        together: bool = False,
        needs: Sequence[str] = (),
        work: Work | None = None,
    ) -> Stage[Value]:
        """Declare a stage and return it, or the earlier one with the same key. Inputs that are None are left out."""
        plain_settings = msgspec.to_builtins(settings, str_keys=True)
        input_stages = [stage for stage in inputs if stage is not None]
        stage = Stage(self, kind, label, plain_settings, input_stages, read, build, together, needs, work)
        return self._stages.setdefault(stage.key, stage)

    def view[Value](
        self,
        kind: str,
        label: str,
        settings: Mapping[str, Any],
        inputs: Sequence[Stage[Any]],
        make: Callable[[], Value],
    ) -> Stage[Value]:
        """Return a stage that stores nothing: `make` computes its value in each run."""
        return self.stage(kind, label, settings, inputs, None, lambda _: make())

    def holds(self, stage: Stage[Any]) -> bool:
        """Return whether the stage is stored and undamaged, as this process sees it."""
        if stored_record(stage.folder) is None:
            return False
        with suppress(OSError):  # a cache may be read-only
            os.utime(stage.folder / MANIFEST)  # the time of last use, for pruning
        return True

    def stored(self, stage: Stage[Any]) -> bool:
        """Return whether the stage is stored and undamaged, with one answer for all processes."""
        if stage.key in self._ready_keys:
            return True
        is_stored = self._on_main_process(lambda: self.holds(stage))
        if is_stored:
            self._mark_ready(stage)
        return is_stored

    def ensure(self, stage: Stage[Any]) -> None:
        """Build the stage unless it is stored, and before it the inputs that it lacks."""
        if stage.key in self._ready_keys:
            return
        if stage.build is None or not self.stored(stage):
            for input_stage in stage.inputs:
                self.ensure(input_stage)
            if stage.build is not None and stage.key not in self.failures:
                try:
                    self._build(stage, stage.build)
                except Exception as error:
                    out_of_memory = as_out_of_memory(error)
                    self.failures[stage.key] = out_of_memory or error
                    if out_of_memory is None:
                        raise
            if stage.key in self.failures:
                # Raised out here, an out-of-memory error does not keep the first error's frames,
                # whose tensors the next row needs room for.
                raise self.failures[stage.key]
        self._mark_ready(stage)

    def _mark_ready(self, stage: Stage[Any]) -> None:
        if not self._building_alone:
            self._ready_keys.add(stage.key)

    def _on_main_process[Result](self, function: Callable[[], Result]) -> Result:
        """Call the function in the main process only, and return its result in every process."""
        if self._building_alone:
            return function()
        results = [function()] if processes.is_main() else []
        return processes.gather(results)[0][0]

    def _build(self, stage: Stage[Any], build: Build) -> None:
        """Build the stage in a draft folder under a lock, and store it."""
        draft = stage.folder.with_suffix(".partial")
        input_history = history_of(stage.inputs)
        stage.folder.parent.mkdir(parents=True, exist_ok=True)
        with _locked(stage) if processes.is_main() else nullcontext():
            if self._on_main_process(lambda: self.holds(stage)):
                return  # another run finished it while we waited for the lock
            self._on_main_process(lambda: _prepare_draft(draft))
            say(f"{stage.kind}: {stage.label}")
            start = time.perf_counter()
            notes = self._run_build(stage, build, draft)
            seconds = round(time.perf_counter() - start, 2)
            self._on_main_process(lambda: _store(stage, draft, input_history, seconds, notes))
            self.on_built(stage, seconds)

    def _run_build(self, stage: Stage[Any], build: Build, draft: Path) -> Notes:
        """Call `build` in the processes that take part, and return its notes with the revisions of its weights."""
        was_building_alone = self._building_alone
        self._building_alone = processes.count() > 1 and not stage.together
        notes: Notes = {}
        unavailable = None
        try:
            with recording_revisions(stage.needs) as revisions:
                if processes.is_main() or stage.together:
                    notes = build(draft) or {}
            if revisions:
                notes = {**notes, "revisions": revisions}
        except WeightsUnavailable as error:
            unavailable = error
        finally:
            self._building_alone = was_building_alone
        # Every process must hear of missing weights, since a row goes on without that metric.
        unavailable_in_main = self._on_main_process(lambda: unavailable)
        if unavailable_in_main is not None:
            raise unavailable_in_main
        return notes


def _read_manifest(folder: Path) -> Manifest:
    return msgspec.json.decode((folder / MANIFEST).read_bytes(), type=Manifest)


def _fingerprint(folder: Path) -> str:
    """Return a hash of the names and contents of a stage's files, but for its manifest."""
    files = sorted(path for path in folder.rglob("*") if path.is_file() and path != folder / MANIFEST)
    return digest([(path.relative_to(folder).as_posix(), file_digest(path)) for path in files])


def _locked(stage: Stage[Any]) -> AbstractContextManager[object]:
    """Take the stage's lock, waiting for any other run that is building it. Leaving the block releases it."""
    lock = FileLock(stage.folder.with_suffix(".lock"))
    try:
        return lock.acquire(blocking=False)
    except Timeout:
        say(f"Waiting for another run to finish: {stage.label}")
        return lock.acquire()


def _prepare_draft(draft: Path) -> None:
    """Make the draft folder, or clear it of what a stopped build left, but for its checkpoint."""
    draft.mkdir(exist_ok=True)
    for path in draft.iterdir():
        if path.name.startswith("resume"):
            continue
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()


def _store(stage: Stage[Any], draft: Path, input_history: list[StageRecord], seconds: float, notes: Notes) -> None:
    """Write the manifest into the draft, and rename the draft to the stage's folder."""
    built_in = environment()
    commit = f"{built_in.commit}+modified" if built_in.modified else built_in.commit
    record = StageRecord(
        stage.kind, stage.label, stage.key, dict(stage.settings), _fingerprint(draft), seconds, dict(notes), commit
    )
    (draft / MANIFEST).write_bytes(pretty_json(Manifest([*input_history, record], built_in)))
    shutil.rmtree(stage.folder, ignore_errors=True)  # a damaged copy
    draft.rename(stage.folder)
