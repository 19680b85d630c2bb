"""The tables about enhancement."""

from typing import Any

from adapters import registry
from bench.experiments.types import RELEASED, SYNTHESIZERS, Cells, Row, Table, cells
from bench.pipeline import darkened, enhance
from bench.pipeline.dark_data import PairData, pair_data, side_of
from bench.pipeline.setup import Setup
from bench.pipeline.training import Trained, imported
from bench.scoring.enhancement import Matching

_CONTROLS = {"clean": "trained without darkening", "real-pairs": "trained on the real dark and bright pairs"}
FIDELITY = ("PSNR", "SSIM", "LPIPS")


def row_enhancer(setup: Setup, data: PairData, row: str) -> Trained[Any]:
    darkening = None if row in _CONTROLS else darkened.pair_darkening(setup, data, row)
    return enhance.trained_enhancer(setup, data.train, darkening, real=row == "real-pairs")


def fidelity_cells(setup: Setup, data: PairData, model: Trained[Any], matching: Matching | None = None) -> list[Cells]:
    outputs, truth = enhance.enhanced(setup, model, side_of(data.test, "dark")), side_of(data.test, "bright")
    parts = FIDELITY[:2], FIDELITY[2:]  # LPIPS apart, since its weights may be missing
    return [cells(enhance.enhancement_scores(setup, outputs, truth, names, matching), names) for names in parts]


def _about_pairs(data: PairData) -> str:
    if data.simulated:
        return "Stand-in for SDSD and DID: pairs from a simulated camera."
    if data.name == "lol":
        return "Stand-in for SDSD: LOL's real pairs, each a clip of one repeated frame."
    return f"Real pairs of {data.name}."


def _enhancement_table(setup: Setup, name: str, data: PairData, matching: Matching | None) -> Table:
    def scored(row: str) -> list[Cells]:
        return fidelity_cells(setup, data, row_enhancer(setup, data, row), matching)

    rows = [Row(row, scored(row)) for row in setup.synthesizers((*SYNTHESIZERS, *RELEASED))]
    rows += [Row(row, scored(row), "control", about) for row, about in _CONTROLS.items()]
    for guest in setup.guests("enhancer"):
        model = enhance.trained_enhancer(setup, data.train, None, real=True, guest=guest)
        about = "another enhancer" + ", trained on the real pairs" * guest.trains
        # The ranked rows differ in their synthesizer alone, so this one stands beside real-pairs.
        rows.append(
            Row(
                guest.name,
                fidelity_cells(setup, data, model, matching),
                "control" if guest.trains else model.kind,
                about,
            )
        )
    if data.name in setup.weights:
        model = imported(setup, data.name, registry.enhancer(enhance.ENHANCER, "paper").model)
        rows.append(
            Row("authors", fidelity_cells(setup, data, model, matching), "rescored", "a given SDSD-Net checkpoint")
        )
    about = f"{_about_pairs(data)} Every ranked row is SDSD-Net. LPIPS uses VGG-16."
    if matching:
        about += " Each output is first given its reference's histogram, which flatters it."
    return Table(name, data.name, about, FIDELITY, [data.train, data.test], rows, [data.coverage])


def table5(setup: Setup) -> list[Table]:
    return [_enhancement_table(setup, "table5", data, None) for data in pair_data(setup)]


def table_s3(setup: Setup) -> list[Table]:
    return [_enhancement_table(setup, "tableS3", data, "histogram") for data in pair_data(setup)]
