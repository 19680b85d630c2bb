"""`bench data`: checking a data folder, getting a set, and building LMOT-S."""

import os
import shlex
from pathlib import Path
from typing import Annotated, Any

from cyclopts import App, Parameter

from bench.cli.options import DEFAULT_TRAINING, Json, Training, print_json
from darkbench_adapters.errors import InputError

app = App(name="data", help="Check a data folder, get a set, export a test set, or build LMOT-S.")

Data = Annotated[Path | None, Parameter(help="A folder of data sets (or BENCH_DATA).")]

_NO_OVERLAP = "No test scene looks like a training scene."
_NOTHING_FOUND = (
    "No data set was found. Each goes in a folder of its name, and `bench data get NAME` says what belongs there. "
    "None is needed to start: without --data, runs use the embedded scenes."
)
_MOST_OVERLAPS_SHOWN = 30


def _details(found: dict[str, Any]) -> str:
    parts = "; ".join(
        f"{part}: {count['scenes']:,} scenes, {count['frames']:,} frames" for part, count in found["parts"].items()
    )
    return f"{parts}. {found['note']}" if parts else str(found["note"])


def _notes(report: dict[str, Any]) -> list[str]:
    if all(found["status"] == "missing" for found in report["sets"]):
        return [_NOTHING_FOUND]
    overlaps = report["overlaps"]
    notes = [
        f"Overlap: {overlap['test']} looks like {overlap['train']} ({overlap['similarity']})."
        for overlap in overlaps[:_MOST_OVERLAPS_SHOWN]
    ]
    if len(overlaps) > len(notes):
        notes.append(f"--json lists all {len(overlaps):,} overlaps.")
    return notes or [_NO_OVERLAP]


@app.command
def check(data: Data = None, *, cache: Path | None = None, json: Json = False) -> int:
    """Report what is found, what is missing, and any overlap between training and test content.

    Args:
        cache: Where the result of reading each file is kept (or BENCH_CACHE).
    """
    from bench.data import folder_check
    from bench.reports.grids import Grid, print_grids
    from bench.stages.run import make_run

    report = folder_check.check(make_run(data=data, cache=cache))
    if json:
        print_json(report)
    else:
        rows = [[found["name"], found["status"], _details(found)] for found in report["sets"]]
        print_grids([Grid("Data sets", ["set", "status", "details"], rows, _notes(report))])
    return 2 if any(found["status"] == "broken" for found in report["sets"]) else 0


@app.command
def get(name: str, /, data: Data = None, *, json: Json = False) -> None:
    """Download and unpack a data set, or say where to ask for it and where to put it.

    Args:
        name: A data set of `bench list`.
        data: The folder of data sets (or BENCH_DATA). By default, data in the current folder.
    """
    from bench.data import fetching

    done = fetching.get(name, data or Path(os.environ.get("BENCH_DATA") or "data"))
    if json:
        print_json(done)
        return
    if done["status"] == "manual":
        print(f"darkbench cannot download {done['name']}. Get it from {done['source']}")
        print(f"Unpack it into {done['folder']}" + (f": {done['files']}." if done["files"] else "."))
        print(f"Its terms: {done['terms']}.")
    elif done["status"] == "present":
        print(f"{done['folder']} is there already, and was left as it is.")
    else:
        print(f"Wrote {done['folder']}.")
    print(f"To check it, run: {shlex.join(['bench', 'data', 'check', str(Path(done['folder']).parent)])}")


@app.command
def export(
    table: str, output: Path, /, *, validation: bool = False, json: Json = False, training: Training = DEFAULT_TRAINING
) -> None:
    """Write a table's test input, without its labels, for a model whose results you will enter as a row.

    Args:
        table: table1, table2, tableS2, table5, tableS3 or nod.
        output: A new folder.
        validation: That of a run with --validation.
    """
    from bench.data.coverage import Coverage
    from bench.experiments.export import export
    from bench.stages.run import make_run

    done = export(make_run(validation=validation, **training.options()), table, output)
    if json:
        print_json(done)
    else:
        print(f"Wrote {output}: {Coverage(**done['coverage'])}.")


@app.command(name="lmot-s")
def lmot_s(
    data: Data = None,
    *,
    output: Path | None = None,
    sam: str = "facebook/sam-vit-base",
    clip_frames: int = 55,
    device: str | None = None,
    json: Json = False,
) -> None:
    """Build LMOT-S from LMOT's validation set. A stopped build goes on where it was.

    Args:
        output: By default lmot-s beside lmot.
        sam: A SAM model on the Hugging Face hub, or a folder that holds one.
        clip_frames: The length of each clip.
        device: By default a GPU, if there is one.
    """
    from bench.data.catalogue import missing
    from bench.data.lmot_s import build
    from bench.data.locations import set_folders
    from bench.stages.run import make_run
    from darkbench_adapters.vis.sam import box_segmenter

    sets = set_folders(make_run(data=data, device=device))
    if "lmot" not in sets:
        raise InputError(missing("lmot"))
    done = build(
        sets["lmot"], output or sets["lmot"].with_name("lmot-s"), sam, clip_frames, lambda: box_segmenter(sam, device)
    )
    if json:
        print_json(done)
    else:
        print(f"Wrote {done['output']}: {done['clips']} clips with {done['tracks']} model-labelled mask tracks.")
