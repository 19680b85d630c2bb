"""The tables about enhancement."""

from typing import Any

from bench.data.dark_sets import PairData, pair_data, side_of
from bench.experiments.table import RELEASED, SYNTHESIZERS, Cells, Row, Table, cells
from bench.scoring.enhancement import Matching
from bench.stages.run import Run
from bench.synthesis import darkening
from bench.tasks import old_enhance
from bench.training.models import TrainedModel, imported
from darkbench_adapters import registry

_CONTROLS = {"clean": "trained without darkening", "real-pairs": "trained on the real dark and bright pairs"}
FIDELITY = ("PSNR", "SSIM", "LPIPS")


def row_enhancer(run: Run, data: PairData, row: str) -> TrainedModel[Any]:
    applied = None if row in _CONTROLS else darkening.pair_darkening(run, data, row)
    return old_enhance.trained_enhancer(run, data.train, applied, real=row == "real-pairs")


def fidelity_cells(run: Run, data: PairData, model: TrainedModel[Any], matching: Matching | None = None) -> list[Cells]:
    outputs, truth = old_enhance.enhanced(run, model, side_of(data.test, "dark")), side_of(data.test, "bright")
    parts = FIDELITY[:2], FIDELITY[2:]  # LPIPS apart, since its weights may be missing
    return [cells(old_enhance.enhancement_scores(run, outputs, truth, names, matching), names) for names in parts]


def _about_pairs(data: PairData) -> str:
    if data.simulated:
        return "Stand-in for SDSD and DID: pairs from a simulated camera."
    if data.name == "lol":
        return "Stand-in for SDSD: LOL's real pairs, each a clip of one repeated frame."
    return f"Real pairs of {data.name}."


def _enhancement_table(run: Run, name: str, data: PairData, matching: Matching | None) -> Table:
    def scored(row: str) -> list[Cells]:
        return fidelity_cells(run, data, row_enhancer(run, data, row), matching)

    rows = [Row(row, scored(row)) for row in run.synthesizers((*SYNTHESIZERS, *RELEASED))]
    rows += [Row(row, scored(row), "control", about) for row, about in _CONTROLS.items()]
    for guest in run.guests("enhancer"):
        model = old_enhance.trained_enhancer(run, data.train, None, real=True, guest=guest)
        about = "another enhancer" + ", trained on the real pairs" * guest.trains
        # The ranked rows differ in their synthesizer alone, so this one stands beside real-pairs.
        rows.append(
            Row(
                guest.name,
                fidelity_cells(run, data, model, matching),
                "control" if guest.trains else model.kind,
                about,
            )
        )
    if data.name in run.weights:
        model = imported(run, data.name, registry.enhancer(old_enhance.ENHANCER, "paper").model)
        rows.append(
            Row("authors", fidelity_cells(run, data, model, matching), "rescored", "a given SDSD-Net checkpoint")
        )
    about = f"{_about_pairs(data)} Every ranked row is SDSD-Net. LPIPS uses VGG-16."
    if matching:
        about += " Each output is first given its reference's histogram, which flatters it."
    return Table(name, data.name, about, FIDELITY, [data.train, data.test], rows, [data.coverage])


def table5(run: Run) -> list[Table]:
    return [_enhancement_table(run, "table5", data, None) for data in pair_data(run)]


def table_s3(run: Run) -> list[Table]:
    return [_enhancement_table(run, "tableS3", data, "histogram") for data in pair_data(run)]
