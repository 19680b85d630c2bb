"""The experiments about enhancement."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from bench import data, tasks
from bench.experiments.experiment import Experiment
from bench.experiments.table import RELEASED, SYNTHESIZERS, Cells, Row, Table, scored
from bench.scoring.metrics import frame_metrics
from darkbench_adapters.method import ENHANCER

if TYPE_CHECKING:
    from bench.scoring.enhancement import Matching
    from bench.stages.run import Run
    from bench.training.models import TrainedModel

_TOPIC = "Enhancement"
_CONTROLS = {"clean": "trained without darkening", "real-pairs": "trained on the real dark and bright pairs"}


def fidelity_cells(run: Run, pairs: data.PairData, source: str) -> list[Cells]:
    """Return the scores on real pairs of SDSD-Net, trained with a synthesizer or as a control."""
    return scored(run, tasks.ENHANCEMENT, tasks.enhancer_trained_with(run, pairs, source), pairs.test, frame_metrics())


def _enhancement_table(run: Run, pairs: data.PairData, matching: Matching | None) -> Table:
    columns = frame_metrics()

    def cells_of(model: TrainedModel[Any]) -> list[Cells]:
        return scored(run, tasks.ENHANCEMENT, model, pairs.test, columns, variant=matching)

    rows = []
    for name in run.synthesizers((*SYNTHESIZERS, *RELEASED)):
        rows.append(Row(name, cells_of(tasks.enhancer_trained_with(run, pairs, name))))
    for name, about in _CONTROLS.items():
        rows.append(Row(name, cells_of(tasks.enhancer_trained_with(run, pairs, name)), "control", about))
    # The ranked rows differ in their synthesizer alone, so another enhancer stands beside real-pairs.
    for method in run.named_methods(ENHANCER):
        model = tasks.enhancer_trained_with(run, pairs, "real-pairs", method.name)
        if method.learns:
            rows.append(Row(method.name, cells_of(model), "control", "another enhancer, trained on the real pairs"))
        else:
            rows.append(Row(method.name, cells_of(model), model.kind, "another enhancer"))
    if pairs.name in run.weights:
        authors = tasks.authors_enhancer(run, pairs.name)
        rows.append(Row("authors", cells_of(authors), "rescored", "a given SDSD-Net checkpoint"))
    about = f"{pairs.about} Every ranked row is SDSD-Net. LPIPS uses VGG-16."
    if matching:
        about += " Each output is first given its reference's histogram, which flatters it."
    return Table(pairs.name, about, columns, rows, [pairs.train, pairs.test], [pairs.coverage])


def _table5(run: Run) -> list[Table]:
    return [_enhancement_table(run, pairs, None) for pairs in data.pair_data(run)]


def _table_s3(run: Run) -> list[Table]:
    return [_enhancement_table(run, pairs, "histogram") for pairs in data.pair_data(run)]


def _export(run: Run, folder: Path) -> data.Coverage:
    pairs = data.pair_data(run)[0]
    tasks.export_test_set(run, tasks.ENHANCEMENT, pairs.test, folder)
    return pairs.coverage()


EXPERIMENTS = (
    Experiment(
        name="table5",
        topic=_TOPIC,
        title="Synthesizers, judged by SDSD-Net on real dark pairs",
        question="Which synthesizer best teaches an enhancer to restore real dark frames?",
        tables=_table5,
        export=_export,
    ),
    Experiment(
        name="tableS3",
        topic=_TOPIC,
        title="Table 5 after histogram matching",
        question="Which synthesizer best teaches an enhancer, once errors of brightness and colour are forgiven?",
        tables=_table_s3,
        export=_export,
    ),
)
