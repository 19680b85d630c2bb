"""The experiments about enhancement."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from bench import data, tasks
from bench.experiments.experiment import Experiment
from bench.experiments.table import SYNTHESIZERS, Cells, Row, Table, no_cells, scored
from bench.runtime import methods
from bench.scoring.metrics import frame_metrics
from darkbench_adapters.method import ENHANCER

if TYPE_CHECKING:
    from bench.scoring.enhancement import Matching
    from bench.stages.run import Run
    from bench.training.models import TrainedModel

_TOPIC = "Enhancement"
_CONTROLS = {
    "clean": "trained without darkening",
    "brightened": "no network: a blur of one pixel, and a gamma curve to the mean of the bright training frames",
    "real-pairs": "trained on the real dark and bright pairs",
}
_MATCHED = {"PSNR_matched": "PSNR"}


def _enhancer(run: Run, pairs: data.PairData, row: str) -> TrainedModel[Any]:
    if row == "brightened":
        return tasks.blur_and_gamma(run, data.side_of(pairs.train, "bright"))
    return tasks.enhancer_trained_with(run, pairs, row)


def fidelity_cells(run: Run, pairs: data.PairData, row: str) -> list[Cells]:
    """Return the scores on real pairs of a control, or of SDSD-Net trained with the synthesizer of that name."""
    return scored(run, tasks.ENHANCEMENT, _enhancer(run, pairs, row), pairs.test, frame_metrics())


def control_row(run: Run, pairs: data.PairData, name: str) -> Row:
    """Return a control of Table 5, with its scores on real pairs."""
    return Row(name, fidelity_cells(run, pairs, name), "control", _CONTROLS[name])


def _other_enhancers(run: Run, pairs: data.PairData) -> list[str]:
    """Return the usual ready enhancers where the pairs are real, and any enhancer that --weights or --rows names."""
    usual = [] if pairs.simulated else methods.usual_ready_enhancers()
    given = [name for name in run.weights if methods.is_published_enhancer(name)]
    return list(dict.fromkeys([*usual, *given, *(method.name for method in run.named_methods(ENHANCER))]))


def _enhancement_table(run: Run, pairs: data.PairData, matching: Matching | None) -> Table:
    metrics = frame_metrics()
    matched_columns = {} if matching else _MATCHED

    def cells_of(model: TrainedModel[Any]) -> list[Cells]:
        return [
            *scored(run, tasks.ENHANCEMENT, model, pairs.test, metrics, variant=matching),
            *scored(run, tasks.ENHANCEMENT, model, pairs.test, matched_columns, variant="histogram"),
        ]

    rows = []
    for name in run.synthesizers(SYNTHESIZERS):
        rows.append(Row(name, cells_of(tasks.enhancer_trained_with(run, pairs, name))))
    for name, about in _CONTROLS.items():
        rows.append(Row(name, cells_of(_enhancer(run, pairs, name)), "control", about))
    # The ranked rows differ in their synthesizer alone, so another enhancer stands beside real-pairs.
    for name in _other_enhancers(run, pairs):
        if methods.model(name, run.scale).learns:
            model = tasks.enhancer_trained_with(run, pairs, "real-pairs", name)
            rows.append(Row(name, cells_of(model), "control", "another enhancer, trained on the real pairs"))
        elif reason := tasks.why_left_empty(run, name):
            empty = no_cells([*metrics, *matched_columns], reason)
            rows.append(Row(name, [empty], "ready", tasks.about_enhancer(run, name)))
        else:
            model = tasks.named_enhancer(run, name)
            rows.append(Row(name, cells_of(model), model.kind, tasks.about_enhancer(run, name)))
    if pairs.name in run.weights:
        authors = tasks.authors_enhancer(run, pairs.name)
        rows.append(Row("authors", cells_of(authors), "rescored", "a given SDSD-Net checkpoint"))
    about = f"{pairs.about} Every ranked row is SDSD-Net. LPIPS uses VGG-16."
    if matching:
        about += " Each output is first given its reference's histogram, which flatters it."
    else:
        about += (
            " PSNR_matched is Table S3's PSNR, after each output is given its reference's histogram. Where the "
            "references vary in brightness, as LOL's do, plain PSNR mostly judges a guess at that brightness."
        )
    return Table(pairs.name, about, [*metrics, *matched_columns], rows, [pairs.train, pairs.test], [pairs.coverage])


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
