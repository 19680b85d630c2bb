"""Stages: steps that are named by a hash of what goes into them, and stored whole or not at all."""

import errno
import hashlib
import os
import shutil
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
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
from darkbench_adapters.errors import InputError, as_out_of_memory
from darkbench_adapters.fingerprints import file_digest
from darkbench_adapters.weights.pretrained import WeightsUnavailable, recording_revisions

Notes = Mapping[str, Any]

MANIFEST = "stage.json"
EVENTS = "tensorboard"  # the folder of training curves


def digest(value: Any) -> str:
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()[:20]


def stops_the_run(error: Exception) -> bool:
    """Bad input and a full disk would fail the next row too. Anything else is one row's own failure."""
    return isinstance(error, InputError) or (isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT))


class StageRecord(Struct, frozen=True, omit_defaults=True):
    """One stage in the history of a result."""

    kind: str
    label: str
    key: str
    settings: dict[str, Any]
    fingerprint: str | None = None  # of the stage's own output
    seconds: float = 0.0
    notes: dict[str, Any] = {}
    commit: str | None = None


class Manifest(Struct, frozen=True):
    history: list[StageRecord]  # everything that led here, this stage last
    environment: Environment
    format: int = 1


@dataclass(frozen=True, eq=False)
class Stage[Value]:
    cache: Cache
    kind: str
    label: str
    settings: Mapping[str, Any]  # with a version, to raise when the same settings would give another result
    inputs: Sequence[Stage[Any]]
    read: Callable[[Path], Value]
    build: Callable[[Path], Notes | None] | None  # None for a view of its inputs, which stores nothing
    together: bool = False  # every process takes part in building it
    needs: Sequence[str] = ()  # weights from outside

    @cached_property
    def key(self) -> str:
        return digest([self.kind, self.settings, [stage.key for stage in self.inputs]])

    @property
    def folder(self) -> Path:
        return self.cache.root / self.kind / self.key

    @cached_property
    def value(self) -> Value:
        self.cache.ensure(self)
        return self.read(self.folder)

    def manifest(self) -> Manifest:
        self.cache.ensure(self)
        return msgspec.json.decode((self.folder / MANIFEST).read_bytes(), type=Manifest)

    def history(self) -> list[StageRecord]:
        if self.build is not None:
            return self.manifest().history
        return [*history_of(self.inputs), StageRecord(self.kind, self.label, self.key, dict(self.settings))]


def history_of(stages: Sequence[Stage[Any]]) -> list[StageRecord]:
    return list({step.key: step for stage in stages for step in stage.history()}.values())


def with_ancestors(stages: Sequence[Stage[Any]], seen: set[str] | None = None) -> Iterator[Stage[Any]]:
    """Each stage once, after all that it needs."""
    seen = set() if seen is None else seen
    for stage in stages:
        if stage.key not in seen:
            seen.add(stage.key)
            yield from with_ancestors(stage.inputs, seen)
            yield stage


def _fingerprint(folder: Path) -> str:
    files = sorted(path for path in folder.rglob("*") if path.is_file() and path != folder / MANIFEST)
    return digest([(path.relative_to(folder).as_posix(), file_digest(path)) for path in files])


def stored_step(folder: Path) -> StageRecord | None:
    """The stage that a folder holds, unless it is damaged."""
    try:
        step = msgspec.json.decode((folder / MANIFEST).read_bytes(), type=Manifest).history[-1]
        return step if step.fingerprint == _fingerprint(folder) else None
    except OSError, msgspec.DecodeError, UnicodeDecodeError, IndexError:
        return None


