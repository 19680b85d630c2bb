"""Which trained models of a run are saved, and where."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from bench.experiments.planning import Planned
from bench.records.record import file_name
from bench.runtime.files import refuse_overwrite
from bench.stages.cache import Stage
from darkbench_adapters.errors import InputError
from darkbench_adapters.saved import can_be_saved


class Saving(NamedTuple):
    """One model of a row, and the new folder that it goes to."""

    planned: Planned
    seed: int
    model: Stage[Path]
    target: Path


def savings(rows: Sequence[Planned], folder: Path) -> list[Saving]:
    """Return each trained model of the rows with its place, TABLE/DATA/ROW, or raise InputError if one is taken.

    A row with models of several tasks, or of several seeds, gets one folder for each.
    """
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder}: --save takes a folder.")
    found: dict[Path, Saving] = {}
    for planned in rows:
        for seed, row in zip(planned.seeds, planned.rows, strict=True):
            behind = [part.trained for part in row.cells if part.trained and can_be_saved(part.trained.model.adapter)]
            models = {trained.model.stages[0].key: trained for trained in behind}
            for number, trained in enumerate(models.values(), start=1):
                words = [planned.name]
                if len(models) > 1:
                    words.append(f"{trained.task}{number}")
                if len(planned.seeds) > 1:
                    words.append(f"seed{seed}")
                place = Path(planned.experiment.name, file_name(planned.table.data), file_name("-".join(words)))
                refuse_overwrite(folder / place)
                if place in found:
                    raise InputError(f"--save: two rows would be written to {folder / place}. Run them apart.")
                found[place] = Saving(planned, seed, trained.saved(), folder / place)
    return list(found.values())