class Cache:
    def __init__(self, root: Path) -> None:
        if root.exists() and not root.is_dir():
            raise InputError(f"{root}: the cache must be a folder.")
        self.root = root.absolute()
        self.failures: dict[str, Exception] = {}  # so that rows which share a stage do not each try it
        self._stages: dict[str, Stage[Any]] = {}
        self._ready: set[str] = set()
        self._alone = False  # the other processes are waiting, so they cannot be asked anything

    def stage[Made](
        self,
        kind: str,
        label: str,
        settings: Mapping[str, Any],
        inputs: Sequence[Stage[Any] | None],
        build: Callable[[Path], Notes | None] | None,
        read: Callable[[Path], Made],
        *,
        together: bool = False,
        needs: Sequence[str] = (),
    ) -> Stage[Made]:
        given = [stage for stage in inputs if stage is not None]
        stage = Stage(
            self, kind, label, msgspec.to_builtins(settings, str_keys=True), given, read, build, together, needs
        )
        return self._stages.setdefault(stage.key, stage)

    def view[Made](
        self, kind: str, label: str, settings: Mapping[str, Any], inputs: Sequence[Stage[Any]], make: Callable[[], Made]
    ) -> Stage[Made]:
        return self.stage(kind, label, settings, inputs, None, lambda _: make())

    def holds(self, stage: Stage[Any]) -> bool:
        """Whether the stage is stored, and undamaged."""
        if stored_step(stage.folder) is None:
            return False
        with suppress(OSError):  # the time of last use, for pruning; a cache may be read-only
            os.utime(stage.folder / MANIFEST)
        return True

    def stored(self, stage: Stage[Any]) -> bool:
        """Like `holds`, with one answer for all processes."""
        if stage.key in self._ready:
            return True
        if (stored := self._as_main_says(lambda: self.holds(stage))) and not self._alone:
            self._ready.add(stage.key)
        return stored

    def ensure(self, stage: Stage[Any]) -> None:
        if stage.key in self._ready:
            return
        if stage.build is None or not self.stored(stage):
            for needed in stage.inputs:
                self.ensure(needed)
            if stage.key in self.failures:
                raise self.failures[stage.key]
            try:
                if stage.build is not None:
                    self._build(stage, stage.build)
            except Exception as error:
                shortage = as_out_of_memory(error)
                self.failures[stage.key] = shortage or error
                if shortage is None:
                    raise
            if stage.key in self.failures:
                # Raised out here, it does not keep the first error's frames, whose tensors the next row needs room for.
                raise self.failures[stage.key]
        if not self._alone:  # the processes must agree on what they need not ask again
            self._ready.add(stage.key)

    def _as_main_says[Made](self, question: Callable[[], Made]) -> Made:
        if self._alone:
            return question()
        return processes.gather([question()] if processes.is_main() else [])[0][0]

    def _build(self, stage: Stage[Any], build: Callable[[Path], Notes | None]) -> None:
        draft = stage.folder.with_suffix(".partial")
        earlier, main = history_of(stage.inputs), processes.is_main()

        def begin() -> bool:
            if self.holds(stage):  # another run finished it while we waited for the lock
                return False
            draft.mkdir(exist_ok=True)
            for path in draft.iterdir():  # what a stopped build left, but for its checkpoint
                if not path.name.startswith("resume"):
                    shutil.rmtree(path) if path.is_dir() else path.unlink()
            return True

        stage.folder.parent.mkdir(parents=True, exist_ok=True)
        with ExitStack() as held:
            if main:
                lock = FileLock(stage.folder.with_suffix(".lock"))
                try:
                    held.enter_context(lock.acquire(blocking=False))
                except Timeout:
                    say(f"Waiting for another run to finish: {stage.label}")
                    held.enter_context(lock)
            if not self._as_main_says(begin):
                return
            say(f"{stage.kind}: {stage.label}")
            start, was_alone = time.perf_counter(), self._alone
            self._alone = processes.count() > 1 and not stage.together
            notes, unavailable = None, None
            try:
                with recording_revisions(stage.needs) as revisions:
                    notes = build(draft) if main or stage.together else None
                if revisions:
                    notes = {**(notes or {}), "revisions": revisions}
            except WeightsUnavailable as error:
                unavailable = error
            finally:
                self._alone = was_alone
            # Every process must hear of it, since a row goes on without that metric.
            if unavailable := self._as_main_says(lambda: unavailable):
                raise unavailable

            seconds = round(time.perf_counter() - start, 2)
            self._as_main_says(lambda: _store(stage, draft, earlier, seconds, notes or {}))


def _store(stage: Stage[Any], draft: Path, earlier: list[StageRecord], seconds: float, notes: Notes) -> None:
    here = environment()
    commit = f"{here.commit}+modified" if here.modified else here.commit
    step = StageRecord(
        stage.kind, stage.label, stage.key, dict(stage.settings), _fingerprint(draft), seconds, dict(notes), commit
    )
    (draft / MANIFEST).write_bytes(pretty_json(Manifest([*earlier, step], here)))
    shutil.rmtree(stage.folder, ignore_errors=True)  # a damaged copy
    draft.rename(stage.folder)
